package shipping

import (
	"net"
	"strings"
	"testing"
	"time"

	"tend/supervisor/testenv"
	"tend/supervisor/testenv/tendtest"
)

func TestTendTellsSystemdWhenItIsReadyAndWhenItStops(t *testing.T) {
	t.Parallel()
	site := tendtest.NewSite(t, `
[[program]]
name = "app"
command = 'echo "socket: ${NOTIFY_SOCKET:-none}"; exec sleep 1000'
`)
	manager, err := net.ListenPacket("unixgram", site.Path("notify"))
	site.Must(err)
	defer manager.Close()
	hear := func(want string) {
		t.Helper()
		message := make([]byte, 256)
		site.Must(manager.SetReadDeadline(time.Now().Add(time.Minute)))
		n, _, err := manager.ReadFrom(message)
		if got := string(message[:n]); got != want {
			t.Fatalf("heard %q (%v), want %q", got, err, want)
		}
	}

	site.Env = append(site.Env, "NOTIFY_SOCKET="+site.Path("notify"))
	tend := site.Start(site.Command("tend", "run"))
	hear("READY=1")
	if site.Status().PID != tend.PID {
		t.Error("tend said that it was ready before it answered commands")
	}
	tend.AwaitOutput("socket: none")
	tend.Stop()
	hear("STOPPING=1")
}

func TestSystemdAcceptsTheUnit(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "systemd-analyze")
	site := tendtest.NewSite(t, "")
	site.Write("tend.service", strings.ReplaceAll(source(t, "scripts/package/tend.service"), "/usr/bin/tend", tendtest.Binary(t)))
	out, err := site.Command("systemd-analyze", "verify", "--man=no", site.Path("tend.service")).CombinedOutput()
	// A key that it does not know is only a warning.
	if err != nil || strings.Contains(string(out), "tend.service") {
		t.Errorf("systemd-analyze verify: %v\n%s", err, out)
	}
}
