package output

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"testing"

	"tend/supervisor/config"
)

func TestRecentIsBoundedAndWhole(t *testing.T) {
	for _, linesARead := range []int{1, 7, 900, 10_000} {
		var h history
		for n := 0; n < 20_000; n += linesARead {
			h.add(segment{data: []byte(numbered(n, min(n+linesARead, 20_000)))})
		}
		lines := linesOf(h.last(1<<30, "a"))
		if len(lines) < 1000 || len(h.data) > recentBytes*3/2 {
			t.Errorf("%d lines a read: %d lines in %d bytes", linesARead, len(lines), len(h.data))
		}
		wantTexts(t, lines, strings.Split(strings.TrimSpace(numbered(20_000-len(lines), 20_000)), "\n")...)
	}
}

func TestExpectSeesOnlyItsRun(t *testing.T) {
	for _, log := range []config.Log{{}, {Format: config.Raw}, {Discard: true}} {
		r := newRig(t)
		c := r.Channel("a", "a", log)
		fired := 0
		expect := func() func() { return c.Expect(regexp.MustCompile("^ready$"), func() { fired++ }) }
		ends := r.open(c)
		r.print(ends.Stdout, "ready\nrea")
		ends.Close()
		c.Drain(nil)
		expect()
		r.run(c, "dy\n")
		r.run(c, "ready\n")
		expect()()
		r.run(c, "ready\n")
		if fired != 0 {
			t.Fatalf("%+v: fired for another run", log)
		}
		expect()
		r.run(c, "starting\nready\r\nready\n")
		if fired != 1 {
			t.Errorf("%+v: fired %d times", log, fired)
		}
	}
}

func TestFollowMergesThePast(t *testing.T) {
	r := newRig(t)
	a, b := r.Channel("a", "a", config.Log{}), r.Channel("b", "b", config.Log{Discard: true})
	r.run(a, "0\n1\n")
	r.run(b, "2\n")
	r.run(a, "3\n")
	f := r.Follow([]*Channel{b, a}, 2)
	r.run(b, "4\n")
	lines, err := f.Next(t.Context())
	r.must(err)
	wantTexts(t, lines, "1", "2", "3", "4")
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := f.Next(cancelled); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v once cancelled", err)
	}
	f.Close()
	if _, err := f.Next(t.Context()); !errors.Is(err, io.EOF) {
		t.Errorf("got %v once closed", err)
	}
}

func TestSlowFollowerIsToldWhatItMissed(t *testing.T) {
	r := newRig(t)
	c := r.Channel("a", "a", config.Log{Discard: true})
	f := r.Follow([]*Channel{c}, 0)
	const sent = 200_000
	r.run(c, numbered(0, sent))
	c.Remove()
	lines, err := f.Next(t.Context())
	r.must(err)
	notice, lines := lines[len(lines)-1], lines[:len(lines)-1]
	wantTexts(t, lines, strings.Split(strings.TrimSpace(numbered(0, len(lines))), "\n")...)
	if notice.Stream != Notice || !strings.HasPrefix(notice.Text, fmt.Sprintf("missed %d ", sent-len(lines))) {
		t.Errorf("after %d lines came %+v", len(lines), notice)
	}
	if _, err := f.Next(t.Context()); !errors.Is(err, io.EOF) {
		t.Errorf("got %v once the channel was gone", err)
	}
}
