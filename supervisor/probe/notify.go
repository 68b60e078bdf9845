package probe

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"unicode"

	"golang.org/x/sys/unix"
)

const (
	maxNotification = 4096 // as in systemd
	maxDescriptors  = 253  // the kernel's limit for one message
)

// Notification is what tend understands of an sd_notify message.
type Notification struct {
	Ready  bool
	Status string // free of control characters; empty if the message had none
}

// NotifySocket receives sd_notify messages from all programs.
type NotifySocket struct {
	conn *net.UnixConn
	addr string
}

// ListenNotify listens on the abstract socket called name, and calls got for
// each message that holds READY=1 or a STATUS. Any process can send one, so got
// must check whose pid it is. A sender that waits on a barrier, as
// systemd-notify does, lives until got has returned.
func ListenNotify(name string, got func(pid int, m Notification)) (*NotifySocket, error) {
	addr := "@" + strings.TrimPrefix(name, "@")
	listener := net.ListenConfig{Control: passCredentials}
	conn, err := listener.ListenPacket(context.Background(), "unixgram", addr)
	if err != nil {
		return nil, fmt.Errorf("cannot open the sd_notify socket: %w", err)
	}
	s := &NotifySocket{conn.(*net.UnixConn), addr}
	go s.receive(got)
	return s, nil
}

// passCredentials runs before the bind, so no message arrives without a pid.
func passCredentials(_, _ string, raw syscall.RawConn) error {
	var failure error
	err := raw.Control(func(fd uintptr) {
		failure = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_PASSCRED, 1)
	})
	return errors.Join(err, failure)
}

// Addr returns the value for a program's NOTIFY_SOCKET.
func (s *NotifySocket) Addr() string { return s.addr }

// Close frees the socket's name.
func (s *NotifySocket) Close() { _ = s.conn.Close() }

func (s *NotifySocket) receive(got func(int, Notification)) {
	text := make([]byte, maxNotification)
	control := make([]byte, unix.CmsgSpace(unix.SizeofUcred)+unix.CmsgSpace(4*maxDescriptors))
	for {
		n, controlLen, _, _, err := s.conn.ReadMsgUnix(text, control)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			continue
		}
		pid, fds := parseControl(control[:controlLen])
		// A sender outside tend's PID namespace shows as pid 0.
		if m := parseNotification(string(text[:n])); pid > 0 && m != (Notification{}) {
			got(pid, m)
		}
		for _, fd := range fds {
			_ = unix.Close(fd)
		}
	}
}

func parseControl(control []byte) (pid int, fds []int) {
	messages, _ := unix.ParseSocketControlMessage(control) // the kernel wrote it
	for _, m := range messages {
		if sender, err := unix.ParseUnixCredentials(&m); err == nil {
			pid = int(sender.Pid)
		} else if passed, err := unix.ParseUnixRights(&m); err == nil {
			fds = append(fds, passed...)
		}
	}
	return pid, fds
}

func parseNotification(text string) (m Notification) {
	for line := range strings.SplitSeq(text, "\n") {
		if line == "READY=1" {
			m.Ready = true
		} else if status, ok := strings.CutPrefix(line, "STATUS="); ok {
			m.Status = strings.Join(strings.FieldsFunc(status, unicode.IsControl), " ")
		}
	}
	return m
}

// NotifyManager sends state, such as "READY=1", to whatever runs tend, if that
// set NOTIFY_SOCKET. It never blocks, and a manager that is deaf is no error.
func NotifyManager(state string) {
	addr := os.Getenv("NOTIFY_SOCKET")
	if addr == "" {
		return
	}
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	_ = unix.Sendto(fd, []byte(state), 0, &unix.SockaddrUnix{Name: addr})
}
