package output

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"tend/supervisor/config"
	"tend/supervisor/testenv"
)

func TestMain(m *testing.M) {
	if dir := os.Getenv(victimDir); dir != "" {
		serveUntilKilled(dir)
	}
	os.Exit(testenv.Isolate(m))
}

// rig is a Hub whose console is two files, unless a test says otherwise.
type rig struct {
	testing.TB
	*Hub
	dir string

	reportsMu sync.Mutex
	reports   []string
}

func newRig(t testing.TB, changes ...func(*Options)) *rig {
	r := &rig{TB: t, dir: t.TempDir()}
	o := Options{Stdout: r.create("stdout"), Stderr: r.create("stderr"), PipeDir: r.path("pipes"), Report: r.report}
	for _, change := range changes {
		change(&o)
	}
	var err error
	r.Hub, err = NewHub(o)
	r.must(err)
	t.Cleanup(func() { r.Close() })
	return r
}

func anonymous(o *Options) { o.PipeDir = "" }

// pipeConsole makes stdout and stderr one pipe, and returns its read end.
func pipeConsole(t testing.TB) (*os.File, func(*Options)) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		t.Fatal(err)
	}
	r, w := os.NewFile(uintptr(ends[0]), "reader"), os.NewFile(uintptr(ends[1]), "console")
	t.Cleanup(func() { r.Close(); w.Close() })
	return r, func(o *Options) { o.Stdout, o.Stderr = w, w }
}

func (r *rig) report(message string) {
	r.reportsMu.Lock()
	defer r.reportsMu.Unlock()
	r.reports = append(r.reports, message)
}

func (r *rig) reported(part string) int {
	r.reportsMu.Lock()
	defer r.reportsMu.Unlock()
	return strings.Count(strings.Join(r.reports, "\n"), part)
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }

func (r *rig) create(name string) *os.File {
	f, err := os.Create(r.path(name))
	r.must(err)
	r.Cleanup(func() { f.Close() })
	return f
}

var stamps = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}(Z|[-+]\d\d:\d\d)`)
})

// read returns a file's text with each timestamp replaced by T.
func (r *rig) read(name string) string {
	data, _ := os.ReadFile(r.path(name))
	return stamps().ReplaceAllString(string(data), "T")
}

func (r *rig) want(name, text string) {
	r.Helper()
	if got := r.read(name); got != text {
		r.Fatalf("%s holds %.300q, want %.300q", name, got, text)
	}
}

func (r *rig) await(name, text string) {
	r.Helper()
	testenv.Await(r, fmt.Sprintf("%s to hold %.100q", name, text), func() bool { return r.read(name) == text })
}

func (r *rig) open(c *Channel) Ends {
	r.Helper()
	ends, err := c.Open(nil)
	r.must(err)
	return ends
}

// start opens a channel for a program that lives as long as the test.
func (r *rig) start(name string, log config.Log) (*Channel, Ends) {
	c := r.Channel(name, name, log)
	ends := r.open(c)
	r.Cleanup(ends.Close)
	return c, ends
}

// stillSource returns a source whose pipe can't grow, and that takes no turn of its own.
func (r *rig) stillSource(format config.Format) *source {
	var ends [2]int
	r.must(unix.Pipe2(ends[:], unix.O_CLOEXEC|unix.O_NONBLOCK))
	channel := &Channel{hub: r.Hub, log: config.Log{Format: format}}
	s := &source{fd: ends[0], writer: ends[1], channel: channel, smallSize: 1, closed: true}
	r.Cleanup(s.close)
	return s
}

// run is one whole run of a program that prints text.
func (r *rig) run(c *Channel, text string) {
	r.Helper()
	ends := r.open(c)
	r.print(ends.Stdout, text)
	ends.Close()
	awaitDrain(c)
}

// idle waits until nothing is being written.
func (r *rig) idle() {
	testenv.Await(r, "the workers to finish", func() bool { return r.busy.Load() == 0 })
}

func (r *rig) print(fd int, text string) { r.write(fd, []byte(text)) }

func (r *rig) write(fd int, data []byte) {
	for len(data) > 0 {
		n, err := unix.Write(fd, data)
		if err != nil {
			r.Error(err)
			return
		}
		data = data[n:]
	}
}

func awaitDrain(c *Channel) {
	done := make(chan struct{})
	c.Drain(func() { close(done) })
	<-done
}

func numbered(from, to int) string {
	var b strings.Builder
	for i := from; i < to; i++ {
		fmt.Fprintf(&b, "%d %s.\n", i, strings.Repeat("x", i%90))
	}
	return b.String()
}

// byProgram undoes the prefixes of text, which must all be whole.
func byProgram(t testing.TB, text string) map[string]string {
	t.Helper()
	lines := map[string][]string{}
	for line := range strings.Lines(text) {
		prefix, rest, ok := strings.Cut(line, " | ")
		if !ok {
			t.Fatalf("torn line %.100q", line)
		}
		name := prefix[strings.IndexByte(prefix, ' ')+1:]
		lines[name] = append(lines[name], rest)
	}
	texts := map[string]string{}
	for name := range lines {
		texts[name] = strings.Join(lines[name], "")
	}
	return texts
}

func wantTexts(t testing.TB, lines []Line, want ...string) {
	t.Helper()
	var got []string
	for _, l := range lines {
		got = append(got, l.Text)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got lines %q, want %q", got, want)
	}
}

func countEntries(dir string) int {
	entries, _ := os.ReadDir(dir)
	return len(entries)
}
