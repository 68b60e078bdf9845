package output

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"tend/supervisor/config"
	"tend/supervisor/testenv"
)

func TestFormats(t *testing.T) {
	const input = "a\t\"b\" <\xff>\n\nlast"
	const record = `{"time":"T","program":"web","stream":"stdout","text":`
	for _, tc := range []struct {
		name   string
		format config.Format
		color  bool
		want   string
	}{
		{"text", config.Text, false, "web | a\t\"b\" <\xff>\nweb | \nweb | last\nweb | next\n"},
		{"raw", config.Raw, true, input + "next\n"},
		{"json", config.JSON, true, record + `"a\t\"b\" <` + "\ufffd" + `>"}` + "\n" + record + `""}` + "\n" + record + `"last"}` + "\n" + record + `"next"}` + "\n"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			r := newRig(t, func(o *Options) { o.Color = tc.color })
			c := r.Channel("web", "web", config.Log{Format: tc.format})
			r.run(c, input)
			r.run(c, "next\n")
			r.Close()
			r.want("stdout", tc.want)
			wantTexts(t, c.Recent(3), "", "last", "next")
		})
	}
}

func TestStreamsStayApartInColour(t *testing.T) {
	r := newRig(t, anonymous, func(o *Options) { o.Color = true })
	_, ends := r.start("web", config.Log{})
	r.print(ends.Stdout, "out\n")
	r.print(ends.Stderr, "err\n")
	r.Close()
	for _, stream := range []string{"out", "err"} {
		if got := r.read("std" + stream); !regexp.MustCompile("^\x1b\\[3.mweb \\|\x1b\\[0m " + stream + "\n$").MatchString(got) {
			t.Errorf("std%s holds %q", stream, got)
		}
	}
}

func TestUnfinishedLine(t *testing.T) {
	r := newRig(t)
	_, a := r.start("a", config.Log{})
	_, b := r.start("b", config.Log{})
	r.print(a.Stdout, "name? ")
	r.await("stdout", "a | name? ")
	r.print(a.Stdout, "Ann\nage? ")
	r.await("stdout", "a | name? Ann\na | age? ")
	r.print(b.Stdout, "hello\n")
	r.await("stdout", "a | name? Ann\na | age? \nb | hello\n")
	r.print(a.Stdout, "\nbye\n")
	r.await("stdout", "a | name? Ann\na | age? \nb | hello\na | bye\n")
}

func TestUnfinishedJSONKeepsCharactersWhole(t *testing.T) {
	r := newRig(t)
	_, ends := r.start("a", config.Log{Format: config.JSON})
	text := strings.Repeat("€", maxLine)
	r.print(ends.Stdout, text+"\n")
	r.Close()
	var got strings.Builder
	for line := range strings.Lines(r.read("stdout")) {
		var record struct {
			Text    string
			Partial bool
		}
		r.must(json.Unmarshal([]byte(line), &record))
		got.WriteString(record.Text)
		if !record.Partial {
			got.WriteString("\n")
		}
	}
	if got.String() != text+"\n" {
		t.Errorf("the pieces make %d bytes, want %d", got.Len(), len(text)+1)
	}
}

func TestAPipeThatFillsAfterItWasCountedCutsNoLine(t *testing.T) {
	r := newRig(t)
	s := r.stillSource(config.Text)
	line := make([]byte, s.capacity())
	r.write(s.writer, line)
	if !s.awaitLineEnd(line[:2], time.Now()) {
		t.Error("the two bytes that it held before are delivered alone")
	}
	if s.awaitLineEnd(line, time.Now()) {
		t.Error("a line that fills it is kept waiting")
	}
}

