package main

import (
	"bytes"
	_ "embed"
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

//go:embed payload/payload.c
var payloadSource []byte

// buildPayload compiles the payload to file, to report to the FIFO.
func buildPayload(file, fifo string) error {
	gcc := exec.Command("gcc", "-O2", "-static", "-nostdlib", "-ffreestanding", "-fno-stack-protector", "-s",
		"-DREPORTS="+strconv.Quote(fifo), "-o", file, "-x", "c", "-")
	gcc.Stdin = bytes.NewReader(payloadSource)
	if out, err := gcc.CombinedOutput(); err != nil {
		return fmt.Errorf("compiling the payload: %w\n%s", err, out)
	}
	return nil
}

// A mode is what a payload does after reporting its start. Unless it says
// otherwise here, it then sleeps until its cue, and crashes.
type mode byte

const (
	sleeps   mode = 's'
	exits    mode = 'x' // crashes without a cue
	writes   mode = 'w' // on a first cue, prints lines: their width, their number, and how many to a write
	notifies mode = 'n' // sends READY=1
	greets   mode = 'l' // prints "ready"
	serves   mode = 't' // accepts connections on a port of 127.0.0.1, for ever
)

const (
	cue      = unix.SIGUSR1
	lastLine = "the-end" // a writer prints it after its lines
)

// A program is one payload in a contender's configuration.
type program struct {
	name string
	arg  string // no two programs have the same
	keys string // further lines of TOML, in cases that only tend runs
}

func newProgram(m mode, id int, numbers ...int) program {
	p := program{name: "p" + strconv.Itoa(id), arg: fmt.Sprintf("%c,%d", m, id)}
	for _, n := range numbers {
		p.arg += "," + strconv.Itoa(n)
	}
	return p
}

func sleepers(n int) []program {
	programs := make([]program, n)
	for id := range programs {
		programs[id] = newProgram(sleeps, id)
	}
	return programs
}

type event int64

const (
	started event = iota
	crashing
	written
	checked
)

func (e event) String() string { return [...]string{"start", "crash", "last write", "check"}[e] }

// A report is the record that a payload writes to the FIFO.
type report struct {
	Event   event
	ID, PID int64
	Time    unix.Timespec
}

func (r report) at() time.Duration { return time.Duration(r.Time.Nano()) }

func (r report) cue() error { return unix.Kill(int(r.PID), cue) }

// now reads the clock that reports are timed by.
func now() time.Duration {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &t) // every Linux has this clock
	return time.Duration(t.Nano())
}

// An inbox reads the payloads' reports.
type inbox struct {
	fifo   *os.File
	buffer []byte
	unread []report
}

func openInbox(path string) (*inbox, error) {
	if err := unix.Mkfifo(path, 0o600); err != nil {
		return nil, fmt.Errorf("making %s: %w", path, err)
	}
	fifo, err := os.OpenFile(path, os.O_RDWR, 0) // being a writer too, it never meets an end of file
	if err != nil {
		return nil, err
	}
	// Room for 26,000 reports, so that no payload waits while a case is not reading.
	const size = 1 << 20
	if raw, err := fifo.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, size) })
	}
	return &inbox{fifo: fifo, buffer: make([]byte, size)}, nil
}

func (in *inbox) next() (report, error) {
	if len(in.unread) == 0 {
		// Reports carry their own time, so they can gather: waking for each would take CPU from the contender.
		time.Sleep(2 * time.Millisecond)
		n, err := in.fifo.Read(in.buffer)
		if err != nil {
			return report{}, err
		}
		in.unread = make([]report, n/binary.Size(report{}))
		if _, err := binary.Decode(in.buffer[:n], binary.NativeEndian, in.unread); err != nil {
			return report{}, err
		}
	}
	r := in.unread[0]
	in.unread = in.unread[1:]
	return r, nil
}

// await returns the next report of e from each of the n payloads whose ids
// begin at first, in order of id. It passes over all other reports.
func (in *inbox) await(e event, first, n int) ([]report, error) {
	reports := make([]report, n)
	for got := 0; got < n; {
		r, err := in.next()
		if err != nil {
			return nil, fmt.Errorf("%d of %d programs reported their %v", got, n, e)
		}
		if i := int(r.ID) - first; r.Event == e && i >= 0 && i < n && reports[i].PID == 0 {
			reports[i] = r
			got++
		}
	}
	return reports, nil
}

// latest returns the time of the last of the reports.
func latest(reports []report) (t time.Duration) {
	for _, r := range reports {
		t = max(t, r.at())
	}
	return t
}
