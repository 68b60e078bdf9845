package fleet

import (
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"tend/supervisor/testenv"
	"tend/supervisor/testenv/tendtest"
)

func TestAnotherUserIsRefused(t *testing.T) {
	testenv.NeedRoot(t)
	s := newSite(t, idle("a"))
	s.Run()
	before := s.pids("a")
	for _, args := range [][]string{{"status"}, {"logs"}, {"stop", "a"}, {"reload"}, {"shutdown"}} {
		s.expect(s.finish(s.CommandAs(nobody, "tend", args...), 1), "takes orders only from uid 0")
	}
	// Not even where the folder's mode no longer keeps them out.
	s.sh("chmod -R a+rwX state")
	s.expect(s.finish(s.CommandAs(nobody, "tend", "stop", "a"), 1), "takes orders only from uid 0")
	s.untouched(before)
}

func TestRootControlsAUsersTend(t *testing.T) {
	testenv.NeedRoot(t)
	s := newSite(t, idle("a"))
	s.Start(s.CommandAs(nobody, "tend", "run"))
	s.pids("a")
	s.expect(s.finish(s.CommandAs(nobody-1, "tend", "status"), 1), "takes orders only from uid 65534 and root")
	s.Env = append(s.Env, "TEND_STATE_DIR="+s.Path("elsewhere"))
	s.expect(s.Do("stop", "a"), "a: stopped")
}

func TestWithoutAStateFolderNamedTheUsersOnlyTendIsFound(t *testing.T) {
	testenv.NeedRoot(t)
	const uid = 54321 // who has no other tend
	s := newSite(t, idle("a"))
	s.Env = append(s.Env, "TEND_STATE_DIR=")
	s.Start(s.CommandAs(uid, "tend", "run"))
	s.pids("a")
	s.expect(s.Status().Socket, s.Path(".local/state/tend/"))

	fromCron := s.CommandAs(uid, "tend", "status")
	fromCron.Dir, fromCron.Env = "/", []string{"GORACE=atexit_sleep_ms=0"}
	s.expect(s.finish(fromCron, 0), "a     running")
}

func TestAStaleSocketBlocksNothing(t *testing.T) {
	s := newSite(t, idle("a", "autostart = false"))
	first := s.Run()
	socket := s.Status().Socket
	first.Kill()
	_, err := os.Stat(socket)
	s.Must(err)
	s.finish(s.Command("tend", "status"), 4)

	if second := s.Run(); second.Ended() || s.Status().Socket != socket {
		t.Errorf("the next tend does not listen at %s", socket)
	}
}

func TestASecondRunIsRefusedWithTheFirstOnesPid(t *testing.T) {
	s := newSite(t, idle("a"))
	refusal := fmt.Sprintln("pid", s.Run().PID)
	before := s.pids("a")
	s.sh("ln -s . link")
	for _, script := range []string{"tend run", "cd /; tend run -c $HOME/link/tend.toml", "TEND_STATE_DIR=other tend run", "rm -r state; tend run"} {
		s.expect(s.finish(s.Command("sh", "-c", script), 1), "already running", refusal)
	}
	s.untouched(before)
}

func TestControlWorksInAReadOnlyContainer(t *testing.T) {
	testenv.NeedRoot(t)
	testenv.Need(t, "unshare", "nsenter")
	s := newSite(t, "")
	// With no other binary there, the program is a tend that waits on the first.
	s.Write("root/etc/tend/tend.toml", program("app", "/tend logs -f idle", `backoff.max = "100ms"`)+program("idle", "/none", "autostart = false"))
	s.sh("mkdir root/proc root/dev; touch root/dev/null; cp " + tendtest.Static(t) + " root/tend")
	container := s.Start(s.Command("unshare", "-mpf", "--kill-child", "sh", "-ec", fmt.Sprintf(
		`mount --bind root root; mount -o remount,bind,ro root; mount -t proc proc root/proc; mount --bind /dev/null root/dev/null
		exec env -i /usr/sbin/chroot --userspec=%d:%[1]d root /tend run`, nobody)))
	container.AwaitOutput("app: started")
	children, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", container.PID))
	s.Must(err)
	pid, err := strconv.Atoi(strings.TrimSpace(string(children)))
	s.Must(err)
	inside := func(uid int, args ...string) string {
		enter := []string{"-t", fmt.Sprint(pid), "-m", "-p", "-r", "-w", "-S", fmt.Sprint(uid), "/tend"}
		cmd := s.Command("nsenter", slices.Concat(enter, args)...)
		cmd.Env = []string{}
		return s.finish(cmd, 0)
	}

	s.expect(inside(nobody, "restart", "app"), "app: running")
	s.expect(inside(nobody, "status", "--json"), `"pid": 1,`, `"socket": "@tend/`)
	s.expect(inside(0, "status"), "app   running")
	s.expect(inside(nobody, "reload"), "nothing to change")
	s.Must(syscall.Kill(pid, syscall.SIGTERM))
	if code := container.Wait(); code != 0 || strings.Contains(container.Stderr(), "WARN") {
		t.Errorf("exit code %d, or a warning", code)
	}
}

