package probe

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"tend/supervisor/config"
)

var execCheck = config.Check{Exec: &config.Command{}}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// serve answers each connection on a loopback port with handle.
func serve(t testing.TB, handle func(net.Conn)) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			handle(conn)
			_ = conn.Close()
		}
	}()
	return listener.Addr().String()
}

func TestHTTP(t *testing.T) {
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "me" || password != "secret" || r.URL.RawQuery != "key=secret" || !r.Close {
			t.Errorf("bad request: %v", r)
		}
		switch r.URL.Path {
		case "/moved":
			http.Redirect(w, r, "/down", http.StatusFound)
		case "/down":
			w.WriteHeader(http.StatusEarlyHints)
			w.WriteHeader(http.StatusServiceUnavailable)
		case "/endless":
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		}
	})
	server, secure := httptest.NewServer(handler), httptest.NewTLSServer(handler)
	defer server.Close()
	defer secure.Close()
	reply := func(answer func(request []byte) []byte) string {
		return "http://" + serve(t, func(conn net.Conn) {
			request := make([]byte, 4096)
			n, _ := conn.Read(request)
			_, _ = conn.Write(answer(request[:n]))
		})
	}
	t.Setenv("HTTP_PROXY", "http://"+serve(t, func(net.Conn) { t.Error("the proxy was used") }))
	for url, want := range map[string]string{
		server.URL:                                "<nil>",
		secure.URL:                                "<nil>",
		server.URL + "/moved":                     "<nil>",
		server.URL + "/endless":                   "<nil>",
		server.URL + "/down":                      "HTTP 503 Service Unavailable",
		server.URL + "/%zz":                       "the URL is malformed",
		"https" + server.URL[4:]:                  "the TLS handshake failed",
		reply(func(b []byte) []byte { return b }): "the answer is not HTTP",
		reply(func([]byte) []byte { return nil }): "connection closed without an answer",
	} {
		check := config.Check{HTTP: config.Secret(strings.Replace(url, "//", "//me:secret@", 1) + "?key=secret")}
		if got := fmt.Sprint(try(t.Context(), check, nil, time.Minute)); got != want {
			t.Errorf("%s: got %q, want %q", url, got, want)
		}
	}
}

func TestHungServerIsLetGo(t *testing.T) {
	closed := make(chan struct{})
	addr := serve(t, func(conn net.Conn) {
		_, _ = io.Copy(io.Discard, conn)
		close(closed)
	})
	err := try(t.Context(), config.Check{HTTP: config.Secret("http://" + addr)}, nil, 300*time.Millisecond)
	if fmt.Sprint(err) != "timed out after 300ms" {
		t.Errorf("got %v", err)
	}
	<-closed
}

func TestUntilASocketListens(t *testing.T) {
	path := filepath.Join(t.TempDir(), "s")
	check := config.Check{Dial: &config.Address{Network: "unix", Addr: path}}
	must(t, Until(t.Context(), check, nil, func(err error) {
		if err.Error() != "no such file or directory" {
			t.Errorf("got %v", err)
		}
		listener, err := net.Listen("unix", path)
		must(t, err)
		t.Cleanup(func() { _ = listener.Close() })
	}))
}

func TestUntilGivesASlowCheckMoreTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var failures []string
		must(t, Until(t.Context(), execCheck, takes(8*time.Second), func(err error) { failures = append(failures, err.Error()) }))
		if !slices.Equal(failures, []string{"timed out after 5s"}) {
			t.Errorf("failures: %q", failures)
		}
	})
}

func TestUntilEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := Until(ctx, execCheck, takes(time.Hour), func(err error) { t.Error(err) }); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	})
}

func takes(d time.Duration) Exec {
	return func(ctx context.Context, _ *config.Command) error {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(d):
			return nil
		}
	}
}

