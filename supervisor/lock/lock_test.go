package lock

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"tend/proctable"
	"tend/supervisor/testenv"
)

func TestMain(m *testing.M) {
	if key := os.Getenv("CONTEND_FOR"); key != "" {
		contend(key)
		unix.Exit(0)
	}
	os.Exit(testenv.Isolate(m))
}

// contend is a rival process. On the first line of input it tries to become the
// holder and prints how many there were; at the end of input it exits.
func contend(key string) {
	in := bufio.NewReader(os.Stdin)
	must(in.ReadString('\n'))
	l := must(claim(me(), key, time.Minute))
	holders := l.Holders(nil)
	if len(holders) == 0 {
		time.Sleep(10 * time.Millisecond) // A wide gap for rivals, were the lock to let them in.
		check(l.Add(Holder{ID: self()}))
	}
	if os.Getenv("KEEP_CLAIM") == "" {
		l.Release()
	}
	fmt.Println(len(holders))
	must(io.ReadAll(in))
}

type rival struct {
	*exec.Cmd
	in  io.WriteCloser
	out io.Reader
}

func newRival(t *testing.T, wrapper ...string) rival {
	cmd := exec.Command("env", append(wrapper, os.Args[0])...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "CONTEND_FOR="+t.Name()), os.Stderr
	r := rival{cmd, must(cmd.StdinPipe()), must(cmd.StdoutPipe())}
	check(cmd.Start())
	t.Cleanup(r.end)
	return r
}

func (r rival) try() rival { must(fmt.Fprintln(r.in)); return r }
func (r rival) end()       { r.in.Close(); _ = r.Wait() }

func (r rival) won() bool {
	var holders int
	must(fmt.Fscanln(r.out, &holders))
	return holders == 0
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T { check(err); return value }

func me() uint32         { return uint32(os.Getuid()) }
func self() proctable.ID { return must(proctable.Get(os.Getpid())).ID }

// unusedPID is above the kernel's highest.
const unusedPID = 1 << 23

func add(uid uint32, key string, holders ...Holder) {
	l := must(Claim(uid, key))
	defer l.Release()
	for _, h := range holders {
		check(l.Add(h))
	}
}

func holders(key string, mine func(int) bool) []Holder {
	l := must(Claim(me(), key))
	defer l.Release()
	return l.Holders(mine)
}

// emptyPlace gives the test a first place of its own.
func emptyPlace(t testing.TB) (dir string) {
	for dir = range places(me()) {
		break
	}
	check(os.RemoveAll(dir))
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

func recordsIn(dir string) (n int) {
	for _, entry := range must(os.ReadDir(dir)) {
		n += int(must(entry.Info()).Size() / recordSize)
	}
	return n
}

func TestOneOfAHundredWins(t *testing.T) {
	emptyPlace(t)
	var rivals []rival
	for i := range 100 {
		elsewhere := "/nowhere/" + strconv.Itoa(i)
		rivals = append(rivals, newRival(t, "HOME="+elsewhere, "TMPDIR="+elsewhere, "XDG_RUNTIME_DIR="+elsewhere))
	}
	for _, r := range rivals {
		r.try()
	}
	winners := slices.DeleteFunc(rivals, func(r rival) bool { return !r.won() })
	if len(winners) != 1 {
		t.Fatalf("%d won", len(winners))
	}
	winners[0].end()
	if !newRival(t).try().won() {
		t.Error("the place is still held after its holder's end")
	}
}

func TestACrashFreesTheClaim(t *testing.T) {
	r := newRival(t, "KEEP_CLAIM=1").try()
	r.won()
	if _, err := claim(me(), t.Name(), time.Millisecond); !errors.Is(err, ErrBusy) {
		t.Errorf("got %v", err)
	}
	check(r.Process.Kill())
	r.end()
	if got := holders(t.Name(), nil); len(got) > 0 {
		t.Errorf("held by %v", got)
	}
}

func TestTheProcessHoldsThroughExecAndItsChildDoesNot(t *testing.T) {
	cmd := exec.Command("sh", "-c", "exec 3<&0; (read x <&3) & exec cat")
	in := must(cmd.StdinPipe())
	defer in.Close()
	l := must(Claim(me(), t.Name()))
	check(cmd.Start())
	h := Holder{must(proctable.Get(cmd.Process.Pid)).ID, "0123456789abcdef"}
	check(l.Add(h))
	l.Release()
	l.Release()

	testenv.Await(t, "the exec", func() bool { return must(proctable.Get(h.PID)).Name == "cat" })
	if got := holders(t.Name(), func(pid int) bool { return pid == h.PID }); len(got) > 0 {
		t.Errorf("the caller's own is listed: %v", got)
	}
	if got := holders(t.Name(), nil); !slices.Equal(got, []Holder{h}) {
		t.Errorf("got %v, want %v", got, h)
	}
	check(h.Signal(unix.SIGKILL))
	check(h.Wait(t.Context()))
	if got := holders(t.Name(), nil); len(got) > 0 {
		t.Errorf("held by %v", got)
	}
	_ = cmd.Wait()
}

func TestKeysThatShareABucketStayApart(t *testing.T) {
	emptyPlace(t)
	for i := range 1000 {
		add(me(), strconv.Itoa(i), Holder{self(), strconv.Itoa(i)})
	}
	for i := range 1000 {
		if got := holders(strconv.Itoa(i), nil); len(got) != 1 || got[0].EnvID != strconv.Itoa(i) {
			t.Fatalf("key %d is held by %v", i, got)
		}
	}
}

func TestEndedRunsDoNotPileUp(t *testing.T) {
	dir := emptyPlace(t)
	reused := Holder{PID: os.Getpid(), Start: self().Start + 1}
	add(me(), "replicas", slices.Repeat([]Holder{reused}, 5000)...)
	if got := holders("replicas", nil); len(got) > 0 || recordsIn(dir) > 0 {
		t.Errorf("%d holders and %d records are left", len(got), recordsIn(dir))
	}
	for i := range 5000 {
		add(me(), strconv.Itoa(i), Holder{PID: unusedPID + i})
	}
	if n := recordsIn(dir); n > 256 {
		t.Errorf("%d records are left", n)
	}
}

func TestAddRefusesWhatItCannotRecord(t *testing.T) {
	l := must(Claim(me(), t.Name()))
	defer l.Release()
	for _, h := range []Holder{{}, {self(), "0123456789abcdefg"}} {
		if l.Add(h) == nil {
			t.Errorf("%v was accepted", h)
		}
	}
}

func TestADamagedBucketHoldsNothing(t *testing.T) {
	dir := emptyPlace(t)
	add(me(), t.Name())
	for _, name := range must(filepath.Glob(dir + "/*.*")) {
		check(os.WriteFile(name, slices.Repeat([]byte("\xffdamage"), 100), 0o600))
	}
	add(me(), t.Name(), Holder{ID: self()})
	if got := holders(t.Name(), nil); len(got) != 1 {
		t.Errorf("held by %v", got)
	}
}

func BenchmarkStart(b *testing.B) {
	for name, mine := range map[string]func(int) bool{"own": func(int) bool { return true }, "foreign": nil} {
		b.Run(name, func(b *testing.B) {
			const keys = 5000
			h := Holder{ID: self()}
			for b.Loop() {
				emptyPlace(b)
				for i := range keys {
					l := must(Claim(me(), strconv.Itoa(i)))
					l.Holders(mine)
					check(l.Add(h))
					l.Release()
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*keys), "ns/start")
		})
	}
}
