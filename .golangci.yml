version: "2"
linters:
  default: standard
  enable: [bodyclose, errorlint, gocritic, misspell, nolintlint, revive, unconvert, unparam, usestdlibvars]
  exclusions:
    presets: [std-error-handling, common-false-positives]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
