package supervisord

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"tend/supervisor/importer/draft"
)

// include merges in the files that the main file's [include] names. They are
// read now, since tend can't include a file in supervisord's format.
func (c *converter) include(main string) error {
	sec := c.ini.byTitle["include"]
	if sec == nil {
		return nil
	}
	r := c.reader(sec, &c.draft.Top)
	files := sec.get("files")
	if files == nil {
		return sec.Errorf("[include] has no files key; add one or remove the section")
	}
	list, _ := r.text("files")
	for pattern := range strings.FieldsSeq(r.resolveNow(list)) {
		paths := glob(filepath.Dir(main), pattern)
		if paths == nil {
			c.draft.Top.Note(files.Place, "no file here matches the include %s; import on the host that has the files, or import each by itself", pattern)
		}
		for _, path := range paths {
			src, err := draft.ReadFile(path)
			if err != nil {
				return files.Errorf("%w", err)
			}
			if err := c.ini.read(src); err != nil {
				return err
			}
		}
	}
	if nested := sec.get("files"); nested != nil && nested.value() != files.value() {
		c.draft.Top.Note(nested.Place, "an [include] in an included file is left out: supervisord ignores it too")
	}
	c.noteUnused(r.table, sec)
	return r.err
}

// resolveNow fills in the variables that are set in this environment.
func (r *reader) resolveNow(t text) string {
	var resolved text
	for _, s := range t {
		name, fallback, hasFallback := strings.Cut(s.variable, ":-")
		if value, set := os.LookupEnv(name); set {
			r.note("files", "the included files were found by the value that %s has now", name)
			resolved = append(resolved, literal(value)...)
		} else if hasFallback {
			resolved = append(resolved, literal(fallback)...)
		} else {
			resolved = append(resolved, s)
		}
	}
	return resolved.String()
}

// glob returns the regular files that Python's glob would find.
func glob(base, pattern string) []string {
	pattern = strings.NewReplacer(`\`, `\\`, "[!", "[^").Replace(pattern)
	if !filepath.IsAbs(pattern) {
		pattern = filepath.Join(strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`).Replace(base), pattern)
	}
	paths, _ := filepath.Glob(pattern) // a malformed pattern matches nothing, and is reported as that
	paths = slices.DeleteFunc(paths, func(path string) bool {
		info, err := os.Stat(path)
		return err != nil || !info.Mode().IsRegular() || hidden(path, pattern)
	})
	if len(paths) == 0 {
		return nil
	}
	slices.Sort(paths)
	return paths
}

// hidden reports whether a wildcard matched a leading dot.
func hidden(path, pattern string) bool {
	names, wanted := strings.Split(filepath.Clean(path), "/"), strings.Split(filepath.Clean(pattern), "/")
	for i := range min(len(names), len(wanted)) {
		if strings.HasPrefix(names[i], ".") && !strings.HasPrefix(wanted[i], ".") {
			return true
		}
	}
	return false
}
