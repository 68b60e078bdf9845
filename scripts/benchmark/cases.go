package main

import "fmt"

// A benchCase is one procedure, and the rows of the table that it fills.
type benchCase struct {
	name    string
	who     []contender
	sizes   []int // none if it has one program, whatever -sizes says
	measure func(*trial) error
	rows    []row
	once    bool // it watches for seconds, so one round is enough unless -n asks for more
}

// A group is the cases of one table.
type group struct {
	name  string
	cases []benchCase
}

func groups() []group {
	return []group{{"main", mainCases()}, {"scale", scaleCases()}, {"wide", wideCases()}}
}

// choose returns the cases that the names give, one by one or as groups.
func choose(names []string) ([]benchCase, error) {
	var cases []benchCase
	for _, name := range names {
		before := len(cases)
		for _, g := range groups() {
			for _, c := range g.cases {
				if name == g.name || name == c.name {
					cases = append(cases, c)
				}
			}
		}
		if len(cases) == before {
			return nil, fmt.Errorf("no case or group is named %q: -list shows them, and flags go before them", name)
		}
	}
	return cases, nil
}

var (
	tendOnly = []contender{tend}
	stampers = []contender{tend, runit, s6, bare} // supervisord can't put the time on a line
)

func mainCases() []benchCase {
	return []benchCase{
		{name: "start", who: supervisors, sizes: []int{10, 400}, measure: withSleepers(startAll, stopAll), rows: []row{
			{"start all, {n} programs", ms, targets{10: beats(s6, 1), 400: either(beats(s6, 2), within(bare, 1.15))}},
			{"stop all, {n} programs", ms, targets{10: beats(s6, 1), 400: beats(s6, 3)}},
		}},
		{name: "crash", who: supervisors, sizes: []int{400}, measure: withSleepers(restart), rows: []row{
			{"crash to restarted, {n} programs", ms, targets{400: within(runit, 3)}},
		}},
		{name: "status", who: []contender{tend, supervisord, runit}, sizes: []int{400}, measure: withSleepers(status), rows: []row{
			{"status of all, {n} programs", ms, targets{400: beats(runit, 1)}},
		}},
		{name: "idle", who: supervisors, sizes: []int{10, 400}, once: true, measure: withSleepers(idle, memory), rows: []row{
			{"wake-ups a second, {n} idle programs", count, targets{10: atMost(0, count), 400: atMost(0, count)}},
			{"memory (PSS), {n} programs", mb, targets{400: beats(supervisord, 2.5)}},
		}},
		{name: "lines", who: stampers, measure: flood{format: stamped, width: 100, megabytes: 200}.measure, rows: []row{
			{"100-byte lines, stamped, to a rotating file", mbps, targets{1: beats(s6, 8)}},
		}},
		{name: "raw", who: []contender{tend, supervisord, bare}, measure: flood{format: raw, width: 100, megabytes: 800}.measure, rows: []row{
			{"raw output to a rotating file", mbps, targets{1: beats(supervisord, 1.5)}},
		}},
		{name: "init", who: []contender{tend, tini}, measure: tinyInit, rows: []row{
			{"`tend -- true`", ms, targets{1: within(tini, 3)}},
			{"`tend -- CMD`, private memory", mb, targets{1: atMost(2, mb)}},
			{"`tend -- CMD`, memory (PSS)", mb, nil},
		}},
		{name: "solo", who: []contender{tend, flock, perl}, sizes: []int{100, 5000}, measure: solo, rows: []row{
			{"`tend solo -- true`, among {n} processes", ms, targets{100: beats(perl, 5), 5000: beats(perl, 5)}},
		}},
		{name: "save", who: tendOnly, sizes: []int{10, 1000}, measure: withSleepers(save), rows: []row{
			{"save to applied, {n} programs", ms, targets{10: atMost(300, ms), 1000: atMost(300, ms)}},
		}},
		{name: "jobs", who: tendOnly, sizes: []int{1000}, once: true, measure: idleJobs, rows: []row{
			{"share of a core, {n} idle jobs", percent, targets{1000: atMost(0.01, percent)}},
			{"wake-ups a second, {n} idle jobs", count, nil},
		}},
		chainCase("notify", notifies, 2),
		chainCase("log", greets, 2),
		chainCase("tcp", serves, 25),
		{name: "health", who: tendOnly, sizes: []int{500}, once: true, measure: health, rows: []row{
			{"share of a core, {n} programs with a 1 s `health.tcp`", percent, targets{500: atMost(5, percent)}},
			{"checks a second that those {n} saw", count, nil},
		}},
		stormCase("storm", "", "{n} crash loops and a flood", targets{100: atMost(20, ms)}),
	}
}

