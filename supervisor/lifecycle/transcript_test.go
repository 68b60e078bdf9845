package lifecycle

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/diff"
	"github.com/rogpeppe/go-internal/txtar"

	"tend/supervisor/config"
	"tend/supervisor/exit"
)

var update = flag.Bool("update", false, "rewrite the transcripts with what the core does now")

// TestTranscripts plays the stories in testdata/lifecycle. In each, a line that
// begins with ">" is what happens, and the indented lines after it are what the
// core must do about it. The configs follow the story.
func TestTranscripts(t *testing.T) {
	paths, _ := filepath.Glob("../../testdata/lifecycle/*.txtar")
	if len(paths) == 0 {
		t.Fatal("there are no transcripts")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			archive, err := txtar.ParseFile(path)
			if err != nil {
				t.Fatal(err)
			}
			s := &story{t: t, dir: t.TempDir(), next: map[ID]string{}}
			if err := txtar.Write(archive, s.dir); err != nil {
				t.Fatal(err)
			}
			for line := range strings.Lines(string(archive.Comment)) {
				if !strings.HasPrefix(line, " ") {
					s.told.WriteString(line)
				}
				if command, ok := strings.CutPrefix(line, ">"); ok {
					s.play(strings.Fields(command))
				}
			}
			if *update {
				archive.Comment = []byte(s.told.String())
				if err := os.WriteFile(path, txtar.Format(archive), 0o644); err != nil {
					t.Fatal(err)
				}
			} else if difference := diff.Diff("want", archive.Comment, "got", []byte(s.told.String())); difference != nil {
				t.Errorf("%s", difference)
			}
		})
	}
}

type story struct {
	*world
	t    *testing.T
	dir  string
	next map[ID]string // what the next spawn is to meet, if not success
	told strings.Builder
}

func (s *story) say(format string, args ...any) {
	fmt.Fprintf(&s.told, "  %7s  %s\n", span(s.now.Mono), fmt.Sprintf(format, args...))
}

func (s *story) tell(effect Effect) {
	name := func(id ID) string {
		if own := s.core.slot(id); own != nil {
			return own.name()
		}
		return id.Program
	}
	switch e := effect.(type) {
	case Report:
		s.say("%s %s", e.Level, strings.TrimPrefix(e.Name+": "+e.Text, ": "))
	case Stop:
		s.say("=> stop %s with %s", name(e.ID), config.SignalName(e.Signal))
	case Warn:
		s.say("=> last call for %s", name(e.ID))
	case Kill:
		s.say("=> kill %s", name(e.ID))
	case Alert:
		s.say("=> on_failure for %s, failure %d", name(e.ID), e.Failures)
	case Acquire:
		s.say("=> ask for the lock of %s", name(e.ID))
	case Release:
		s.say("=> release the lock of %s", name(e.ID))
	case Answer:
		s.say("=> answer for %s: ok=%v %q", name(e.ID), e.OK, e.Reason)
	case Exit:
		s.say("=> exit %d", e.Code)
	}
}

func (s *story) load(name string) *config.Config {
	cfg, _, err := config.Load(filepath.Join(s.dir, name), config.Options{})
	if err != nil {
		s.t.Fatal(err)
	}
	return cfg
}

func (s *story) duration(text string) time.Duration {
	d, err := time.ParseDuration(text)
	if err != nil {
		s.t.Fatal(err)
	}
	return d
}

func parseID(name string) ID {
	program, number, _ := strings.Cut(name, ":")
	replica, _ := strconv.Atoi(number)
	return ID{program, replica}
}

func (s *story) play(words []string) {
	verbs := map[string]Verb{"start": Start, "restart": Restart, "stop": Halt, "stop-now": HaltNow}
	command, args := words[0], slices.Concat(words[1:], []string{"", "", ""})
	switch {
	case command == "run" || command == "run-as-pid-1":
		s.world = newWorld(Options{Init: command != "run"}, s.t.Fatalf, s.tell)
		fallthrough
	case command == "reload":
		s.step(Configured{Config: s.load(args[0])})
	case command == "crash":
		s.replaceCore(s.load(args[0]), s.duration(args[1]))
	case command == "wait":
		s.sleep(s.duration(args[0]), s.answerSpawns)
	case command == "set-clock":
		s.setClock(s.duration(args[0]))
	case command == "SIGTERM" || command == "SIGINT":
		s.step(ShutdownRequested{By: "got " + command, Interrupt: command == "SIGINT"})
	case command == "status":
		s.status()
	case verbs[command] != noVerb:
		ids := slices.DeleteFunc(slices.Collect(s.core.Slots()), func(id ID) bool { return args[0] != "all" && id.Program != args[0] })
		s.step(Requested{verbs[command], ids})
	default:
		s.playFor(parseID(command), args)
	}
	s.answerSpawns()
}

func (s *story) playFor(id ID, args []string) {
	number := func(text string) int { n, _ := strconv.Atoi(text); return n }
	switch args[0] {
	case "exits":
		s.exit(Exited{id, exit.Status{Code: number(args[1])}, number(args[3])})
	case "empties":
		s.empty(id)
	case "is-ready":
		s.step(BecameReady{id})
	case "is-sick":
		s.step(FellSick{id, "the health check failed"})
	case "will-meet":
		s.next[id] = args[1]
	case "copy-ends":
		s.step(CopyEnded{id})
	case "gets-lock":
		s.slots[id].lease = granted
		s.step(LockGranted{id})
	case "waits-for-lock":
		s.step(LockDelayed{id, "held by another host", false})
	case "ran-elsewhere", "runs-elsewhere":
		s.step(LockRefused{id, "it " + strings.Replace(args[0], "-", " ", 1), args[0] == "runs-elsewhere"})
	case "loses-lock":
		s.step(LockLost{id, "no answer", s.duration(args[1])})
	default:
		s.t.Fatalf("what is %q?", args[0])
	}
}

func (s *story) answerSpawns() {
	for _, id := range slices.Collect(s.core.Slots()) {
		if slot := s.slots[id]; slot == nil || slot.run == nil || slot.run.pid != 0 {
			continue
		}
		meets := s.next[id]
		delete(s.next, id)
		switch meets {
		case "a-copy":
			s.findCopy(id)
		case "no-command":
			s.step(SpawnFailed{id, "command not found", exit.NotFound, false})
		case "no-memory":
			s.step(SpawnFailed{id, "out of memory", exit.NotExecutable, true})
		default:
			s.spawn(id)
		}
		s.answerSpawns()
		return
	}
}

func (s *story) status() {
	s.step(TimePassed{})
	for id := range s.core.Slots() {
		st := s.core.Status(id)
		line := fmt.Sprintf("%-8s %-9s", st.Name, st.State)
		if st.Down || st.Flapping {
			line += " UNHEALTHY"
		}
		s.say("%s", strings.TrimSpace(line+" "+st.Reason))
	}
}
