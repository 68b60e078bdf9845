package config

import (
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// The real-time signals, as glibc and kill(1) number them.
const (
	sigRTMin = 34
	sigRTMax = 64
)

// ParseSignal reads a signal's name or number: TERM, sigterm, 15, RTMIN+3.
func ParseSignal(text string) (syscall.Signal, error) {
	name := strings.TrimPrefix(strings.ToUpper(strings.TrimSpace(text)), "SIG")
	if sig := unix.SignalNum("SIG" + name); sig != 0 {
		return sig, nil
	}
	if n, err := strconv.Atoi(name); err == nil && 0 < n && n <= sigRTMax {
		return syscall.Signal(n), nil
	}
	for sig := syscall.Signal(sigRTMin); sig <= sigRTMax; sig++ {
		if SignalName(sig) == "SIG"+name {
			return sig, nil
		}
	}
	return 0, &badValue{text, "a signal", "use a name such as TERM, INT or USR1, or a number"}
}

// SignalName returns a name such as "SIGTERM", which ParseSignal reads back.
func SignalName(sig syscall.Signal) string {
	switch name := unix.SignalName(sig); {
	case name != "":
		return name
	case sig == sigRTMin:
		return "SIGRTMIN"
	case sig == sigRTMax:
		return "SIGRTMAX"
	case sigRTMin < sig && sig < sigRTMax:
		return "SIGRTMIN+" + strconv.Itoa(int(sig-sigRTMin))
	}
	return "SIG" + strconv.Itoa(int(sig))
}

func parseForwarded(text string) (syscall.Signal, error) {
	switch sig, _ := ParseSignal(text); sig {
	case syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGWINCH, syscall.SIGHUP:
		return sig, nil
	default:
		return 0, &badValue{text, "a signal that tend forwards", "use USR1, USR2, WINCH or HUP"}
	}
}
