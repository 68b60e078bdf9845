package main

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

// describe names the hardware and the versions that the figures belong to.
func (l *lab) describe() string {
	var system unix.Sysinfo_t
	_ = unix.Sysinfo(&system) // it fails only for a bad pointer
	peers := outputOf("dpkg-query", "-Wf", "${Package} ${source:Upstream-Version}, ",
		"supervisor", "runit", "s6", "tini", "util-linux", "libproc-processtable-perl")
	return fmt.Sprintf("%d cores of %s, %d GB, Linux %s, files on %s, load %.1f at the start. %s %s, %s.",
		runtime.NumCPU(), cpuModel(), (uint64(system.Totalram)*uint64(system.Unit)+1<<29)>>30, //nolint:unconvert // 32 bits on some machines
		outputOf("uname", "-r"), outputOf("findmnt", "-fno", "FSTYPE", "-T", l.root), float64(system.Loads[0])/(1<<16),
		peers, outputOf(l.tend, "--version"), runtime.Version())
}

// outputOf returns what a command prints, even if it fails: a missing peer is no reason to stop.
func outputOf(name string, args ...string) string {
	out, _ := exec.Command(name, args...).Output()
	return strings.TrimSpace(string(out))
}

func cpuModel() string {
	text, _ := os.ReadFile("/proc/cpuinfo")
	for line := range strings.Lines(string(text)) {
		if key, model, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == "model name" {
			return strings.TrimSpace(model)
		}
	}
	return runtime.GOARCH
}
