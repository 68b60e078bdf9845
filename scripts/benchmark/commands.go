package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/creack/pty"
)

const trueCommand = "/bin/true"

// tinyInit records an init's time around a command that does nothing, and its memory beside one that sleeps.
func tinyInit(t *trial) error {
	if err := t.timeCommand(0, t.asInit(trueCommand)...); err != nil {
		return err
	}
	j, err := t.start("console", t.asInit(t.payload, newProgram(sleeps, 0).arg)...)
	if err != nil {
		return err
	}
	if _, err := t.await(started, 0, 1); err != nil {
		return err
	}
	time.Sleep(settling)
	crew := t.crewOf(j.pid)
	t.record(crew.private(), crew.pss())
	return nil
}

func solo(t *trial) error {
	if err := t.crowd(t.size); err != nil {
		return err
	}
	return t.timeCommand(0, t.guarded(trueCommand)...)
}

func importConfig(t *trial) error {
	if err := t.supervisordSetup(fleet{programs: sleepers(t.size)}).write(t.path()); err != nil {
		return err
	}
	return t.timeCommand(t.size, t.tend, "import", "supervisord.conf")
}

func scrape(t *trial) error {
	address := fmt.Sprint("127.0.0.1:", firstPort)
	if _, err := t.bringUp(fleet{programs: sleepers(t.size), keys: fmt.Sprintf("metrics = %q", address)}); err != nil {
		return err
	}
	client := http.Client{Transport: &http.Transport{}} // with no proxy
	defer client.CloseIdleConnections()
	return t.sample(31, func(int) (time.Duration, error) {
		begin := now()
		response, err := client.Get("http://" + address + "/metrics")
		if err != nil {
			return 0, err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if lines := bytes.Count(body, []byte("\n")); err == nil && lines < t.size {
			err = fmt.Errorf("/metrics answered %s, with only %d lines", response.Status, lines)
		}
		return now() - begin, err
	})
}

// top records the time until "tend top" shows a program, on a terminal that
// answers no query, and then the CPU that it and the supervisor use together.
func top(s *supervisor) error {
	cmd := s.command(s.tend, "top")
	begin := now()
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 50, Cols: 160})
	if err != nil {
		return err
	}
	defer terminal.Close()
	defer func() { _ = cmd.Process.Release() }() // sweep reaps it
	var screen []byte
	for buffer := make([]byte, 4096); !bytes.Contains(screen, []byte(s.programs[0].name)); {
		n, err := terminal.Read(buffer)
		if err != nil {
			return fmt.Errorf("tend top showed no program, only %.200q", screen)
		}
		screen = append(screen, buffer[:n]...)
	}
	s.record(milliseconds(now() - begin))
	go func() { _, _ = io.Copy(io.Discard, terminal) }()
	percent, _ := append(s.crew(), cmd.Process.Pid).watch()
	s.record(percent)
	return nil
}
