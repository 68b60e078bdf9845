package probe

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"testing"

	"tend/supervisor/testenv"
)

type heard struct {
	pid int
	Notification
}

func listen(t *testing.T, name string) (*NotifySocket, chan heard) {
	messages := make(chan heard, 10)
	socket, err := ListenNotify(name, func(pid int, m Notification) {
		if _, err := os.Stat(fmt.Sprint("/proc/", pid)); err != nil {
			t.Errorf("the sender is gone: %v", err)
		}
		messages <- heard{pid, m}
	})
	must(t, err)
	t.Cleanup(socket.Close)
	t.Setenv("NOTIFY_SOCKET", socket.Addr())
	return socket, messages
}

func TestNotify(t *testing.T) {
	name := "tend-test-" + rand.Text()
	first, _ := listen(t, name)
	if _, err := ListenNotify(name, nil); err == nil {
		t.Error("two sockets have one name")
	}
	first.Close()
	NotifyManager("READY=1") // to nobody

	_, messages := listen(t, name)
	for _, state := range []string{"WATCHDOG=1", "READY=10", "STATUS=warming\x1b\tup\n", "MAINPID=1\nREADY=1\nSTATUS=a=b"} {
		NotifyManager(state)
	}
	for _, want := range []Notification{{false, "warming up"}, {true, "a=b"}} {
		if got := <-messages; got != (heard{os.Getpid(), want}) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

// systemd-notify fails unless the descriptor of its barrier is closed.
func TestSystemdNotify(t *testing.T) {
	testenv.Need(t, "systemd-notify")
	_, messages := listen(t, "tend-test-"+rand.Text())
	if out, err := exec.Command("systemd-notify", "--ready", "--status=up").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	if got := <-messages; got.Notification != (Notification{true, "up"}) {
		t.Errorf("got %+v", got)
	}
}
