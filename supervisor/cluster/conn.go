package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5/pgconn"

	"tend/supervisor/config"
)

// PostgreSQL's error codes.
const (
	undefinedTable   = "42P01"
	duplicateTable   = "42P07"
	duplicateObject  = "42710"
	uniqueViolation  = "23505"
	unknownDatabase  = "3D000"
	loginFailedClass = "28"
)

// problem is an error in tend's own words, and so fit to show.
type problem string

func (p problem) Error() string { return string(p) }

// table is the way to one database's tend_locks.
type table struct {
	url    config.Secret
	host   string
	timing timing
	conn   *pgconn.PgConn // nil while not connected
}

func (t *table) connect(ctx context.Context) error {
	if t.conn != nil {
		return nil
	}
	settings, err := pgconn.ParseConfig(string(t.url))
	if err != nil {
		return problem("its URL is malformed, or names a file that can't be read")
	}
	settings.ConnectTimeout = cmp.Or(settings.ConnectTimeout, t.timing.call)
	settings.RuntimeParams["application_name"] = cmp.Or(settings.RuntimeParams["application_name"], "tend")
	// ConnectTimeout is for each address, and leaves out looking them up.
	ctx, cancel := context.WithTimeout(ctx, 3*settings.ConnectTimeout)
	defer cancel()
	t.conn, err = pgconn.ConnectConfig(ctx, settings)
	return err
}

func (t *table) disconnect() {
	if t.conn == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), t.timing.poll)
	defer cancel()
	_ = t.conn.Close(ctx) // the socket is closed either way
	t.conn = nil
}

// query runs a statement whose parameters and single result, if any, are JSON.
// The table is made only when it is missed, so a role that may not create
// tables can use one made for it.
func (t *table) query(ctx context.Context, sql string, result any, args ...any) error {
	ctx, cancel := context.WithTimeout(ctx, t.timing.call)
	defer cancel()
	params := make([][]byte, len(args))
	for i, arg := range args {
		var err error
		if params[i], err = json.Marshal(arg); err != nil {
			return err
		}
	}
	answer := t.conn.ExecParams(ctx, sql, params, nil, nil, nil).Read()
	if code(answer.Err) == undefinedTable {
		if err := t.create(ctx); err != nil {
			return err
		}
		answer = t.conn.ExecParams(ctx, sql, params, nil, nil, nil).Read()
	}
	if answer.Err != nil || result == nil {
		return answer.Err
	}
	return json.Unmarshal(answer.Rows[0][0], result)
}

func (t *table) create(ctx context.Context) error {
	err := t.conn.Exec(ctx, createSQL).Close()
	// IF NOT EXISTS does not cover a host that is creating it right now.
	if err == nil || slices.Contains([]string{duplicateTable, duplicateObject, uniqueViolation}, code(err)) {
		return nil
	}
	return problem("cannot create the table tend_locks: " + cause(err))
}

func code(err error) string {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return refusal.Code
	}
	return ""
}

func unreachable(err error) error { return fmt.Errorf("%w: %s", ErrUnreachable, cause(err)) }

// cause puts err in a few words that quote no part of the URL. With a stray "@"
// or "/", a password ends up in the name of the host or the database.
func cause(err error) string {
	if own, ok := errors.AsType[problem](err); ok {
		return string(own)
	}
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return causeOfRefusal(refusal)
	}
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return "cannot look up its host"
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "its TLS certificate is not valid for this host, or not trusted"
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno.Error()
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded):
		return "no answer in time"
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, pgconn.ErrConnClosed):
		return "the connection was closed"
	}
	return "the server does not answer as the URL expects (check its port, sslmode and target_session_attrs)"
}

func causeOfRefusal(refusal *pgconn.PgError) string {
	switch {
	case strings.HasPrefix(refusal.Code, loginFailedClass):
		return "the login was refused (check the user, the password and pg_hba.conf)"
	case refusal.Code == unknownDatabase:
		return "the server has no database of that name"
	}
	return refusal.Message
}
