package shipping

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"tend/supervisor/testenv/tendtest"
)

// captures returns the first group of each match, sorted.
func captures(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	slices.Sort(found)
	return found
}

func TestTheManPageHasTheCommandsAndFlagsOfHelp(t *testing.T) {
	t.Parallel()
	const flag = `((?:-\w, )?--[\w-]+)`
	site := tendtest.NewSite(t, "")
	sections := strings.Split(strings.ReplaceAll(source(t, "scripts/package/tend.1"), `\-`, "-"), "\n.SS tend ")
	manual := map[string][]string{"": captures(`\.TP\n\.B `+flag, sections[0])}
	for _, section := range sections[1:] {
		manual[strings.Fields(section)[0]] = captures(`\.TP\n\.B `+flag, section)
	}

	_, listing, _ := strings.Cut(site.Do("--help"), "\nExamples:")
	commands := append([]string{""}, captures(`(?m)^  ([a-z]+)  +[A-Z]`, listing)...)
	if documented := slices.Sorted(maps.Keys(manual)); !slices.Equal(documented, commands) {
		t.Fatalf("the man page has the commands %q, and --help has %q", documented, commands)
	}
	for _, command := range commands {
		_, own, _ := strings.Cut(site.Do(strings.Fields(command+" --help")...), "\nFlags:\n")
		own, _, _ = strings.Cut(own, "\nGlobal Flags:")
		flags := slices.DeleteFunc(captures(`(?m)^ +`+flag, own), func(f string) bool { return command != "" && f == "-h, --help" })
		if !slices.Equal(manual[command], flags) {
			t.Errorf("tend %s: the man page has the flags %q, and --help has %q", command, manual[command], flags)
		}
	}
}
