// Package postgres gives tests a throw-away PostgreSQL on loopback, and a proxy
// that breaks the way to it. Only tests import it.
package postgres

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"tend/supervisor/testenv"
)

// Password is in every URL, so that tests can check it never shows.
const Password = "sesame-4711"

// nobody runs the server for root, which PostgreSQL refuses.
const nobody = 65534

// Server is a PostgreSQL server whose superuser is called tend.
type Server struct {
	t       testing.TB
	dir     string
	port    int
	process *exec.Cmd // nil while stopped
}

// Program returns the path of one of PostgreSQL's programs, which Debian keeps
// off PATH. Without it the test is skipped, or under $CI fails.
func Program(t testing.TB, name string) string {
	t.Helper()
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/" + name); len(found) > 0 {
		return found[len(found)-1]
	}
	testenv.Need(t, name)
	return name
}

// New starts an empty server, which lasts until the test ends.
func New(t testing.TB) *Server {
	t.Helper()
	initdb := Program(t, "initdb")
	dir, err := os.MkdirTemp("", "tend-postgres") // t.TempDir is closed to other users
	must(t, err)
	s := &Server{t: t, dir: dir}
	t.Cleanup(func() {
		s.Crash()
		must(t, os.RemoveAll(dir))
	})
	if os.Geteuid() == 0 {
		testenv.NeedRoot(t)
		must(t, os.Chown(dir, nobody, nobody))
	}
	must(t, os.WriteFile(filepath.Join(dir, "password"), []byte(Password), 0o644))
	cmd := s.command(initdb, "-D", "data", "-U", "tend", "--pwfile=password", "--auth=scram-sha-256", "--no-sync", "--no-locale", "-E", "UTF8")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, out)
	}
	spare := listen(t)
	s.port = spare.Addr().(*net.TCPAddr).Port
	must(t, spare.Close())
	s.Start()
	return s
}

// Addr returns the server's host and port.
func (s *Server) Addr() string { return "127.0.0.1:" + strconv.Itoa(s.port) }

// URL returns a URL that leads straight to the server.
func (s *Server) URL() string { return url(s.Addr()) }

func url(addr string) string {
	return fmt.Sprintf("postgres://tend:%s@%s/postgres?sslmode=disable", Password, addr)
}

// Start starts a stopped server on its old port, and waits until it answers.
func (s *Server) Start() {
	s.t.Helper()
	s.process = s.command(Program(s.t, "postgres"), "-D", "data", "-h", "127.0.0.1", "-p", strconv.Itoa(s.port),
		"-c", "unix_socket_directories=", "-c", "fsync=off", "-c", "shared_buffers=8MB", "-c", "log_min_messages=fatal")
	s.process.Stderr = s.t.Output()
	must(s.t, s.process.Start())
	testenv.Await(s.t, "PostgreSQL to answer", func() bool {
		_, err := s.query("SELECT 1")
		return err == nil
	})
}

// Stop shuts the server down in good order, ending its connections.
func (s *Server) Stop() { s.end(syscall.SIGINT) }

// Crash ends the server at once, so that its next start is a recovery.
func (s *Server) Crash() { s.end(syscall.SIGQUIT) }

func (s *Server) end(sig syscall.Signal) {
	if s.process != nil {
		must(s.t, s.process.Process.Signal(sig))
		_ = s.process.Wait() // a crash has no clean status
		s.process = nil
	}
}

// Query runs sql as the superuser, and returns the first value it gives, if any.
func (s *Server) Query(sql string) string {
	s.t.Helper()
	value, err := s.query(sql)
	must(s.t, err)
	return value
}

func (s *Server) query(sql string) (string, error) {
	ctx := context.Background()
	conn, err := pgconn.Connect(ctx, s.URL()+"&connect_timeout=30")
	if err != nil {
		return "", err
	}
	defer conn.Close(ctx)
	results, err := conn.Exec(ctx, sql).ReadAll()
	if err != nil || len(results[0].Rows) == 0 {
		return "", err
	}
	return string(results[0].Rows[0][0]), nil
}

func (s *Server) command(path string, args ...string) *exec.Cmd {
	cmd := exec.Command(path, args...)
	cmd.Dir = s.dir
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	return cmd
}

func listen(t testing.TB) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	return listener
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
