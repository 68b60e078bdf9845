package proctable

import (
	"os"
	"slices"
	"strings"
	"testing"
)

// FuzzParsers checks that no content makes a parser panic, and that what a
// process chooses itself, its name and arguments, comes back unchanged.
func FuzzParsers(f *testing.F) {
	for _, name := range []string{"stat", "status", "limits", "smaps_rollup", "cmdline"} {
		f.Add(must(os.ReadFile("/proc/self/" + name)))
	}
	for _, seed := range []string{
		"12 345 ", "a) R 1 (", "python3\x00-um\x00app\x00", "busybox\x00sh\x00-eo\x00pipefail\x00--\x00job\x00",
		"#!/usr/bin/env -S awk -f\n\x00awk\x00-f\x00job\x00", "env\x00node\x00--require\x00x\x00job\x00",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = parseStat(data)
		_, _ = parseUID(data)
		_, _ = parseCaught(data)
		_, _ = parsePIDs(data)
		_, _ = parseSoftLimit(data, len(data)%17)
		nested(data)
		if pss, err := parsePSS(data); err == nil && pss < 0 {
			t.Errorf("PSS is %d", pss)
		}

		text := string(data)
		p, err := parseStat([]byte("7 (" + text + ") S 1 6 5 0 -1 0 0 0 0 0 1 2 3 4 20 0 1 0 900 8192 3 0\n"))
		if err != nil || p.Name != text || p.ID != (ID{7, 900}) || p.Parent != 1 {
			t.Errorf("the name changed the rest: %+v, %v", p, err)
		}

		argv := strings.Split(text, "\x00")
		if got, _ := parseArgs([]byte(joinArgs(argv))); !slices.Equal(got, argv) {
			t.Errorf("got %q, want %q", got, argv)
		}
		run := parseInvocation(argv)
		if !slices.Contains(argv, run.program) || run.script && !slices.Equal(run.args, argv[len(argv)-len(run.args):]) {
			t.Errorf("%q runs %+v", argv, run)
		}
		if len(argv) > 1 {
			parseShebang(argv[0]).parse(argv[1:])
		}
	})
}