func TestNoPauseCutsACharacter(t *testing.T) {
	for _, c := range []struct {
		format        config.Format
		written, want string
	}{
		{config.JSON, "\xe2", ""},
		{config.JSON, "\xf0\x9f\x8c", ""},
		{config.Text, "\xe2\x82", ""},
		{config.JSON, "5 \xe2\x82", "5 "},
		{config.JSON, "€", "€"},
		{config.JSON, "\xff", "\xff"}, // no character begins so
		{config.Raw, "\xe2\x82", "\xe2\x82"},
	} {
		r := newRig(t)
		s := r.stillSource(c.format)
		r.print(s.writer, c.written)
		s.waiting = time.Now().Add(-time.Hour)
		if got, _ := s.next(new(buffers), len(c.written), bulk, time.Now()); string(got) != c.want {
			t.Errorf("%v: an hour after %q, %q is delivered, want %q", c.format, c.written, got, c.want)
		}
	}
}

func TestTheEndOfARunBringsOutHalfACharacter(t *testing.T) {
	r := newRig(t)
	r.run(r.Channel("a", "a", config.Log{}), "\xe2\x82")
	r.await("stdout", "a | \xe2\x82\n")
}

func TestNothingIsTornOnASharedPipe(t *testing.T) {
	reader, console := pipeConsole(t)
	r := newRig(t, console)
	var got bytes.Buffer
	var reading, writing sync.WaitGroup
	reading.Go(func() { _, _ = io.Copy(&got, reader) })
	text := numbered(0, 3000) + strings.Repeat(strings.Repeat("y", 100_000)+"\n", 5)
	for i := range 4 {
		_, ends := r.start(fmt.Sprint("p", i), config.Log{})
		writing.Go(func() {
			for rest := text; rest != ""; rest = rest[min(len(rest), 777):] {
				r.print(ends.Stdout, rest[:min(len(rest), 777)])
			}
		})
	}
	for line := range strings.Lines(text) {
		fmt.Fprint(r.Messages(), "tend | ", line)
	}
	writing.Wait()
	r.Close()
	r.stdout.console.file.Close()
	reading.Wait()
	programs := byProgram(t, got.String())
	for _, name := range []string{"p0", "p1", "p2", "p3", "tend"} {
		if programs[name] != text {
			t.Errorf("%s: got %d bytes, want %d", name, len(programs[name]), len(text))
		}
	}
}

func TestAFrozenTendDoesNotTakeItsReaderForStuck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var h Hub
		looks := 0
		thawsAndFinishes := func() bool {
			if looks++; looks == 1 {
				time.Sleep(time.Minute)
			}
			return looks == 3
		}
		if !h.settle(thawsAndFinishes) {
			t.Error("gave up on the first look after a freeze")
		}
		if h.settle(func() bool { return false }) {
			t.Error("settled with a reader that is stuck")
		}
	})
}

func TestHugeLineInBoundedMemory(t *testing.T) {
	r := newRig(t)
	c, ends := r.start("a", config.Log{})
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	piece := bytes.Repeat([]byte{'x'}, 1<<20)
	for range 100 {
		r.write(ends.Stdout, piece)
	}
	awaitDrain(c)
	r.idle()
	runtime.GC()
	runtime.ReadMemStats(&after)
	st, err := os.Stat(r.path("stdout"))
	r.must(err)
	if grew := int64(after.HeapAlloc - before.HeapAlloc); st.Size() != 100<<20+int64(len("a | \n")) || grew > 20<<20 {
		t.Errorf("wrote %d bytes, and the heap grew by %d", st.Size(), grew)
	}
}

// jam fills the console, and returns how many bytes that took.
func (r *rig) jam() int {
	console := pipe{fd: r.stdout.console.fd}
	n := console.capacity()
	r.print(console.fd, strings.Repeat("\n", n))
	return n
}

