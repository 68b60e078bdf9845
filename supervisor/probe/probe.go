// Package probe asks programs whether they are ready and healthy, and hears
// them say so themselves over sd_notify.
//
// Callbacks come from the package's goroutines and must not block. One that was
// already on its way may still arrive just after a stop.
package probe

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"tend/supervisor/config"
)

// Exec runs a check's command and returns nil if it succeeded. When ctx ends it
// kills the command's tree, and returns once that is gone.
type Exec func(ctx context.Context, cmd *config.Command) error

// try runs check once.
func try(ctx context.Context, check config.Check, exec Exec, limit time.Duration) (err error) {
	deadline := time.Now().Add(limit)
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	switch {
	case check.Exec != nil:
		err = exec(ctx, check.Exec)
	case check.Dial != nil:
		err = knock(ctx, *check.Dial)
	default:
		err = get(ctx, check.HTTP)
	}
	// A socket's deadline can pass a moment before ctx knows.
	if err != nil && !time.Now().Before(deadline) {
		return fmt.Errorf("timed out after %v", limit)
	}
	return err
}

func knock(ctx context.Context, to config.Address) error {
	conn, err := dial(ctx, to)
	if err != nil {
		return err
	}
	return conn.Close()
}

func dial(ctx context.Context, to config.Address) (net.Conn, error) {
	dialer := net.Dialer{KeepAlive: -1}
	conn, err := dialer.DialContext(ctx, to.Network, to.Addr)
	if err != nil {
		return nil, plain(err, "cannot connect")
	}
	return conn, nil
}

// plain reduces a network error to its cause, or else to otherwise. The rest of
// its text quotes addresses and the peer's bytes, which may hold secrets.
func plain(err error, otherwise string) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		return errors.New("cannot look up the host: " + dns.Err)
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("connection closed without an answer")
	}
	return errors.New(otherwise)
}
