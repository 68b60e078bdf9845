// Command bare only forks, reaps and copies output. It shows about the best
// that a supervisor written in Go can do.
//
//	bare [-logs DIR] [-stamp] PROGRAM NAME=ARG...
//
// It keeps one PROGRAM running for each ARG, until SIGTERM.
package main

import (
	"bytes"
	"flag"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const maxFileSize = 50 << 20

var (
	logs  = flag.String("logs", "", "write output to numbered files in `DIR`/NAME, instead of stdout")
	stamp = flag.Bool("stamp", false, "put the time before each line")
)

func main() {
	flag.Parse()
	signals := make(chan os.Signal, 1)
	children := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM)
	signal.Notify(children, syscall.SIGCHLD)

	running := map[int]string{}
	for _, program := range flag.Args()[1:] {
		running[spawn(program)] = program
	}
	for {
		select {
		case <-children:
			for pid := reap(syscall.WNOHANG); pid > 0; pid = reap(syscall.WNOHANG) {
				program := running[pid]
				delete(running, pid)
				running[spawn(program)] = program
			}
		case <-signals:
			signal.Stop(children)
			for pid := range running {
				check(syscall.Kill(pid, syscall.SIGTERM))
			}
			for range running {
				reap(0)
			}
			return
		}
	}
}

func reap(options int) int {
	pid, _ := syscall.Wait4(-1, nil, options, nil) // with no child, pid is -1
	return pid
}

func spawn(program string) int {
	name, arg, _ := strings.Cut(program, "=")
	r, w, err := os.Pipe()
	check(err)
	defer w.Close()
	pid, err := syscall.ForkExec(flag.Arg(0), []string{flag.Arg(0), arg}, &syscall.ProcAttr{Files: []uintptr{0, w.Fd(), w.Fd()}})
	check(err)
	go copyOutput(r, &sink{name: name})
	return pid
}

func copyOutput(pipe *os.File, to *sink) {
	defer pipe.Close()
	// It starts small, so that a silent program costs little.
	buffer := make([]byte, 512)
	for {
		n, err := pipe.Read(buffer)
		if err != nil {
			return
		}
		to.write(buffer[:n])
		if n == len(buffer) && n < 64<<10 {
			buffer = make([]byte, 64<<10)
		}
	}
}

// A sink takes one program's output.
type sink struct {
	name        string
	file        *os.File
	files, size int
	stamped     []byte
	midLine     bool
}

func (s *sink) write(text []byte) {
	if *stamp {
		text = s.withStamps(text)
	}
	if *logs == "" {
		s.file = os.Stdout
	} else if s.file == nil || s.size+len(text) > maxFileSize {
		s.rotate()
	}
	n, err := s.file.Write(text)
	check(err)
	s.size += n
}

func (s *sink) withStamps(text []byte) []byte {
	prefix := time.Now().Format("2006-01-02T15:04:05.000Z07:00 ")
	s.stamped = s.stamped[:0]
	for line := range bytes.Lines(text) {
		if !s.midLine {
			s.stamped = append(s.stamped, prefix...)
		}
		s.stamped = append(s.stamped, line...)
		s.midLine = line[len(line)-1] != '\n'
	}
	return s.stamped
}

func (s *sink) rotate() {
	if s.file != nil {
		check(s.file.Close())
	}
	file, err := os.Create(filepath.Join(*logs, s.name, strconv.Itoa(s.files)))
	check(err)
	s.file, s.files, s.size = file, s.files+1, 0
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
