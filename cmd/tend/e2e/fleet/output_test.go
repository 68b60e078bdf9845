package fleet

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"tend/supervisor/testenv"
	"tend/supervisor/testenv/tendtest"
)

const (
	lines = 10_000 // of each counter
	once  = "oneshot = true"
	stamp = `\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}\S+ `
)

// runOut runs the site's oneshots to their end, and then shuts tend down.
func (s site) runOut(names ...string) *tendtest.Process {
	s.t.Helper()
	tend := s.Run()
	for _, name := range names {
		s.AwaitState(name, "done")
	}
	s.Do("shutdown")
	return tend
}

// rotated returns the texts of a log's files, oldest first.
func (s site) rotated(name string, compressed bool) (texts []string) {
	files, _ := filepath.Glob(s.Path(name) + ".*")
	for n := len(files); n > 0; n-- {
		old := fmt.Sprint(name, ".", n)
		if !compressed {
			texts = append(texts, s.Read(old))
			continue
		}
		r, err := gzip.NewReader(strings.NewReader(s.Read(old + ".gz")))
		s.Must(err)
		text, err := io.ReadAll(r)
		s.Must(err)
		texts = append(texts, string(text))
	}
	return append(texts, s.Read(name))
}

// counter prints "NAME 1" to "NAME 10000", in blocks that end in the middle of a line.
func counter(name string, keys ...string) string {
	return program(name, fmt.Sprintf("seq -f '%s %%.0f' %d", name, lines), append(keys, once)...)
}

// expectCounts checks that text is the lines of counters, each to its end.
func (s site) expectCounts(text, prefix string, names ...string) {
	s.t.Helper()
	whole, last := regexp.MustCompile(`^`+prefix+`(\w+) \| (\w+) (\d+)\n$`), map[string]int{}
	for line := range strings.Lines(text) {
		m := whole.FindStringSubmatch(line)
		if m == nil || m[1] != m[2] || m[3] != strconv.Itoa(last[m[1]]+1) {
			s.t.Fatalf("%q came after %v", line, last)
		}
		last[m[1]]++
	}
	for _, name := range names {
		if last[name] != lines {
			s.t.Errorf("%s got to %d of %d", name, last[name], lines)
		}
	}
}

func TestNumberedLinesShareARotatingFile(t *testing.T) {
	t.Parallel()
	const size = 64 << 10
	for _, compress := range []bool{false, true} {
		t.Run(fmt.Sprint("compress=", compress), func(t *testing.T) {
			log := fmt.Sprintf("[defaults]\nlog = { file = 'logs/all.log', max_size = %d, keep = 100, compress = %t }\n", size, compress)
			s := newSite(t, log+counter("a")+counter("b")+counter("c"))
			s.runOut("a", "b", "c")
			files := s.rotated("logs/all.log", compress)
			for _, text := range files {
				if len(text) > size || !strings.HasSuffix(text, "\n") {
					t.Errorf("a file has %d bytes, or ends in the middle of a line", len(text))
				}
			}
			s.expectCounts(strings.Join(files, ""), stamp, "a", "b", "c")

			paths, _ := filepath.Glob(s.Path("logs/*"))
			for _, path := range append(paths, s.Path("logs")) {
				if info, err := os.Stat(path); err != nil || info.Mode()&0o007 != 0 {
					t.Errorf("%s is open to all: %v, %v", path, info, err)
				}
			}
		})
	}
}

func TestNumberedLinesShareTheConsole(t *testing.T) {
	s := newSite(t, counter("a")+counter("b"))
	s.expectCounts(s.runOut("a", "b").Stdout(), "", "a", "b")
}

func TestOnlyTheNewestFilesAreKept(t *testing.T) {
	s := newSite(t, counter("a", `log = { file = "a.log", max_size = "8KB", keep = 2 }`))
	s.runOut("a")
	if files := s.rotated("a.log", false); len(files) != 3 || !strings.HasSuffix(files[2], "a 10000\n") {
		t.Errorf("there are %d files, or the last line is not in the newest", len(files))
	}
}

