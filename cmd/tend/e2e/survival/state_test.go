package survival

import (
	"fmt"
	"os"
	"regexp"
	"testing"

	"tend/proctable"
	"tend/supervisor/testenv/tendtest"
)

func TestADamagedStateGivesNoSecondCopy(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]func(string) string{
		"torn":     func(text string) string { return text[:len(text)/2] },
		"empty":    func(string) string { return "" },
		"zeroed":   func(text string) string { return string(make([]byte, len(text))) },
		"nonsense": func(string) string { return `{"version": 1, "slots": [{"program": "web", "replica": -1}]}` },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := tendtest.NewSite(t, web)
			tend := s.Run()
			pid, path := running(t, s, "web"), statePath(t, s)
			tend.Kill()
			damaged := damage(s.Read(path))
			s.Write(path, damaged)

			s.Run().AwaitOutput("set aside as " + s.Path(path) + ".bad")
			wantKept(t, s, "web", pid)
			wantSleeps(t, s, 1)
			running(t, s, "web")
			if aside := s.Read(path + ".bad"); aside != damaged {
				t.Errorf("set aside: %q", aside)
			}
		})
	}
}

func TestAMissingStateGivesNoSecondCopy(t *testing.T) {
	t.Parallel()
	s := tendtest.NewSite(t, counter)
	tend := s.Run()
	pid := running(t, s, "counter")
	tend.Kill()
	s.Must(os.Remove(s.Path(statePath(t, s))))
	unread := countOn(t, s)
	s.Run()
	wantKept(t, s, "counter", pid)
	s.AwaitFile("logs/counter", unread)
	wantNoGap(t, s.Read("logs/counter"))
}

func TestAMissingStateFolderCostsOnlyOutput(t *testing.T) {
	t.Parallel()
	s := tendtest.NewSite(t, web)
	tend := s.Run()
	pid := running(t, s, "web")
	tend.Kill()
	s.Must(os.RemoveAll(s.Path("state")))
	s.Run().AwaitOutput("web: its output can't be taken back")
	wantKept(t, s, "web", pid)
	wantSleeps(t, s, 1)
}

func TestANewerStateIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	s := tendtest.NewSite(t, web)
	tend := s.Run()
	pid, path := running(t, s, "web"), statePath(t, s)
	tend.Kill()
	const newer = `{"version": 999, "slots": "of another shape"}`
	ours := s.Read(path)
	s.Write(path, newer)

	r := s.Tend("run")
	wantText(t, r.Stderr, "from a newer tend")
	if r.Code != 1 || s.Read(path) != newer {
		t.Errorf("exit code %d, and the file holds %q", r.Code, s.Read(path))
	}
	s.Write(path, ours)
	s.Run()
	wantKept(t, s, "web", pid)
}

func TestAPidIsTrustedOnlyWithItsStartTime(t *testing.T) {
	t.Parallel()
	s := tendtest.NewSite(t, web+counter)
	tend := s.Run()
	pid, path := running(t, s, "web"), statePath(t, s)
	running(t, s, "counter")
	stranger := s.Start(s.Command("sleep", "2000"))
	tend.Kill()
	end(t, pid)

	// As though the stranger had been given the pid of a much older process.
	p, err := proctable.Get(stranger.PID)
	s.Must(err)
	record := regexp.MustCompile(fmt.Sprintf(`"pid":%d,(.*?)"start":\d+`, pid))
	wantText(t, record.FindString(s.Read(path)), "start")
	s.Write(path, record.ReplaceAllString(s.Read(path), fmt.Sprintf(`"pid":%d,$1"start":%d`, p.PID, p.Start-1)))
	tend = s.Run()
	s.AwaitReplacement("web", stranger.PID)
	tend.Stop()
	if !p.Alive() {
		t.Error("the stranger has been stopped")
	}
}
