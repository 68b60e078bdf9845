// Package metrics serves a supervisor's status to Prometheus and to health checks.
package metrics

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"tend/supervisor/control"
	"tend/supervisor/lifecycle"
)

// maxClients keeps strangers on the port from using up tend's descriptors.
const maxClients = 32

// A Source is asked for the status at each request.
type Source func(context.Context, control.Query) (control.Status, error)

// Serve answers on address until stop is called.
func Serve(address string, source Source) (stop func(), err error) {
	l, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	seats := make(chan struct{}, maxClients)
	server := &http.Server{
		Handler:     Handler(source),
		ReadTimeout: 5 * time.Second, WriteTimeout: 30 * time.Second, MaxHeaderBytes: 16 << 10,
		ErrorLog: log.New(io.Discard, "", 0),
		// StateNew comes from the accepting goroutine, which so waits for a seat.
		ConnState: func(_ net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				seats <- struct{}{}
			case http.StateClosed:
				<-seats
			}
		},
	}
	server.SetKeepAlivesEnabled(false)
	go func() { _ = server.Serve(l) }()
	return func() { l.Close() }, nil
}

// Handler serves /metrics and /healthz.
func Handler(source Source) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		metrics := r.URL.Path == "/metrics"
		if !metrics && r.URL.Path != "/healthz" || r.Method != http.MethodGet && r.Method != http.MethodHead {
			http.Error(w, "only GET /metrics and GET /healthz are here", http.StatusNotFound)
			return
		}
		status, err := source(r.Context(), control.Query{Usage: metrics})
		switch {
		case err != nil:
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		case metrics:
			w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
			write(w, status)
		case status.Healthy():
			fmt.Fprintln(w, "ok")
		default:
			w.WriteHeader(http.StatusServiceUnavailable)
			for _, p := range status.Programs {
				if p.Down || p.Flapping {
					fmt.Fprintln(w, p.Name, p.Label())
				}
			}
		}
	})
}

// A series is a family with at most one sample a process.
type series struct {
	name, kind, help string
	value            func(p *control.Program) (v float64, ok bool)
}

func perProcess() []series {
	type program = *control.Program
	usage := func(of func(*control.Usage) float64) func(program) (float64, bool) {
		return func(p program) (float64, bool) {
			if p.Usage == nil {
				return 0, false
			}
			return of(p.Usage), true
		}
	}
	return []series{
		{"up", "gauge", "1 if it is running.", func(p program) (float64, bool) { return number(p.State == lifecycle.Running.String()), true }},
		{"down", "gauge", "1 if it should be up and is not.", func(p program) (float64, bool) { return number(p.Down), true }},
		{"flapping", "gauge", "1 if it keeps failing.", func(p program) (float64, bool) { return number(p.Flapping), true }},
		{"restarts_total", "counter", "Restarts so far.", func(p program) (float64, bool) { return float64(p.Restarts), true }},
		{"start_time_seconds", "gauge", "When its process started.", func(p program) (float64, bool) { return seconds(p.Since), p.PID != 0 }},
		{"next_run_timestamp_seconds", "gauge", "When the job next runs.", func(p program) (float64, bool) { return seconds(p.Next), p.Job && !p.Next.IsZero() }},
		{"last_success_timestamp_seconds", "gauge", "When a run of the job last succeeded, or 0.", func(p program) (float64, bool) { return seconds(p.LastSuccess), p.Job }},
		{"last_exit_code", "gauge", "How its last run ended: 128+n for signal n.", func(p program) (float64, bool) {
			if p.LastExit == nil {
				return 0, false
			}
			return float64(*p.LastExit), true
		}},
		{"processes", "gauge", "Processes in its tree.", usage(func(u *control.Usage) float64 { return float64(u.Processes) })},
		{"cpu_seconds_total", "counter", "CPU time of its current tree.", usage(func(u *control.Usage) float64 { return u.CPUSeconds })},
		{"resident_memory_bytes", "gauge", "Resident memory, summed over its tree.", usage(func(u *control.Usage) float64 { return float64(u.MemoryBytes) })},
	}
}

func write(to io.Writer, status control.Status) {
	w := bufio.NewWriterSize(to, 32<<10)
	defer w.Flush()
	family := func(name, kind, help string) { fmt.Fprintf(w, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, kind) }
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace

	family("tend_info", "gauge", "The version of tend.")
	fmt.Fprintf(w, "tend_info{version=\"%s\"} 1\n", escape(status.Version))
	family("tend_config_error", "gauge", "1 if the config on disk can't be applied.")
	fmt.Fprintln(w, "tend_config_error", number(status.ConfigError != ""))

	family("tend_program_state", "gauge", "1 for the state that it is in.")
	for _, p := range status.Programs {
		fmt.Fprintf(w, "tend_program_state{program=\"%s\",state=\"%s\"} 1\n", escape(p.Name), p.State)
	}
	for _, g := range perProcess() {
		name := "tend_program_" + g.name
		family(name, g.kind, g.help)
		for i := range status.Programs {
			p := &status.Programs[i]
			if v, ok := g.value(p); ok {
				fmt.Fprintf(w, "%s{program=\"%s\"} %s\n", name, escape(p.Name), strconv.FormatFloat(v, 'f', -1, 64))
			}
		}
	}
}

func number(on bool) float64 {
	if on {
		return 1
	}
	return 0
}

func seconds(t time.Time) float64 {
	if t.IsZero() {
		return 0
	}
	return float64(t.UnixMilli()) / 1000
}
