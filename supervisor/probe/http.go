package probe

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	"tend/supervisor/config"
)

// maxAnswer bounds how much of a response is read.
const maxAnswer = 1 << 20

// get passes if url answers with 2xx or 3xx. It speaks over a connection of its
// own, so there is no proxy, pool or redirect, and nothing outlives ctx.
func get(ctx context.Context, url config.Secret) error {
	req, err := newRequest(url)
	if err != nil {
		return err
	}
	secure := req.URL.Scheme == "https"
	port := "80"
	if secure {
		port = "443"
	}
	host := req.URL.Hostname()
	conn, err := dial(ctx, config.Address{Network: "tcp", Addr: net.JoinHostPort(host, cmp.Or(req.URL.Port(), port))})
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if !secure {
		return exchange(conn, req)
	}
	// A program's certificate bears its public name, never 127.0.0.1, and on
	// loopback there is nobody in between.
	local := conn.RemoteAddr().(*net.TCPAddr).IP.IsLoopback()
	client := tls.Client(conn, &tls.Config{ServerName: host, InsecureSkipVerify: local})
	if err := client.Handshake(); err != nil {
		if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
			return errors.New("the TLS certificate is not valid for this host, or not trusted")
		}
		return plain(err, "the TLS handshake failed")
	}
	return exchange(client, req)
}

func newRequest(url config.Secret) (*http.Request, error) {
	req, err := http.NewRequest(http.MethodGet, string(url), nil)
	if err != nil {
		return nil, errors.New("the URL is malformed")
	}
	req.Close = true
	req.Header.Set("User-Agent", "tend")
	if user := req.URL.User; user != nil {
		password, _ := user.Password()
		req.SetBasicAuth(user.Username(), password)
	}
	return req, nil
}

func exchange(conn net.Conn, req *http.Request) error {
	if err := req.Write(conn); err != nil {
		return plain(err, "cannot send the request")
	}
	answer := bufio.NewReader(io.LimitReader(conn, maxAnswer))
	for {
		resp, err := http.ReadResponse(answer, req) //nolint:bodyclose // Close would wait for an endless body
		switch {
		case err != nil:
			return plain(err, "the answer is not HTTP")
		case resp.StatusCode < http.StatusOK: // the real answer follows
		case resp.StatusCode < http.StatusBadRequest:
			return nil
		default:
			return errors.New(strings.TrimSpace(fmt.Sprintf("HTTP %d %s", resp.StatusCode, http.StatusText(resp.StatusCode))))
		}
	}
}
