package instance

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"tend/proctable"
	"tend/supervisor/control"
)

// ErrNotRunning says that no one supervisor could be found.
var ErrNotRunning = errors.New("no tend is running")

// ErrSeveral says that it takes a config to choose between supervisors.
var ErrSeveral = errors.New("several tends are running")

// Find returns a client of the tend that runs config or, if that is empty, of
// the caller's only one.
func Find(config string) (control.Client, error) {
	if config != "" {
		var sockets []string
		for _, base := range bases() {
			sockets = append(sockets, filepath.Join(base, shortHash(config), socketName))
		}
		for _, socket := range append(sockets, abstractName(config)) {
			if conn, err := dial(socket); err == nil {
				return client(socket, conn), nil
			}
		}
		if twin, ok := sameFile(config, ""); ok {
			return twin.client, nil
		}
	}

	running := own()
	var list strings.Builder
	for _, r := range running {
		fmt.Fprintf(&list, "\n  -c %s (pid %d)", r.Config, r.PID)
	}
	switch {
	case config != "":
		return anothers(config, list.String())
	case len(running) == 0:
		return control.Client{}, ErrNotRunning
	case len(running) > 1:
		return control.Client{}, fmt.Errorf("%w; choose one:%s", ErrSeveral, &list)
	}
	return running[0].client, nil
}

// anothers looks among other users' tends: root may use one, and anyone else
// had better be told why not.
func anothers(config, own string) (control.Client, error) {
	for _, name := range listening(world()) {
		if strings.Contains(name, "/"+shortHash(config)) {
			return control.Client{Dial: func() (*net.UnixConn, error) { return dialAnyone(name) }}, nil
		}
	}
	if own != "" {
		own = "; these are:" + own
	}
	return control.Client{}, fmt.Errorf("%w %s%s", ErrNotRunning, config, own)
}

// client uses up first, which may be nil, before it dials again.
func client(socket string, first *net.UnixConn) control.Client {
	var spare atomic.Pointer[net.UnixConn]
	spare.Store(first)
	return control.Client{Dial: func() (*net.UnixConn, error) {
		if conn := spare.Swap(nil); conn != nil {
			return conn, nil
		}
		return dial(socket)
	}}
}

func dialAnyone(socket string) (conn *net.UnixConn, err error) {
	err = short(socket, func(name string) error {
		conn, err = net.DialUnix("unix", nil, &net.UnixAddr{Name: name})
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNotRunning, err)
	}
	return conn, nil
}

// dial refuses another user who listens where a tend of ours would: anyone can
// take an abstract name, or a folder in /tmp. A state folder that the caller has
// named is taken at its word.
func dial(socket string) (*net.UnixConn, error) {
	conn, err := dialAnyone(socket)
	if err != nil || !strings.HasPrefix(socket, "@") && os.Getenv(stateDirVariable) != "" {
		return conn, err
	}
	if peer, err := control.Peer(conn); err != nil || int(peer.Uid) != os.Geteuid() {
		conn.Close()
		return nil, ErrNotRunning
	}
	return conn, nil
}

type supervisor struct {
	control.Info
	client control.Client
}

// own lists the caller's supervisors. With TEND_STATE_DIR, those that keep
// their state there come alone.
func own() []supervisor {
	var sockets []string
	for _, base := range bases() {
		entries, _ := os.ReadDir(base)
		for _, e := range entries {
			sockets = append(sockets, filepath.Join(base, e.Name(), socketName))
		}
	}
	if len(sockets) == 0 || os.Getenv(stateDirVariable) == "" {
		sockets = append(sockets, listening(ownNames())...)
	}
	return ask(sockets)
}

func ask(sockets []string) (found []supervisor) {
	for _, socket := range sockets {
		c := client(socket, nil)
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		info, err := c.Info(ctx)
		cancel()
		if err == nil && !slices.ContainsFunc(found, func(s supervisor) bool { return s.Info == info }) {
			found = append(found, supervisor{info, c})
		}
	}
	return found
}

// sameFile finds a supervisor that has config under another name, through a link.
func sameFile(config, except string) (supervisor, bool) {
	file, err := os.Stat(config)
	if err != nil {
		return supervisor{}, false
	}
	others := slices.DeleteFunc(listening(ownNames()), func(name string) bool {
		return except != "" && strings.HasPrefix(name, except)
	})
	for _, s := range ask(others) {
		if other, err := os.Stat(s.Config); err == nil && os.SameFile(file, other) && sameFolder(config, s.Config) {
			return s, true
		}
	}
	return supervisor{}, false
}

// sameFolder tells one config from two folders' links to a shared one, whose
// relative paths lead to different programs.
func sameFolder(a, b string) bool {
	first, err1 := os.Stat(filepath.Dir(a))
	second, err2 := os.Stat(filepath.Dir(b))
	return err1 == nil && err2 == nil && os.SameFile(first, second)
}

// listening lists the abstract sockets whose name has a prefix.
func listening(prefix string) (names []string) {
	table, _ := os.ReadFile("/proc/net/unix")
	for line := range strings.Lines(string(table)) {
		if _, rest, ok := strings.Cut(line, " "+prefix); ok {
			names = append(names, prefix+strings.TrimSpace(rest))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func alive(pid int) bool {
	if p, err := proctable.Get(pid); err == nil {
		return p.Alive()
	}
	return pid > 0 && syscall.Kill(pid, 0) == nil
}
