package proctable_test

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"syscall"

	"tend/proctable"
)

// Stop a process by an identity that could have come from a file.
func ExampleID() {
	pid, stop := launch("echo; read line")
	defer stop()

	p, err := proctable.Get(pid)
	if err != nil {
		log.Panic(err)
	}
	id := p.ID
	fmt.Println(id.Alive())
	fmt.Println(id.Signal(syscall.SIGTERM), id.Wait(context.Background()))
	fmt.Println(id.Signal(syscall.SIGKILL))
	// Output:
	// true
	// <nil> <nil>
	// os: process already finished
}

func ExampleTree() {
	pid, stop := launch("(echo; read line); exit")
	defer stop()

	tree, err := proctable.Tree(pid)
	if err != nil {
		log.Panic(err)
	}
	for _, p := range tree {
		fmt.Println(p.Name, "is a child of the root:", p.Parent == pid)
	}
	// Output:
	// sh is a child of the root: false
	// sh is a child of the root: true
}

// Ask whether a command is running before starting it.
func ExampleTable_Copies() {
	pid, stop := launch("echo; read line")
	defer stop()

	table, err := proctable.Scan(nil)
	if err != nil {
		log.Panic(err)
	}
	copies := table.Copies(proctable.Command{
		Path:   "/bin/sh",
		Args:   []string{"/bin/sh", "-c", "echo; read line"},
		AnyDir: true,
		UID:    uint32(os.Getuid()),
	})
	fmt.Println(len(copies), copies[0].PID == pid)
	// Output: 1 true
}

func ExampleCommand_Key() {
	direct := proctable.Command{Path: "/opt/job.pl", Args: []string{"./job.pl"}, Dir: "/opt", AnyDir: true}
	viaPerl := proctable.Command{Path: "/usr/bin/perl", Args: []string{"perl", "-w", "/opt/job.pl"}, Dir: "/", AnyDir: true}
	fmt.Println(direct.Key() == viaPerl.Key())
	// Output: true
}

// launch starts a shell script and waits for its first line. Stop ends its input.
func launch(script string) (pid int, stop func()) {
	cmd := exec.Command("sh", "-c", script)
	in, _ := cmd.StdinPipe()
	out, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		log.Panic(err)
	}
	bufio.NewScanner(out).Scan()
	return cmd.Process.Pid, func() { in.Close(); _ = cmd.Wait() }
}
