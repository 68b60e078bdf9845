package order

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"tend/cmd/tend/e2e/work"
	"tend/supervisor/testenv/tendtest"
)

func TestMain(m *testing.M) { work.Main(m, 6) }

var addresses atomic.Int32

// freeAddress has a loopback IP to itself, so that nobody takes its port meanwhile.
func freeAddress(t *testing.T) string {
	t.Helper()
	l, err := net.Listen("tcp", fmt.Sprintf("127.0.5.%d:0", 1+addresses.Add(1)%250))
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	return l.Addr().String()
}

// get asks over a new connection, so that it retries nothing. The address is a
// Unix socket if it is a path.
func get(address, path string) (string, error) {
	network := "tcp"
	if strings.HasPrefix(address, "/") {
		network = "unix"
	}
	client := http.Client{Timeout: time.Minute, Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext:       func(context.Context, string, string) (net.Conn, error) { return net.Dial(network, address) },
	}}
	resp, err := client.Get("http://localhost" + path)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("HTTP %s", resp.Status)
	}
	return strings.TrimSpace(string(body)), err
}

func expectAnswer(t *testing.T, address, path, want string) {
	t.Helper()
	if got, err := get(address, path); got != want || err != nil {
		t.Errorf("%s gave %q (%v), want %q", path, got, err, want)
	}
}

// expectLog checks the order of tend's messages, each a name and the start of a text.
func expectLog(t *testing.T, tend *tendtest.Process, messages ...string) {
	t.Helper()
	rest := strings.Join(strings.Fields(tend.Stderr()), " ")
	for i, message := range messages {
		var found bool
		if _, rest, found = strings.Cut(rest, message); !found {
			t.Fatalf("the log has no %q after %q", message, messages[:i])
		}
	}
}

// pids lists the main processes, in the order of status.
func pids(s *tendtest.Site) (pids []int) {
	for _, p := range s.Status().Programs {
		pids = append(pids, p.PID)
	}
	return pids
}
