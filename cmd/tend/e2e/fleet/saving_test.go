package fleet

import (
	"fmt"
	"maps"
	"slices"
	"syscall"
	"testing"

	"tend/supervisor/testenv"
)

// A subject is a kind of file that a config is read from.
type subject struct {
	name, file string
	main       string // the main config, unless that is the file
	text       func(version int) string
}

func subjects() []subject {
	const announce = `sh -c 'echo "$V" > "$HOME/version"; exec sleep 1000'`
	app := func(v int) string { return program("app", announce, fmt.Sprint("env.V = ", v)) }
	return []subject{
		{"config", "tend.toml", "", func(v int) string { return idle("calm", `dir = "${HOME}"`) + app(v) }},
		{"include", "app.toml", "include = 'etc/*.toml'\n" + idle("calm"), app},
		{"env file", "app.env", idle("calm") + program("app", announce, "env_file = 'etc/app.env'"), func(v int) string { return fmt.Sprintf("V=%d\n", v) }},
	}
}

// Each way is a script that gives etc/$F the contents of the file "next".
var waysOfSaving = map[string]string{
	"in place":          `cat next > etc/$F`,
	"by rename":         `cp next etc/.new; mv etc/.new etc/$F`,
	"with a backup":     `mv etc/$F etc/$F~; cp next etc/$F; rm etc/$F~`,
	"delete and create": `rm etc/$F; cp next etc/$F`,
	"with a new folder": `rm -r etc; mkdir etc; cp next etc/$F`,
	"as a ConfigMap": `cd etc; old=$(readlink ..data || true); mkdir ..$V; cp ../next ..$V/$F
		ln -s ..$V ..data_tmp; mv -T ..data_tmp ..data; [ -L $F ] || ln -sf ..data/$F $F; [ -z "$old" ] || rm -r $old`,
}

// watching starts a tend whose subject is at version 0, and returns a function
// that saves the next version with a script, and checks what came of it.
func (sub subject) watching(s site) (save func(script string)) {
	if s.Read("etc/"+sub.file) == "" {
		s.Write("etc/"+sub.file, sub.text(0))
	}
	if sub.main == "" {
		s.Env = append(s.Env, "TEND_CONFIG="+s.Path("etc/tend.toml"))
	}
	s.Run()
	s.AwaitFile("version", "0\n")
	calm, version := s.pids("calm"), 0
	return func(script string) {
		s.t.Helper()
		version++
		s.Write("next", sub.text(version))
		s.sh(fmt.Sprintf("F=%s V=%d; %s", sub.file, version, script))
		s.AwaitFile("version", fmt.Sprintln(version))
		s.untouched(calm)
	}
}

func TestEveryWayOfSavingAppliesManyTimesInARow(t *testing.T) {
	t.Parallel()
	for _, sub := range subjects() {
		t.Run(sub.name, func(t *testing.T) {
			save := sub.watching(newSite(t, sub.main))
			for _, way := range slices.Sorted(maps.Keys(waysOfSaving)) {
				t.Log(way)
				for range 4 {
					save(waysOfSaving[way])
				}
			}
		})
	}
}

func TestSavesApplyAfterTheFolderHasBeenGone(t *testing.T) {
	s := newSite(t, "")
	save := subjects()[0].watching(s)
	for _, way := range slices.Sorted(maps.Keys(waysOfSaving)) {
		s.sh("rm -r etc")
		s.awaitStatus("no such file")
		save("mkdir etc; cp next etc/$F")
		save(waysOfSaving[way])
		s.awaitValidConfig()
	}
}

func TestASaveThroughABindMountApplies(t *testing.T) {
	testenv.NeedRoot(t)
	sub := subjects()[0]
	s := newSite(t, "")
	s.Write("host/tend.toml", sub.text(0))
	s.Write("etc/tend.toml", "")
	s.Must(syscall.Mount(s.Path("host/tend.toml"), s.Path("etc/tend.toml"), "", syscall.MS_BIND, ""))
	defer func() { s.Must(syscall.Unmount(s.Path("etc/tend.toml"), syscall.MNT_DETACH)) }()
	save := sub.watching(s)
	for range 4 {
		save("cat next > host/$F")
	}
}

func TestABadSaveStopsNothingAndShowsUntilMended(t *testing.T) {
	good := idle("a") + idle("b")
	s := newSite(t, good)
	tend := s.Run()
	before := s.pids("a", "b")
	for _, bad := range []struct{ script, shown string }{
		{`echo '[[program' > tend.toml`, "tend.toml:"},
		{`echo 'stop_timout = 5' >> tend.toml`, `unknown key "stop_timout" (did you mean "stop_timeout"?)`},
		{`: > tend.toml`, "the file is empty"},
		{`rm tend.toml`, "no such file"},
		{`echo 'env_file = "nowhere.env"' >> tend.toml`, "nowhere.env"},
	} {
		s.sh(bad.script)
		s.awaitStatus(bad.shown)
		tend.AwaitOutput(bad.shown)
		s.expect(s.finish(s.Command("tend", "reload"), 2), bad.shown)
		s.expect(s.Do("status"), "The config on disk is not applied", bad.shown)
		s.untouched(before)

		s.Write("tend.toml", good)
		s.awaitValidConfig()
		s.untouched(before)
	}
}

// pausedWriter runs a script that opens tend.toml as descriptor 3 and then
// pauses, and returns a function that lets it run rest and end.
func (s site) pausedWriter(first, rest string) (resume func()) {
	s.sh("mkfifo resume")
	writer := s.Start(s.Command("sh", "-ec", first+"; echo paused; read _ < resume; "+rest))
	writer.AwaitOutput("paused")
	return func() {
		s.sh("echo > resume")
		writer.Wait()
	}
}

func TestAWriterThatPausesHalfWayStopsNothing(t *testing.T) {
	s := newSite(t, idle("a", "env.V = 1")+idle("b"))
	s.Run()
	before := s.pids("a", "b")

	// The first half is valid, and would restart a and remove b.
	s.Write("first", idle("a"))
	s.Write("second", "env.V = 1\n"+idle("b")+idle("c"))
	resume := s.pausedWriter("exec 3> tend.toml; cat first >&3", "cat second >&3")
	s.awaitStatus("still open for writing")
	s.expect(s.finish(s.Command("tend", "reload"), 2), "still open for writing")
	s.untouched(before)

	resume()
	s.pids("c")
	s.untouched(before)
	s.awaitValidConfig()
}

func TestAWriterThatWritesNothingLeavesNoError(t *testing.T) {
	s := newSite(t, idle("a"))
	s.Run()
	resume := s.pausedWriter("exec 3>> tend.toml", "true")
	s.finish(s.Command("tend", "reload"), 2)
	s.awaitStatus("still open for writing")
	resume()
	s.awaitValidConfig()
}
