package config

import (
	"errors"
	"net"
	"net/url"
	"strconv"
	"strings"
)

// maxSocketPath is the room in a sockaddr_un.
const maxSocketPath = 107

// String returns the address as listen takes it: "127.0.0.1:80", "udp://:53",
// "/run/app.sock".
func (a Address) String() string {
	if a.Network == "udp" {
		return "udp://" + a.Addr
	}
	return a.Addr
}

// parseHostPort reads HOST:PORT, :PORT, or a port alone, which is on loopback.
func parseHostPort(text string) (string, error) {
	addr := strings.TrimSpace(text)
	if !strings.Contains(addr, ":") {
		addr = "127.0.0.1:" + addr
	}
	host, port, err := net.SplitHostPort(addr)
	n, badPort := strconv.ParseUint(port, 10, 16)
	if err != nil || badPort != nil || n == 0 || strings.ContainsAny(host, "/@ ") {
		return "", &badValue{text, "an address", `write it like "127.0.0.1:8000", ":8000" or 8000`}
	}
	if host == "*" {
		host = ""
	}
	return net.JoinHostPort(host, strconv.FormatUint(n, 10)), nil
}

func parseTCP(text string) (Address, error) {
	addr, err := parseHostPort(strings.TrimPrefix(text, "tcp://"))
	return Address{"tcp", addr}, err
}

func (o origin) unixSocket(text string) (Address, error) {
	path := text
	if rest, ok := strings.CutPrefix(text, "unix:"); ok {
		path = strings.TrimPrefix(rest, "//")
	}
	var err error
	if !strings.HasPrefix(path, "@") {
		path, err = o.path(path)
	}
	if len(path) > maxSocketPath {
		err = &badValue{text, "short enough for a socket", "the whole path can have 107 bytes"}
	}
	return Address{"unix", path}, err
}

func (o origin) listenAddress(text string) (Address, error) {
	switch scheme, rest, hasScheme := strings.Cut(text, "://"); {
	case hasScheme && scheme == "udp":
		addr, err := parseHostPort(rest)
		return Address{"udp", addr}, err
	case strings.HasPrefix(text, "unix:"), strings.HasPrefix(text, "@"),
		!hasScheme && (strings.Contains(text, "/") || strings.HasSuffix(text, ".sock")):
		return o.unixSocket(text)
	}
	return parseTCP(text)
}

// The URLs below can hold passwords, so their errors show nothing of them.

func parseHTTP(text string) (Secret, error) {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return "", errors.New(`not an HTTP URL: write it like "http://127.0.0.1:8000/health"`)
	}
	return Secret(text), nil
}

// ParseClusterLock goes by the scheme alone: PostgreSQL's URLs, with their lists of
// hosts, are more than package url reads.
func ParseClusterLock(text string) (Secret, error) {
	if !strings.HasPrefix(text, "postgres://") && !strings.HasPrefix(text, "postgresql://") {
		return "", errors.New(`not a PostgreSQL URL: write it like "postgres://user:password@host/database"`)
	}
	return Secret(text), nil
}