func TestStuckConsoleHoldsUpNothingElse(t *testing.T) {
	reader, console := pipeConsole(t)
	r := newRig(t, console)
	jammed := r.jam()
	c := r.Channel("a", "a", config.Log{})
	r.run(c, "first")
	descriptors := countEntries("/proc/self/fd")
	for range 200 {
		ends := r.open(c)
		r.print(ends.Stdout, "again")
		ends.Close()
		c.Drain(nil)
	}
	r.run(c, "last words")
	wantTexts(t, c.Recent(2), "again", "last words")
	if n := countEntries("/proc/self/fd"); n > descriptors {
		t.Errorf("descriptors went from %d to %d", descriptors, n)
	}

	ready := make(chan struct{})
	c.Expect(regexp.MustCompile("^ready$"), func() { close(ready) })
	ends := r.open(c)
	defer ends.Close()
	r.print(ends.Stdout, "ready\n")
	<-ready
	r.run(r.Channel("b", "b", config.Log{File: r.path("b.log")}), "free\n")
	r.await("b.log", "T b | free\n")

	want := strings.Repeat("\n", jammed) + "a | first\n" + strings.Repeat("a | again\n", 200) + "a | last words\na | ready\n"
	got := make([]byte, len(want))
	if _, err := io.ReadFull(reader, got); err != nil || string(got) != want {
		t.Errorf("the console got %q, %v", got[jammed:], err)
	}
	wantTexts(t, c.Recent(3), "again", "last words", "ready")
}

func TestCloseCountsWhatIsStuck(t *testing.T) {
	_, console := pipeConsole(t)
	r := newRig(t, func(o *Options) {
		stderr := o.Stderr
		console(o)
		o.Stderr, o.Report = stderr, nil
	})
	r.jam()
	r.run(r.Channel("a", "a", config.Log{}), "ten bytes\n")
	if dropped := r.Close(); dropped != 10 {
		t.Errorf("dropped %d, want 10", dropped)
	}
	r.want("stderr", "tend: dropped 10 bytes of output that could not be written\n")
}

func TestMessagesAreDroppedAndCounted(t *testing.T) {
	reader, console := pipeConsole(t)
	r := newRig(t, console, func(o *Options) { o.Report = nil })
	r.jam()
	const sent = 5000
	for range sent {
		fmt.Fprintln(r.Messages(), strings.Repeat("m", 1000))
	}
	accounted := 0
	for lines := bufio.NewScanner(reader); accounted < sent && lines.Scan(); {
		var lost int
		if _, err := fmt.Sscanf(lines.Text(), "tend: dropped %d", &lost); err == nil {
			accounted += lost
		} else if len(lines.Text()) == 1000 {
			accounted++
		}
	}
	if accounted != sent {
		t.Errorf("%d messages arrived or were counted, want %d", accounted, sent)
	}
}

func TestBrokenConsoleStopsNothing(t *testing.T) {
	reader, console := pipeConsole(t)
	r := newRig(t, console)
	reader.Close()
	c := r.Channel("a", "a", config.Log{})
	text := numbered(0, 50_000) + "end\n"
	r.run(c, text)
	wantTexts(t, c.Recent(1), "end")
	if dropped := r.Close(); dropped != int64(len(text)) || r.reported("broken pipe") != 1 {
		t.Errorf("dropped %d of %d, and reported %q", dropped, len(text), r.reports)
	}
}

func TestIdleChannelsCostNoGoroutines(t *testing.T) {
	r := newRig(t, anonymous)
	goroutines, descriptors := runtime.NumGoroutine(), countEntries("/proc/self/fd")
	var channels []*Channel
	for i := range 100 {
		c := r.Channel(fmt.Sprint(i), "a", config.Log{File: r.path(fmt.Sprint(i, ".log"))})
		r.run(c, "hello\n")
		channels = append(channels, c)
	}
	testenv.Await(t, "the goroutines to end", func() bool { return runtime.NumGoroutine() <= goroutines })
	if n := countEntries("/proc/self/fd") - descriptors; n > 200 {
		t.Errorf("100 programs hold %d descriptors", n)
	}
	for _, c := range channels {
		c.Remove()
	}
	testenv.Await(t, "the descriptors to close", func() bool { return countEntries("/proc/self/fd") <= descriptors })
}