func TestAHundredMegabyteLineArrivesInBoundedMemory(t *testing.T) {
	const size = 100 << 20
	s := newSite(t, program("long", fmt.Sprintf(`head -c %d /dev/zero | tr '\0' x; echo; echo END`, size), once, `log = { file = "long.log", max_size = 0 }`))
	// The race detector's own memory would drown tend's.
	tend := s.Start(s.Command(tendtest.Static(t), "run"))
	s.AwaitState("long", "done")
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", tend.PID))
	s.Must(err)
	if peak, _ := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s+(\d+)`).FindSubmatch(status)[1])); peak > 50<<10 {
		t.Errorf("tend took %d KB", peak)
	}
	s.Do("shutdown")
	s.sh(fmt.Sprintf(`[ $(tr -cd x < long.log | wc -c) = %d ]; tail -c 12 long.log | grep -q ' long | END$'`, size))
}

func TestOddOutputArrivesInEveryFormat(t *testing.T) {
	const odd = `printf 'bad \377\n'; printf 'err\n' >&2; printf 'last words'`
	config := ""
	for _, format := range []string{"text", "json", "raw"} {
		config += program(format, odd+" #"+format, once, fmt.Sprintf("log = { file = '%s.log', format = '%[1]s' }", format))
	}
	s := newSite(t, config)
	s.runOut("text", "json", "raw")

	if got := s.Read("raw.log"); got != "bad \xff\nerr\nlast words" {
		t.Errorf("raw: %q", got)
	}
	if got := regexp.MustCompile("(?m)^"+stamp).ReplaceAllString(s.Read("text.log"), "T "); got != "T text | bad \xff\nT text | err\nT text | last words\n" {
		t.Errorf("text: %q", got)
	}
	got := ""
	for line := range strings.Lines(s.Read("json.log")) {
		var record struct{ Program, Text string }
		s.Must(json.Unmarshal([]byte(line), &record))
		got += record.Program + ":" + record.Text + ";"
	}
	if got != "json:bad \uFFFD;json:err;json:last words;" {
		t.Errorf("json: %q", got)
	}
}

func TestEachStreamGoesToItsOwn(t *testing.T) {
	s := newSite(t, program("a", "echo out; echo err >&2", once)+program("quiet", "echo unseen", once, "log = false"))
	tend := s.runOut("a", "quiet")
	if got := tend.Stdout(); got != "a | out\n" {
		t.Errorf("stdout: %q", got)
	}
	s.expect(tend.Stderr(), "a | err\n", "a: started")
}

func TestAProgramThatClosesItsOutputGoesOnRunning(t *testing.T) {
	s := newSite(t, program("mute", "printf bye; exec >&- 2>&-; exec sleep 1000"))
	tend := s.Run()
	tend.AwaitOutput("mute | bye")
	before := s.pids("mute")
	s.Do("start", "mute") // waits until it has lived a second
	s.untouched(before)
	s.Do("restart", "mute")
}

func TestLogrotateMayMoveOrTruncateAFile(t *testing.T) {
	s := newSite(t, program("echo", "cat 0<> in", `log = { file = "a.log", max_size = 0, format = "raw" }`))
	s.sh("mkfifo in")
	s.Run()
	for i, rotate := range []string{"true", "mv a.log a.log.1", ": > a.log", "mv a.log a.log.2; touch a.log", "rm a.log"} {
		line := fmt.Sprintln("line", i)
		s.sh(fmt.Sprintf("%s; echo line %d > in", rotate, i))
		s.AwaitFile("a.log", line)
		if got := s.Read("a.log"); got != line {
			t.Errorf("after %s the file holds %q", rotate, got)
		}
	}
}

func TestLinesGoToStdoutWhileTheFileCannotBeWritten(t *testing.T) {
	s := newSite(t, program("echo", "cat 0<> in", `log = "logs/a.log"`))
	s.sh("mkfifo in; touch logs")
	tend := s.Run()
	s.sh("echo first > in")
	tend.AwaitOutput("echo | first")
	s.awaitStatus("logs/a.log")

	s.sh("rm logs; echo second > in")
	s.AwaitFile("logs/a.log", "second")
	testenv.Await(t, "the trouble to clear", func() bool { return s.Program("echo").Reason == "" })
}

func TestRootIsNotLedByAProgramsLink(t *testing.T) {
	testenv.NeedRoot(t)
	s := newSite(t, program("sly", "ln -s ../precious logs/a.log; echo planted", once, fmt.Sprint("user = ", nobody), `log = "logs/a.log"`))
	s.sh("mkdir -m 777 logs; echo intact > precious")
	s.expect(s.runOut("sly").Stdout(), "sly | planted")
	if got := s.Read("precious"); got != "intact\n" {
		t.Errorf("the link's target holds %q", got)
	}
}

func TestSupervisionOutlastsTheConsole(t *testing.T) {
	t.Parallel()
	pipe := func(s site, cmd *exec.Cmd) *os.File {
		r, w, err := os.Pipe()
		s.Must(err)
		s.t.Cleanup(func() { r.Close(); w.Close() })
		cmd.Stdout, cmd.Stderr = w, w
		return r
	}
	for name, spoil := range map[string]func(site, *exec.Cmd){
		"unread": func(s site, cmd *exec.Cmd) { pipe(s, cmd) },
		"broken": func(s site, cmd *exec.Cmd) { pipe(s, cmd).Close() },
		"closed": func(_ site, cmd *exec.Cmd) { cmd.Args[2] += " <&- >&- 2>&-" },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, program("flood", "seq 100000; exec sleep 1000")+idle("app")+program("filed", "echo kept", once, `log = "a.log"`, "autostart = false"))
			cmd := s.Command("sh", "-c", "exec tend run")
			spoil(s, cmd)
			tend := s.Start(cmd)
			testenv.Await(t, "the flood", func() bool { return s.Tend("logs", "-n1", "flood").Stdout != "" })

			for range 3 {
				pid := s.pids("app")["app"]
				s.Must(syscall.Kill(pid, syscall.SIGKILL))
				s.AwaitReplacement("app", pid)
			}
			s.Do("restart", "flood")
			s.Do("start", "filed")
			s.AwaitFile("a.log", "kept")
			s.Do("shutdown")
			if code := tend.Wait(); code != 0 {
				t.Errorf("exit code %d", code)
			}
		})
	}
}

func TestOutputThatNobodyReadsIsCountedAtExit(t *testing.T) {
	s := newSite(t, program("flood", "seq 20000; exec sleep 1000"))
	r, w, err := os.Pipe()
	s.Must(err)
	defer r.Close()
	defer w.Close()
	cmd := s.Command("tend", "run")
	cmd.Stdout = w
	tend := s.Start(cmd)
	testenv.Await(t, "a pipeful of lines", func() bool { return strings.Count(s.Tend("logs", "-n20000").Stdout, "\n") > 6000 })
	tend.Stop()
	if !regexp.MustCompile(`dropped \d+ bytes of output`).MatchString(tend.Stderr()) {
		t.Error("no count of what was dropped")
	}
}

func TestLogsFollowsThroughARestartUntilShutdown(t *testing.T) {
	s := newSite(t, program("a", "echo pid $$; exec sleep 1000", "log = false"))
	s.Run()
	pid := s.pids("a")["a"]
	logs := s.Start(s.Command("tend", "logs", "-f"))
	logs.AwaitOutput(fmt.Sprintln("a | pid", pid))
	s.Do("signal", "TERM", "a")
	logs.AwaitOutput(fmt.Sprintln("a | pid", s.AwaitReplacement("a", pid)))
	s.Do("shutdown")
	if code := logs.Wait(); code != 0 {
		t.Errorf("exit code %d", code)
	}
}
