package order

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"tend/cmd/tend/e2e/work"
	"tend/supervisor/control"
	"tend/supervisor/testenv"
	"tend/supervisor/testenv/tendtest"
)

// underLoad does something amid constant requests, none of which may fail.
func underLoad(t *testing.T, address string, do func()) {
	t.Helper()
	var (
		clients  sync.WaitGroup
		answered atomic.Int64
		over     atomic.Bool
	)
	defer clients.Wait()
	defer over.Store(true)
	for range 4 {
		clients.Go(func() {
			for ; !over.Load(); answered.Add(1) {
				if _, err := get(address, "/"); err != nil {
					t.Errorf("a request failed: %v", err)
					over.Store(true)
				}
			}
		})
	}
	awaitMore := func() {
		enough := answered.Load() + 50
		testenv.Await(t, "answers", func() bool { return over.Load() || answered.Load() >= enough })
	}
	awaitMore()
	do()
	awaitMore()
	t.Logf("%d requests", answered.Load())
}

func TestARollFailsNoRequest(t *testing.T) {
	t.Parallel()
	address := freeAddress(t)
	b, tend := serve(t, gunicorn(address, "replicas = 3"))
	underLoad(t, address, func() {
		before := pids(b.Site)
		b.Do("restart", "web")
		for _, pid := range pids(b.Site) {
			if pid == 0 || slices.Contains(before, pid) {
				t.Errorf("pid %d is there after a restart of %v", pid, before)
			}
		}
		expectLog(t, tend, "web:0: restarted by hand", "web:0: ready", "web:1: restarted by hand", "web:1: ready", "web:2: restarted by hand")

		b.Write("tend.toml", gunicorn(address, "replicas = 3", "env.VERSION = 2"))
		b.AwaitProgram("web:2", "to be rolled", func(p control.Program) bool { return p.Restarts == 2 && p.State == "running" })
	})
	expectAnswer(t, address, "/", "2")
}

func TestTheRestartOfASingleServerFailsNoRequest(t *testing.T) {
	t.Parallel()
	address := freeAddress(t)
	b, _ := serve(t, gunicorn(address))
	for range 3 {
		underLoad(t, address, func() { b.Do("restart", "web") })
	}
}

func TestARollToABrokenVersionHaltsAtTheFirstReplica(t *testing.T) {
	t.Parallel()
	address := freeAddress(t)
	b, tend := serve(t, gunicorn(address, "replicas = 3"))
	before := pids(b.Site)
	underLoad(t, address, func() {
		b.Write("tend.toml", gunicorn(address, "replicas = 3", "env.VERSION = 'broken'"))
		tend.AwaitOutput("the roll halts here")
		work.AwaitReason(b.Site, "web:2", "runs the old config: the roll halted at web:0")
		work.Ends(t, b.Tend("restart", "web"), 1, "the roll halted at web:0")
		work.Ends(t, b.Tend("status", "web:0"), 3, "this version can't start")
		expectAnswer(t, address, "/", "1")

		b.Write("tend.toml", gunicorn(address, "replicas = 3"))
		b.AwaitState("web:0", "running")
	})
	if now := pids(b.Site); !slices.Equal(now[1:], before[1:]) {
		t.Errorf("the pids were %v and are %v", before, now)
	}
}

func TestScalingLeavesTheFirstReplicasAlone(t *testing.T) {
	t.Parallel()
	s := tendtest.NewSite(t, "")
	scale := func(n int) []int {
		s.Write("tend.toml", fmt.Sprintf(`
[[program]]
name = "worker"
command = 'echo $TEND_PROGRAM $PORT > seen.$TEND_REPLICA; exec sleep 1000'
env.PORT = "800${TEND_REPLICA}"
replicas = %d
`, n))
		if len(s.Processes()) == 0 {
			s.Run()
		}
		s.Do("reload")
		testenv.Await(t, fmt.Sprint(n, " replicas"), func() bool { now := pids(s); return len(now) == n && !slices.Contains(now, 0) })
		return pids(s)
	}
	two, five := scale(2), scale(5)
	s.AwaitFile("seen.4", "worker 8004")
	if back := scale(2); !slices.Equal(five[:2], two) || !slices.Equal(back, two) {
		t.Errorf("the pids were %v, %v and then %v", two, five, back)
	}
	if one := scale(1); one[0] != two[0] {
		t.Errorf("the pids were %v and then %v", two, one)
	}
	scale(0)
}

func TestSocketsArePassedInOrderAndClosedAtAStop(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "perl")
	address := freeAddress(t)
	s := tendtest.NewSite(t, fmt.Sprintf(`
[[program]]
name = "server"
command = "./sockets.pl"
listen = ["%s", "./app.sock", "udp://%[1]s"]
`, address))
	s.Write("sockets.pl", `#!/usr/bin/perl
use IO::Socket;
my @kinds = map {
    my $socket = IO::Socket->new_from_fd(2 + $_, 'r');
    sockaddr_family(getsockname $socket) == AF_UNIX ? 'unix' : $socket->sockopt(SO_TYPE) == SOCK_DGRAM ? 'udp' : 'tcp';
} 1 .. $ENV{LISTEN_FDS};
warn "got @kinds\n" if $ENV{LISTEN_PID} == $$;
sleep;
`)
	s.Run().AwaitOutput("got tcp unix udp")

	s.Do("stop", "server")
	if _, err := get(address, "/"); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("a client of a stopped program got: %v", err)
	}
	if _, err := os.Stat(s.Path("app.sock")); err == nil {
		t.Error("the socket's file is left")
	}
}

func TestATakenPortFailsItsProgramAloneAndSaysSo(t *testing.T) {
	t.Parallel()
	squatter, err := net.Listen("tcp", freeAddress(t))
	if err != nil {
		t.Fatal(err)
	}
	defer squatter.Close()
	s := tendtest.NewSite(t, pair("sleep 1000", fmt.Sprintf("listen = '%s'", squatter.Addr())))
	s.Run()
	work.Mentions(t, work.AwaitReason(s, "server", "address already in use").Reason, squatter.Addr().String())

	squatter.Close()
	s.AwaitState("client", "running")
}
