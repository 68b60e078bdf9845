# Read by scripts/release, which sets the variables.
name: tend
version: ${VERSION}
arch: ${ARCH}
maintainer: ${MAINTAINER}
section: admin
description: |
  process supervisor and container init
  tend keeps services and scheduled jobs running from one TOML file. It never
  starts a program beside a running copy, and gives work in flight time to end.
rpm:
  buildhost: localhost

# There is no /etc/tend/tend.toml here: that file is the administrator's alone.
contents:
  - { src: "${FILES}/tend", dst: /usr/bin/tend, expand: true }
  - { src: "${FILES}/tend.1.gz", dst: /usr/share/man/man1/tend.1.gz, expand: true }
  - { src: "${FILES}/tend.service", dst: /usr/lib/systemd/system/tend.service, expand: true }
  - { src: "${FILES}/completions/tend.bash", dst: /usr/share/bash-completion/completions/tend, expand: true }
  - { src: "${FILES}/completions/tend.fish", dst: /usr/share/fish/vendor_completions.d/tend.fish, expand: true }
  - { src: "${FILES}/completions/tend.zsh", dst: /usr/share/zsh/vendor-completions/_tend, expand: true, packager: deb }
  - { src: "${FILES}/completions/tend.zsh", dst: /usr/share/zsh/site-functions/_tend, expand: true, packager: rpm }
  - { src: "${FILES}/completions/tend.zsh", dst: /usr/share/zsh/site-functions/_tend, expand: true, packager: apk }
  - { src: "${FILES}/*.md", dst: /usr/share/doc/tend/, expand: true }
  - { src: "${FILES}/config.example.toml", dst: /usr/share/doc/tend/config.example.toml, expand: true }
  - { src: "${FILES}/docs", dst: /usr/share/doc/tend/docs, type: tree, expand: true }
  - { dst: /etc/tend, type: dir }

scripts:
  preremove: scripts/package/before-remove
overrides:
  deb:
    scripts: { postinstall: scripts/package/after-install }
  rpm:
    scripts: { postinstall: scripts/package/after-install }
apk:
  scripts: { postupgrade: scripts/package/after-install }