func chainCase(ready string, m mode, limit float64) benchCase {
	return benchCase{name: "chain-" + ready, who: tendOnly, sizes: []int{20}, measure: chain(m), rows: []row{
		{"a link in a chain of {n}, `ready." + ready + "`", ms, targets{20: atMost(limit, ms)}},
	}}
}

func stormCase(name, keys, during string, want targets) benchCase {
	return benchCase{name: name, who: tendOnly, sizes: []int{100}, measure: storm(keys), rows: []row{
		{"status beside " + during, ms, want},
		{"the slowest of those", ms, want},
		{"a restart beside " + during, ms, want},
		{"the slowest of those", ms, want},
	}}
}

func scaleCases() []benchCase {
	want := targets{5000: linear()}
	return []benchCase{{
		name: "growth", who: tendOnly, sizes: []int{500, 5000},
		measure: withSleepers(startAll, memory, descriptors, status, check, reload, stopAll),
		rows: []row{
			{"start all, {n} programs", ms, want},
			{"memory (PSS), {n} programs", mb, want},
			{"descriptors a program, {n} programs", count, nil},
			{"status of all, {n} programs", ms, want},
			{"`tend check`, {n} programs", ms, want},
			{"`tend reload` of one line, {n} programs", ms, want},
			{"stop all, {n} programs", ms, want},
		},
	}}
}

func wideCases() []benchCase {
	life := withSleepers(startAll, memory, status, restart, settle, stopAll)
	lifeRows := func(setting string) []row {
		return []row{
			{"start all, " + setting, ms, nil},
			{"memory (PSS), " + setting, mb, nil},
			{"status of all, " + setting, ms, nil},
			{"crash to restarted, " + setting, ms, nil},
			{"stop all, " + setting, ms, nil},
		}
	}
	logCase := func(name, label string, who []contender, f flood, sizes ...int) benchCase {
		return benchCase{name: name, who: who, sizes: sizes, measure: f.measure, rows: []row{{label, mbps, nil}}}
	}
	// supervisord is too slow to start thousands in each round, and runsvdir stops at 1,000.
	large := []contender{tend, s6, bare}
	return []benchCase{
		{name: "few", who: supervisors, sizes: []int{1, 37}, measure: life, rows: lifeRows("{n} running")},
		{name: "many", who: large, sizes: []int{3000}, measure: life, rows: lifeRows("{n} running")},
		{name: "crowd", who: supervisors, sizes: []int{37}, measure: amongStrangers(life), rows: lifeRows("{n} among 5000 others")},
		logCase("short-lines", "10-byte lines, stamped", stampers, flood{format: stamped, width: 10, megabytes: 30}),
		logCase("long-lines", "100 KB lines, stamped", stampers, flood{format: stamped, width: 100 << 10, megabytes: 400}),
		logCase("unbatched", "100-byte lines, one write each", stampers, flood{format: stamped, width: 100, megabytes: 50, unbatched: true}),
		logCase("loggers", "{n} programs logging at once", stampers, flood{format: stamped, width: 100, megabytes: 200}, 200),
		logCase("console", "100-byte lines to stdout, a file", []contender{tend, bare}, flood{format: console, width: 100, megabytes: 400}),
		logCase("json", "100-byte lines as JSON", tendOnly, flood{format: jsonLines, width: 100, megabytes: 200}),
		logCase("compress", "100-byte lines, until compressed", tendOnly, flood{format: compressed, width: 100, megabytes: 200}),
		{name: "follow", who: tendOnly, measure: flood{format: stamped, width: 100, megabytes: 200}.followed, rows: []row{
			{"100-byte lines, with `tend logs -f` attached", mbps, nil},
			{"share of them that it printed", percent, nil},
		}},
		{name: "top", who: tendOnly, sizes: []int{37, 3000}, once: true, measure: withSleepers(top), rows: []row{
			{"`tend top` to its first table, {n} programs", ms, nil},
			{"share of a core with `tend top` open, {n} programs", percent, nil},
		}},
		{name: "metrics", who: tendOnly, sizes: []int{37, 3000}, measure: scrape, rows: []row{
			{"a scrape of `/metrics`, {n} programs", ms, nil},
		}},
		{name: "import", who: tendOnly, sizes: []int{37, 3000}, measure: importConfig, rows: []row{
			{"`tend import`, {n} programs", ms, nil},
		}},
		stormCase("hard-storm", `backoff.max = "100ms"`, "{n} programs that crash ten times a second and a flood", nil),
	}
}
