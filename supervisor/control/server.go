package control

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"tend/supervisor/config"
	"tend/supervisor/lifecycle"
	"tend/supervisor/output"
)

// patience is how long a client may take to send its request.
const patience = 10 * time.Second

// A Server answers for a Backend. Each client has its own goroutine, and only
// that waits when the client is slow.
type Server struct {
	backend Backend
	http    http.Server
}

// Serve answers on the listeners until Close.
func Serve(backend Backend, listeners ...*net.UnixListener) *Server {
	s := &Server{backend: backend}
	s.http = http.Server{Handler: s, ReadHeaderTimeout: patience, IdleTimeout: patience, ErrorLog: log.New(io.Discard, "", 0)}
	for _, l := range listeners {
		go func() { _ = s.http.Serve(doorman{l}) }()
	}
	return s
}

// Close gives the answers that are under way a moment to leave.
func (s *Server) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), 200*time.Millisecond)
	defer cancel()
	_ = s.http.Shutdown(ctx)
}

// Peer returns who is at the other end. The pid is 0 if it is in a PID
// namespace that can't be seen from this one.
func Peer(conn *net.UnixConn) (cred *unix.Ucred, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	failure := raw.Control(func(fd uintptr) { cred, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	return cred, errors.Join(failure, err)
}

// A doorman lets in the owner and root. Others are turned away at once, so
// that they can't tie up tend's descriptors either.
type doorman struct{ *net.UnixListener }

func (d doorman) Accept() (net.Conn, error) {
	for {
		conn, err := d.AcceptUnix()
		if err != nil {
			return nil, err
		}
		if peer, err := Peer(conn); err == nil && (peer.Uid == 0 || int(peer.Uid) == os.Geteuid()) {
			return conn, nil
		}
		answer(conn, http.StatusForbidden, Error{Message: fmt.Sprintf("this tend takes orders only from uid %d and root", os.Geteuid())})
	}
}

// answer writes a whole response on a bare connection, and closes it.
func answer[T any](conn io.WriteCloser, status int, message T) {
	body, _ := json.Marshal(message)
	body = append(body, '\n')
	var whole bytes.Buffer
	_ = (&http.Response{
		StatusCode: status, ProtoMajor: 1, ProtoMinor: 1, Close: true,
		Header: http.Header{"Content-Type": {"application/json"}},
		Body:   io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body)),
	}).Write(&whole)
	_, _ = conn.Write(whole.Bytes())
	_ = conn.Close()
}

// Upgraded answers the client that asked an earlier binary to upgrade.
func Upgraded(client *os.File, info Info) { answer(client, http.StatusOK, info) }

// An exchange is one request and its response, which is a JSON value a line.
type exchange struct {
	http.ResponseWriter
	ctx   context.Context
	query url.Values
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	x := exchange{w, r.Context(), r.URL.Query()}
	err := vet(r)
	if err == nil {
		err = s.route(x, r.Method+" "+r.URL.Path)
	}
	if err != nil && x.ctx.Err() == nil {
		refusal := asError(err)
		w.WriteHeader(refusal.Status)
		x.send(refusal)
	}
}

func asError(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	return &Error{http.StatusConflict, err.Error()}
}

func (s *Server) route(x exchange, endpoint string) error {
	b := s.backend
	switch endpoint {
	case "GET /v1/info":
		x.send(b.Info())
		return nil
	case "GET /v1/status":
		status, err := b.Status(x.ctx, Query{x.query["name"], x.flag("usage"), x.flag("detail")})
		return x.sendUnless(err, status)
	case "GET /v1/report":
		status, err := b.Status(x.ctx, Query{Names: x.query["name"], Detail: x.flag("detail")})
		return x.sendUnless(err, status.report(x.flag("color")))
	case "GET /v1/logs":
		return s.logs(x)
	case "POST /v1/start":
		return s.command(x, lifecycle.Start)
	case "POST /v1/restart":
		return s.command(x, lifecycle.Restart)
	case "POST /v1/stop":
		if x.flag("now") {
			return s.command(x, lifecycle.HaltNow)
		}
		return s.command(x, lifecycle.Halt)
	case "POST /v1/signal":
		return s.signal(x)
	case "POST /v1/reload":
		changes, err := b.Reload(x.ctx, x.flag("dry_run"))
		return x.sendUnless(err, changes)
	case "POST /v1/shutdown":
		return b.Shutdown(x.ctx, x.tell)
	case "POST /v1/upgrade":
		return s.upgrade(x)
	}
	return badRequest("there is no %s", endpoint)
}

var errNoName = &Error{http.StatusBadRequest, "name a program, or all: ?name=all"}

func (s *Server) command(x exchange, verb lifecycle.Verb) error {
	if !x.query.Has("name") {
		return errNoName
	}
	return s.backend.Command(x.ctx, verb, x.query["name"], x.tell)
}

func (s *Server) signal(x exchange) error {
	sig, err := config.ParseSignal(x.query.Get("signal"))
	switch {
	case err != nil:
		return &Error{http.StatusBadRequest, err.Error()}
	case !x.query.Has("name"):
		return errNoName
	}
	return s.backend.Signal(x.ctx, sig, x.query["name"], x.tell)
}

// DefaultLines is how much of each process's output a LogQuery gets unasked.
const DefaultLines = 50

func (s *Server) logs(x exchange) error {
	q := LogQuery{Names: x.query["name"], Lines: DefaultLines, Follow: x.flag("follow")}
	if x.query.Has("lines") {
		var err error
		if q.Lines, err = strconv.Atoi(x.query.Get("lines")); err != nil || q.Lines < 0 {
			return &Error{http.StatusBadRequest, "lines must be a whole number, 0 or more"}
		}
	}
	return s.backend.Logs(x.ctx, q, func(lines []output.Line) {
		x.send(lines...)
		x.flush()
	})
}

func (s *Server) upgrade(x exchange) error {
	conn, _, err := http.NewResponseController(x.ResponseWriter).Hijack()
	if err != nil {
		return err
	}
	client, err := conn.(*net.UnixConn).File()
	if err == nil {
		defer client.Close()
		err = s.backend.Upgrade(client)
	}
	refusal := asError(err)
	answer(conn, refusal.Status, refusal)
	return nil
}

// flag reads a switch that vet has passed.
func (x exchange) flag(name string) bool {
	on, _ := parseSwitch(x.query.Get(name))
	return on && x.query.Has(name)
}

func (x exchange) tell(p Progress) {
	x.send(p)
	x.flush()
}

func (x exchange) flush() { _ = http.NewResponseController(x.ResponseWriter).Flush() }

// send ignores a client that has gone: its context ends.
func (x exchange) send[T any](messages ...T) {
	encoder := json.NewEncoder(x)
	encoder.SetEscapeHTML(false)
	for _, m := range messages {
		_ = encoder.Encode(m)
	}
}

func (x exchange) sendUnless[T any](err error, message T) error {
	if err == nil {
		x.send(message)
	}
	return err
}