func TestPause(t *testing.T) {
	const ms = time.Millisecond
	for _, c := range []struct {
		check        config.Check
		err          error
		crowd        int64
		waited, want time.Duration
	}{
		{config.Check{}, syscall.ECONNREFUSED, 1, 0, 2 * ms},
		{config.Check{}, syscall.ECONNREFUSED, 1, time.Second, 20 * ms},
		{config.Check{}, syscall.ECONNREFUSED, 1, time.Hour, time.Second},
		{config.Check{}, syscall.ECONNREFUSED, 500, 0, 250 * ms},
		{config.Check{}, errors.New("HTTP 503"), 1, 0, 20 * ms},
		{execCheck, syscall.ENOENT, 1, 0, 50 * ms},
	} {
		if got := pause(c.check, c.err, c.waited, c.crowd); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestMonitor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			mu    sync.Mutex
			story []string
		)
		start, script := time.Now(), "..x..xhx"
		exec := func(ctx context.Context, _ *config.Command) error {
			step := script[0]
			script = script[1:]
			switch step {
			case 'x':
				return errors.New("exit 1")
			case 'h':
				return takes(time.Hour)(ctx, nil)
			}
			return nil
		}
		health := config.Health{Check: execCheck, Interval: time.Second, Timeout: 5 * time.Second, Failures: 3}
		defer Monitor(health, exec, func(err error, sick bool) {
			mu.Lock()
			defer mu.Unlock()
			story = append(story, fmt.Sprint(time.Since(start), " ", err, " ", sick))
		})()
		time.Sleep(time.Hour)
		mu.Lock()
		defer mu.Unlock()
		want := []string{"3s exit 1 false", "4s <nil> false", "6s exit 1 false", "12s timed out after 5s false", "13s exit 1 true"}
		if !slices.Equal(story, want) {
			t.Errorf("got %q", story)
		}
	})
}

func TestStopEndsATryUnreported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tries := make(chan context.Context, 2)
		exec := func(ctx context.Context, _ *config.Command) error {
			tries <- ctx
			<-ctx.Done()
			return ctx.Err()
		}
		health := config.Health{Check: execCheck, Interval: time.Second, Timeout: time.Minute, Failures: 3}
		stop := Monitor(health, exec, func(err error, _ bool) { t.Error(err) })
		ctx := <-tries
		stop()
		time.Sleep(time.Hour)
		if !errors.Is(ctx.Err(), context.Canceled) || len(tries) > 0 {
			t.Errorf("the try ended with %v, and %d followed", ctx.Err(), len(tries))
		}
	})
}

// bubbleGoroutines stops the world to count, as runtime.NumGoroutine can be off by dozens.
func bubbleGoroutines() int {
	stacks := make([]byte, 1<<20)
	return strings.Count(string(stacks[:runtime.Stack(stacks, true)]), "synctest bubble")
}

func TestMonitorsShareABeatAndParkNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const n = 300
		before := bubbleGoroutines()
		if before == 0 {
			t.Fatal("the stack dump doesn't show the test's own goroutine as in a bubble")
		}
		ended := make(chan time.Time, n)
		for range n {
			time.Sleep(7 * time.Millisecond)
			var used int64
			Memory(100, func() int64 { used += 50; return used }, func(used config.Size) {
				if used != 150 {
					t.Errorf("exceeded at %d", used)
				}
				ended <- time.Now()
			})
		}
		synctest.Wait()
		if more := bubbleGoroutines() - before; more > 0 {
			t.Errorf("%d goroutines for idle monitors", more)
		}
		time.Sleep(time.Minute)
		for range n {
			if at := <-ended; at.Nanosecond() != 0 {
				t.Fatalf("a monitor ran off the beat, at %v", at)
			}
		}
	})
}

// BenchmarkMonitors reports the share of a core that 500 tcp checks a second take.
func BenchmarkMonitors(b *testing.B) {
	var before, after syscall.Rusage
	for range 500 {
		// Nobody accepts, so that only the checks are measured.
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must(b, err)
		defer listener.Close()
		check := config.Check{Dial: &config.Address{Network: "tcp", Addr: listener.Addr().String()}}
		defer Monitor(config.Health{Check: check, Interval: time.Second, Timeout: time.Second, Failures: 1}, nil, func(err error, _ bool) { b.Error(err) })()
	}
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &before))
	for b.Loop() {
		time.Sleep(time.Second)
	}
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &after))
	cpu := after.Utime.Nano() + after.Stime.Nano() - before.Utime.Nano() - before.Stime.Nano()
	b.ReportMetric(100*float64(cpu)/float64(b.Elapsed()), "%core")
}
