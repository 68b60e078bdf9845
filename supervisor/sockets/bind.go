package sockets

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"tend/supervisor/config"
)

// bind returns a blocking socket, as systemd would pass.
func bind(a config.Address) (fd int, err error) {
	conn, err := listen(a)
	if err != nil {
		return -1, err
	}
	defer conn.Close()
	raw, err := conn.SyscallConn()
	if err != nil {
		return -1, err
	}
	_ = raw.Control(func(own uintptr) { fd, err = unix.FcntlInt(own, unix.F_DUPFD_CLOEXEC, 0) })
	if err != nil {
		return -1, err
	}
	return fd, unix.SetNonblock(fd, false)
}

type conn interface {
	syscall.Conn
	Close() error
}

func listen(a config.Address) (conn, error) {
	var options net.ListenConfig
	options.SetMultipathTCP(false) // not every server expects it
	switch a.Network {
	case "unix":
		return listenUnix(a.Addr)
	case "udp":
		c, err := options.ListenPacket(context.Background(), a.Network, a.Addr)
		udp, _ := c.(conn)
		return udp, err
	}
	l, err := options.Listen(context.Background(), a.Network, a.Addr)
	tcp, _ := l.(conn)
	return tcp, err
}

// listenUnix replaces a socket that nobody answers on. As with a port, anyone
// who can reach it may connect: its folder's mode is what restricts that.
func listenUnix(path string) (conn, error) {
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() == fs.ModeSocket {
		if c, err := net.Dial("unix", path); err == nil {
			c.Close()
		} else if errors.Is(err, syscall.ECONNREFUSED) {
			_ = os.Remove(path)
		}
	}
	l, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	if err != nil {
		return nil, err
	}
	l.SetUnlinkOnClose(false)
	// By descriptor, so that a link swapped in meanwhile is not followed.
	if file, err := os.OpenFile(path, unix.O_PATH|unix.O_NOFOLLOW, 0); err == nil {
		defer file.Close()
		if info, err := file.Stat(); err == nil && info.Mode().Type() == fs.ModeSocket {
			_ = os.Chmod(fmt.Sprint("/proc/self/fd/", file.Fd()), 0o666)
		}
	}
	return l, nil
}
