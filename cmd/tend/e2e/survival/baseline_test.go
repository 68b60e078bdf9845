package survival

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"tend/supervisor/control"
	"tend/supervisor/instance"
	"tend/supervisor/testenv"
	"tend/supervisor/testenv/tendtest"
)

var soak = flag.Bool("soak", false, "make the baseline test's full 100,000 restarts and 1,000 reloads")

// The Go runtime keeps every thread that it has once needed, and gives memory
// back at its leisure, so these two can only be held to a bound.
const (
	spareThreads = 6
	spareKB      = 4 << 10
)

// churnConfig has programs that end at once. Each edit swaps one idle program
// for another, with a log file, a socket, a watch and a health check of its own.
func churnConfig(edit int) string {
	return fmt.Sprintf(`
auto_reload = false
log_level = "error"

[[program]]
name = "churn"
command = "echo hello"
autostart = false
replicas = 8
backoff = { min = "1ms", max = "1ms" }
log = false

[[program]]
name = "idle%d"
command = ["sh", "-c", "echo %[1]d; exec sleep 1000"]
log.file = "logs/%[1]d"
listen = "unix:socket%[1]d"
restart_on_change = "watched%[1]d"
health = { unix = "socket%[1]d", interval = "1h" }
`, edit)
}

type churner struct {
	*tendtest.Site
	t     *testing.T
	tend  *tendtest.Process
	edits int
}

func (c *churner) start() {
	c.Write("tend.toml", churnConfig(c.edits))
	c.tend = c.Start(c.Command(tendtest.Static(c.t), "run")) // the race detector has a memory of its own
	awaitAnswer(c.t, c.Site, c.tend)
}

// churn returns with everything at rest again.
func (c *churner) churn(restarts, reloads int) {
	client, err := instance.Find(c.Path("tend.toml"))
	c.Must(err)
	count := func() (sum int) {
		status, err := client.Status(context.Background(), control.Query{Names: []string{"churn"}})
		c.Must(err)
		for _, p := range status.Programs {
			sum += p.Restarts
		}
		return sum
	}
	before := count()
	c.Tend("start", "churn") // it fails, as they don't stay up
	for i := 1; i <= reloads; i++ {
		testenv.Await(c.t, "more restarts", func() bool { return count() >= before+restarts*i/reloads })
		c.edits++
		c.Write("tend.toml", churnConfig(c.edits))
		_, err := client.Reload(context.Background(), false)
		c.Must(err)
	}
	c.Do("stop", "churn")
	idle := fmt.Sprint("idle", c.edits)
	c.Do("start", idle)
	c.AwaitFile(fmt.Sprint("logs/", c.edits), idle)
	testenv.Await(c.t, "the old programs to go", func() bool { return len(c.Status().Programs) == 9 })
}

type usage struct{ descriptors, threads, kb int }

// usage takes the least of a few looks, as a client's connection may be closing.
func (c *churner) usage() usage {
	u := usage{descriptors: 1 << 30}
	for range 20 {
		fds, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", c.tend.PID))
		c.Must(err)
		u.descriptors = min(u.descriptors, len(fds))
		time.Sleep(10 * time.Millisecond)
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", c.tend.PID))
	c.Must(err)
	field := func(name string) int {
		n, err := strconv.Atoi(string(regexp.MustCompile(name + `:\s+(\d+)`).FindSubmatch(status)[1]))
		c.Must(err)
		return n
	}
	u.threads, u.kb = field("Threads"), field("RssAnon")
	return u
}

// asleep reports whether no thread of tend has work to do.
func (c *churner) asleep() bool {
	threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", c.tend.PID))
	c.Must(err)
	return !slices.ContainsFunc(threads, func(path string) bool {
		stat, _ := os.ReadFile(path)
		return !bytes.Contains(stat, []byte(") S "))
	})
}

// goroutines counts tend's own in the dump that ends it, once the last client's
// have had their turn to finish.
func (c *churner) goroutines() (n int) {
	testenv.Await(c.t, "tend to rest", c.asleep)
	c.tend.Signal(syscall.SIGABRT)
	c.tend.Wait()
	for _, creator := range regexp.MustCompile(`(?m)^created by (\S+)`).FindAllStringSubmatch(c.tend.Stderr(), -1) {
		if !regexp.MustCompile(`^runtime\.`).MatchString(creator[1]) {
			n++
		}
	}
	for _, p := range c.Processes() {
		c.Must(p.Signal(syscall.SIGKILL))
		c.Must(p.Wait(context.Background()))
	}
	return n
}

func TestRestartsAndReloadsLeaveNothingBehind(t *testing.T) {
	t.Parallel()
	restarts, reloads := 1000, 50
	if *soak {
		restarts, reloads = 100_000, 1000
	}
	c := &churner{Site: tendtest.NewSite(t, ""), t: t}
	c.start()
	c.churn(10, 1)
	fresh := c.usage()
	freshGoroutines := c.goroutines()

	c.start()
	c.churn(500, 20) // until the heap has reached its working size
	warm, began := c.usage(), time.Now()
	c.churn(restarts, reloads)
	took, after := time.Since(began), c.usage()
	goroutines := c.goroutines()

	t.Logf("%d restarts and %d reloads in %v: descriptors %d -> %d, goroutines %d -> %d, threads %d -> %d, memory %d -> %d KB",
		restarts, reloads, took.Round(time.Second), fresh.descriptors, after.descriptors, freshGoroutines, goroutines,
		warm.threads, after.threads, warm.kb, after.kb)
	if after.descriptors > fresh.descriptors || goroutines > freshGoroutines || freshGoroutines == 0 ||
		after.threads > warm.threads+spareThreads || after.kb > warm.kb+spareKB {
		t.Error("tend is not back at its baseline")
	}
}