func TestStuckClientsHoldUpNobody(t *testing.T) {
	s := newSite(t, idle("a")+program("flood", "seq 1000000", once, "autostart = false", "log = false"))
	tend := s.Run()
	socket := s.Status().Socket
	const end = " HTTP/1.1\r\nHost: tend\r\n\r\n"
	for _, request := range []string{"", "GET /v1/sta", "GET /v1/logs?follow" + end, strings.Repeat("GET /v1/status"+end, 1000)} {
		for range 3 {
			conn, err := net.Dial("unix", socket)
			s.Must(err)
			defer conn.Close()
			_, err = io.WriteString(conn, request)
			s.Must(err)
		}
	}
	s.Do("start", "flood")
	s.expect(s.Do("logs", "-n1", "flood"), "flood | 1000000")
	s.Do("restart", "a")
	s.Do("reload")
	s.Do("shutdown")
	if code := tend.Wait(); code != 0 {
		t.Errorf("exit code %d", code)
	}
}

func TestSecretsAreNeverShown(t *testing.T) {
	config := func(keys ...string) string {
		return "log_level = 'debug'\n" +
			program("app", "WORD=hunter1 sh -c 'sleep 1000; :' $INLINE $FILED $INHERITED", "env.INLINE = 'hunter2'", "env_file = 'app.env'") +
			program("broken", "./missing --key $KEY", "env.KEY = 'hunter3'") +
			idle("locked", append(keys, "cluster_lock = 'postgres://u:hunter4@/db?host=${HOME}/no-server'")...)
	}
	s := newSite(t, config())
	s.Env = append(s.Env, "INHERITED=hunter5")
	s.Write("app.env", "FILED=hunter6\n")
	tend := s.Run()
	s.pids("app")
	s.AwaitState("locked", "standby")

	var shown strings.Builder
	look := func() {
		for _, command := range []string{"status", "status all", "status --json all", "logs", "check", "reload --dry-run", "restart broken"} {
			r := s.Tend(strings.Fields(command)...)
			shown.WriteString(r.Stdout + r.Stderr)
		}
	}
	look()
	s.Write("app.env", "FILED='hunter7\n")
	s.awaitStatus("app.env")
	look()
	s.Write("tend.toml", config(`env.A = hunter8`))
	s.awaitStatus("tend.toml:")
	look()
	s.Do("stop", "broken") // which is in the state by the time it returns
	state := s.finish(s.Command("sh", "-c", "find state -type f -exec cat {} +"), 0)
	shown.WriteString(state + s.Do("shutdown") + tend.Output())

	s.expect(state, "broken")
	s.expect(shown.String(), "WORD=… sh -c")
	for line := range strings.Lines(shown.String()) {
		if strings.Contains(line, "hunter") {
			t.Errorf("shown: %s", line)
		}
	}
}

func TestNoPortIsOpenUnasked(t *testing.T) {
	s := newSite(t, idle("a"))
	pid := s.Run().PID
	s.sh(fmt.Sprintf(`sockets=$(readlink /proc/%d/fd/* | sed -n 's/socket:.\([0-9]*\)./\1/p'); [ -n "$sockets" ]
		for inode in $sockets; do
			if cat /proc/net/tcp* /proc/net/udp* | awk '{ print $10 }' | grep -x $inode; then exit 1; fi
		done`, pid))
}
