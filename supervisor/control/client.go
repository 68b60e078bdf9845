package control

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"syscall"
	"time"

	"tend/supervisor/lifecycle"
	"tend/supervisor/output"
)

// ErrGone says that the supervisor went away before it had answered in full.
var ErrGone = errors.New("lost the connection to tend")

// answerTime is far longer than the status of 10,000 processes takes.
const answerTime = 30 * time.Second

// A Client talks to a supervisor, on a new connection for each call.
type Client struct {
	Dial func() (*net.UnixConn, error)
	// Idle, if set, is called whenever all that has arrived has been passed on:
	// the time to flush it.
	Idle func()
}

type idleReader struct {
	io.Reader
	idle func()
}

func (r idleReader) Read(p []byte) (int, error) {
	if r.idle != nil {
		r.idle()
	}
	return r.Reader.Read(p)
}

// PID returns the supervisor's pid as the caller's namespace knows it, or 0.
func (c Client) PID() (int, error) {
	conn, err := c.Dial()
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	peer, err := Peer(conn)
	if err != nil {
		return 0, err
	}
	return int(peer.Pid), nil
}

// Info asks who the supervisor is.
func (c Client) Info(ctx context.Context) (Info, error) {
	return c.one[Info](ctx, http.MethodGet, "info", nil)
}

// Status asks for the state of processes.
func (c Client) Status(ctx context.Context, q Query) (Status, error) {
	return c.one[Status](ctx, http.MethodGet, "status", url.Values{"name": q.Names, "usage": flag(q.Usage), "detail": flag(q.Detail)})
}

// Report asks for the state of processes, laid out as text.
func (c Client) Report(ctx context.Context, q Query, coloured bool) (Report, error) {
	return c.one[Report](ctx, http.MethodGet, "report", url.Values{"name": q.Names, "detail": flag(q.Detail), "color": flag(coloured)})
}

// Command starts, stops or restarts, and returns when that is over for all.
func (c Client) Command(ctx context.Context, verb lifecycle.Verb, names []string, tell func(Progress)) error {
	path := "stop"
	switch verb {
	case lifecycle.Start:
		path = "start"
	case lifecycle.Restart:
		path = "restart"
	}
	return c.each(ctx, http.MethodPost, path, url.Values{"name": names, "now": flag(verb == lifecycle.HaltNow)}, tell)
}

// Signal signals main processes.
func (c Client) Signal(ctx context.Context, sig syscall.Signal, names []string, tell func(Progress)) error {
	return c.each(ctx, http.MethodPost, "signal", url.Values{"name": names, "signal": {strconv.Itoa(int(sig))}}, tell)
}

// Logs reads output. With Follow it goes on until ctx or the supervisor ends.
func (c Client) Logs(ctx context.Context, q LogQuery, tell func(output.Line)) error {
	return c.each(ctx, http.MethodGet, "logs", url.Values{"name": q.Names, "lines": {strconv.Itoa(q.Lines)}, "follow": flag(q.Follow)}, tell)
}

// Reload applies the config on disk, or with dryRun says what that would do.
func (c Client) Reload(ctx context.Context, dryRun bool) (Changes, error) {
	return c.one[Changes](ctx, http.MethodPost, "reload", url.Values{"dry_run": flag(dryRun)})
}

// Shutdown stops everything, and returns when that is over.
func (c Client) Shutdown(ctx context.Context, tell func(Progress)) error {
	return c.each(ctx, http.MethodPost, "shutdown", nil, tell)
}

// Upgrade switches to the binary on disk, and returns that one's Info.
func (c Client) Upgrade(ctx context.Context) (Info, error) {
	return c.one[Info](ctx, http.MethodPost, "upgrade", nil)
}

func flag(on bool) []string {
	if on {
		return []string{"1"}
	}
	return nil
}

func (c Client) one[T any](ctx context.Context, method, path string, query url.Values) (result T, err error) {
	err = c.each(ctx, method, path, query, func(message T) { result = message })
	return result, err
}

// each makes a call and passes on every message of the response. It does
// without an http.Transport, whose set-up would be much of a command's time.
func (c Client) each[T any](ctx context.Context, method, path string, query url.Values, tell func(T)) error {
	conn, err := c.Dial()
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	gone := func(err error) error {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		return fmt.Errorf("%w: %w", ErrGone, err)
	}

	// A question is answered at once, or tend is frozen. A command takes its time.
	if method == http.MethodGet {
		_ = conn.SetReadDeadline(time.Now().Add(answerTime))
	}
	// If this fails, a refusal may still be there to read.
	_, _ = fmt.Fprintf(conn, "%s /v1/%s?%s HTTP/1.1\r\nHost: tend\r\nConnection: close\r\n\r\n", method, path, query.Encode())
	response, err := http.ReadResponse(bufio.NewReaderSize(idleReader{conn, c.Idle}, 32<<10), nil)
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("tend has not answered in %v: is it suspended, or out of descriptors?", answerTime)
	case err != nil:
		return gone(err)
	}
	defer response.Body.Close()
	_ = conn.SetReadDeadline(time.Time{})

	messages := json.NewDecoder(response.Body)
	if response.StatusCode != http.StatusOK {
		refusal := &Error{response.StatusCode, response.Status}
		_ = messages.Decode(refusal)
		return refusal
	}
	for {
		var message T
		switch err := messages.Decode(&message); {
		case err == io.EOF:
			return nil
		case err != nil:
			return gone(err)
		}
		tell(message)
	}
}
