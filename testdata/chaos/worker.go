// Worker is the self-checking program of the chaos test. It holds a lock that
// only a twin could find taken, prints numbered lines, and tells the test's
// socket of its birth, its signals and its end.
//
//	worker NAME polite|parent|stubborn|job
package main

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

func main() {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGTERM)
	slot, kind := os.Args[1]+":"+os.Getenv("TEND_REPLICA"), os.Args[2]

	lock, err := syscall.Open("locks/"+slot, syscall.O_CREAT|syscall.O_RDWR|syscall.O_CLOEXEC, 0o600)
	must(err)
	twin := syscall.Flock(lock, syscall.LOCK_EX|syscall.LOCK_NB) != nil
	born := time.Now().UnixNano()
	socket, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	must(err)
	must(syscall.Connect(socket, &syscall.SockaddrUnix{Name: "witness.sock"}))
	witness := os.NewFile(uintptr(socket), "witness")
	fmt.Fprintln(witness, "born", born, slot, "v"+os.Getenv("VERSION"), twin)
	if kind == "parent" {
		leaveDaemon()
	}

	var end <-chan time.Time
	if kind == "job" {
		end = time.After(30 * time.Millisecond)
	}
	lines, tick := 0, time.Tick(20*time.Millisecond)
	say := func() {
		lines++
		fmt.Printf("<%d %d>\n", born, lines)
	}
	for {
		say()
		select {
		case <-tick:
		case <-signals:
			fmt.Fprintln(witness, "signalled")
			if kind != "stubborn" && end == nil {
				end = time.After(time.Duration(born/1000%20) * time.Millisecond) // work in flight
			}
		case <-end:
			say()
			fmt.Fprintln(witness, "done", time.Now().UnixNano(), lines)
			return
		}
	}
}

// leaveDaemon forks twice into a new session. The daemon's argument ends in this pid.
func leaveDaemon() {
	pid, err := syscall.ForkExec("/bin/sh", []string{"sh", "-c", fmt.Sprintf("/bin/sleep 86400.%d &", os.Getpid())},
		&syscall.ProcAttr{Sys: &syscall.SysProcAttr{Setsid: true}})
	must(err)
	for {
		if _, err := syscall.Wait4(pid, nil, 0, nil); err != syscall.EINTR {
			return
		}
	}
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
