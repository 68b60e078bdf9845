package main

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	megabyte  = 1 << 20
	batchSize = 64 << 10 // what a writer passes to one write, unless a line is longer
)

// A flood is output that the trial's programs share between them, and print as fast as they can.
type flood struct {
	format    format
	width     int // of a line, with its newline
	megabytes int
	unbatched bool // one write a line
}

func (f flood) linesEach(programs int) int { return f.megabytes * megabyte / f.width / programs }

func (f flood) fleet(size int) fleet {
	batch := max(1, batchSize/f.width)
	if f.unbatched {
		batch = 1
	}
	programs := make([]program, size)
	for id := range programs {
		programs[id] = newProgram(writes, id, f.width, f.linesEach(size), batch)
	}
	return fleet{programs: programs, format: f.format}
}

// measure records the MB a second that the programs printed.
func (f flood) measure(t *trial) error {
	s, err := t.bringUp(f.fleet(t.size))
	if err != nil {
		return err
	}
	return f.pour(s)
}

// followed measures with "tend logs -f" attached, and records the share of the text that it printed.
func (f flood) followed(t *trial) error {
	s, err := t.bringUp(f.fleet(t.size))
	if err != nil {
		return err
	}
	follower, err := t.start("followed", t.tend, "logs", "-f")
	if err != nil {
		return err
	}
	time.Sleep(settling)
	if err := f.pour(s); err != nil {
		return err
	}
	if _, err := follower.wait(); err != nil {
		return err
	}
	var got tally
	if err := got.addFile(follower.stdout); err != nil {
		return err
	}
	t.record(100 * float64(got.letters) / float64(f.tally(t.size).letters))
	return nil
}

// warmMemory writes a file and removes it. A virtual machine may hand idle
// memory back to its host, and whoever is first to fill the page cache again
// then runs at a third of the speed.
func warmMemory(path string, megabytes int) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	block := make([]byte, megabyte)
	for i := 0; i < megabytes && err == nil; i++ {
		_, err = file.Write(block)
	}
	return errors.Join(err, file.Close(), os.Remove(path))
}

// pour times the flood from the cue until its last byte is in a file, then stops the supervisor and counts.
func (f flood) pour(s *supervisor) error {
	if err := warmMemory(s.path("warm"), f.megabytes*3/2); err != nil {
		return err
	}
	begin := now()
	for _, r := range s.starts {
		if err := r.cue(); err != nil {
			return err
		}
	}
	if _, err := s.await(written, 0, s.size); err != nil {
		return err
	}
	// Only what the pipes hold is still on its way, so this polling is brief.
	for _, p := range s.programs {
		for !slices.ContainsFunc(s.logFiles(p), hasLastLine) {
			if s.ctx.Err() != nil {
				return fmt.Errorf("the last line of %s is in no file", p.name)
			}
			time.Sleep(time.Millisecond)
		}
	}
	took := now() - begin
	stopping, err := s.shutDown()
	if err != nil {
		return err
	}
	if f.format == compressed {
		took += stopping // tend finishes compressing before it exits
	}
	if err := f.verify(s); err != nil {
		return err
	}
	s.record(float64(f.megabytes) / took.Seconds())
	return nil
}

func (s *supervisor) logFiles(p program) []string {
	if s.format == console {
		return []string{s.stdout}
	}
	entries, _ := os.ReadDir(s.path("logs", p.name)) // launch made it
	var files []string
	for _, entry := range entries {
		if entry.Name() != "config" { // svlogd's
			files = append(files, s.path("logs", p.name, entry.Name()))
		}
	}
	return files
}

func hasLastLine(file string) bool { return bytes.Contains(tail(file, 64), []byte(lastLine)) }

func (f flood) verify(s *supervisor) error {
	var files []string
	for _, p := range s.programs {
		files = append(files, s.logFiles(p)...)
	}
	var got tally
	for _, file := range slices.Compact(files) { // programs share the console
		if err := got.addFile(file); err != nil {
			return err
		}
	}
	if want := f.tally(s.size); got != want {
		return fmt.Errorf("the logs hold %d lines with %d letters, but the programs printed %d with %d",
			got.lines, got.letters, want.lines, want.letters)
	}
	return nil
}

// A tally counts the lines written to it, and the letters that payloads fill them with.
type tally struct{ lines, letters int }

func (f flood) tally(programs int) tally {
	lines := programs * f.linesEach(programs)
	return tally{lines: lines + programs, letters: lines * (f.width - 1)} // each adds its lastLine
}

func (t *tally) Write(text []byte) (int, error) {
	letters := 0
	for _, c := range text {
		if 'A' <= c && c <= 'P' {
			letters++
		}
	}
	t.letters += letters
	t.lines += bytes.Count(text, []byte("\n"))
	return len(text), nil
}

func (t *tally) addFile(name string) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	var text io.Reader = file
	if strings.HasSuffix(name, ".gz") {
		text, err = gzip.NewReader(file)
	}
	if err == nil {
		_, err = io.Copy(t, text)
	}
	if err != nil {
		return fmt.Errorf("reading %s: %w", filepath.Base(name), err)
	}
	return nil
}
