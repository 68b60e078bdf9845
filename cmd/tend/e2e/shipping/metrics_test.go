package shipping

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"tend/supervisor/control"
	"tend/supervisor/testenv"
	"tend/supervisor/testenv/tendtest"
)

// occupy listens on a loopback address that no other test uses, so that its
// port stays free once it is closed.
func occupy(t *testing.T, host int) (address string, release func()) {
	t.Helper()
	l, err := net.Listen("tcp", fmt.Sprintf("127.91.0.%d:0", host))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l.Addr().String(), func() { l.Close() }
}

func freeAddress(t *testing.T, host int) string {
	t.Helper()
	address, release := occupy(t, host)
	release()
	return address
}

// fetch returns a code of 0 if nothing answers.
func fetch(method, address, path string) (code int, body string) {
	request, _ := http.NewRequest(method, "http://"+address+path, nil)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(text)
}

func awaitHealth(t *testing.T, address string, want int) (body string) {
	t.Helper()
	testenv.Await(t, fmt.Sprint("/healthz on ", address, " to give ", want), func() bool {
		var code int
		code, body = fetch(http.MethodGet, address, "/healthz")
		return code == want
	})
	return body
}

// scrape maps "family label-value…" to each sample, as Prometheus reads them.
func scrape(t *testing.T, address string) map[string]float64 {
	t.Helper()
	_, body := fetch(http.MethodGet, address, "/metrics")
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(body))
	if err != nil {
		t.Fatalf("%v\n%s", err, body)
	}
	samples := map[string]float64{}
	for name, family := range families {
		for _, sample := range family.GetMetric() {
			key := name
			for _, label := range sample.GetLabel() {
				key += " " + label.GetValue()
			}
			if _, twice := samples[key]; twice {
				t.Errorf("two samples of %s", key)
			}
			samples[key] = sample.GetGauge().GetValue() + sample.GetCounter().GetValue()
		}
	}
	return samples
}

func serving(address, programs string) string {
	return fmt.Sprintf("metrics = %q\n%s", address, programs)
}

const sleeper = `
[[program]]
name = "web"
command = "sleep 1000"
`

func TestPrometheusReadsWhatStatusSays(t *testing.T) {
	t.Parallel()
	const odd = `größe"},x={'#=,`
	address := freeAddress(t, 1)
	site := tendtest.NewSite(t, serving(address, fmt.Sprintf(`
[[program]]
name = %q
command = "sleep 1000"
replicas = 2

[[program]]
name = "report"
command = "true"
every = "1h"

[[program]]
name = "yearly"
command = "false"
schedule = "@yearly"

[[program]]
name = "broken"
command = "exit 7"
max_restarts = 2
`, odd)))
	site.Run()
	replica := site.AwaitState(odd+":1", "running")
	report := site.AwaitProgram("report", "to succeed", func(p control.Program) bool { return !p.LastSuccess.IsZero() })
	site.AwaitState("broken", "failed")
	awaitHealth(t, address, http.StatusServiceUnavailable)

	samples := scrape(t, address)
	for key, want := range map[string]float64{
		"tend_config_error":                                  0,
		"tend_program_up " + replica.Name:                    1,
		"tend_program_state " + replica.Name + " running":    1,
		"tend_program_processes " + replica.Name:             1,
		"tend_program_up broken":                             0,
		"tend_program_down broken":                           1,
		"tend_program_restarts_total broken":                 2,
		"tend_program_last_exit_code broken":                 7,
		"tend_program_down report":                           0,
		"tend_program_last_success_timestamp_seconds report": float64(report.LastSuccess.UnixMilli()) / 1000,
		"tend_program_last_success_timestamp_seconds yearly": 0,
	} {
		if got, ok := samples[key]; !ok || got != want {
			t.Errorf("%s is %v (present: %v), want %v", key, got, ok, want)
		}
	}
	if samples["tend_program_resident_memory_bytes "+replica.Name] <= 0 {
		t.Error("a running program has no memory")
	}
	if samples["tend_program_next_run_timestamp_seconds report"] <= float64(report.LastSuccess.Unix()) {
		t.Error("the job's next run is not after its last")
	}
	documented := source(t, "docs/monitoring.md")
	for key := range samples {
		if name := strings.Fields(key)[0]; !strings.Contains(documented, "| `"+name+"` |") {
			t.Errorf("docs/monitoring.md lacks %s", name)
		}
	}
}

func TestHealthzAgreesWithStatus(t *testing.T) {
	t.Parallel()
	address := freeAddress(t, 2)
	site := tendtest.NewSite(t, serving(address, sleeper+"restart = \"never\"\n"))
	site.Run()
	agree := func(httpCode, exitCode int, body string) {
		t.Helper()
		if got := awaitHealth(t, address, httpCode); got != body {
			t.Errorf("/healthz says %q, want %q", got, body)
		}
		if got := site.Tend("status").Code; got != exitCode {
			t.Errorf("/healthz gives %d, and status exits with %d", httpCode, got)
		}
	}
	site.AwaitState("web", "running")
	agree(http.StatusOK, 0, "ok\n")
	site.Do("signal", "KILL", "web")
	site.AwaitState("web", "failed")
	agree(http.StatusServiceUnavailable, 3, "web failed\n")
	site.Do("start", "web")
	agree(http.StatusOK, 0, "ok\n")
	site.Do("stop", "web")
	agree(http.StatusOK, 0, "ok\n")
}

func TestThePortTakesNoOrders(t *testing.T) {
	t.Parallel()
	address := freeAddress(t, 3)
	site := tendtest.NewSite(t, serving(address, sleeper))
	site.Run()
	awaitHealth(t, address, http.StatusOK)
	for _, call := range [][2]string{{http.MethodPost, "/v1/stop?name=web"}, {http.MethodGet, "/v1/logs"}, {http.MethodPost, "/metrics"}} {
		if code, _ := fetch(call[0], address, call[1]); code != http.StatusNotFound {
			t.Errorf("%s gave %d", call, code)
		}
	}
}

func TestAReloadMovesThePortAndABadEditShows(t *testing.T) {
	t.Parallel()
	first, second := freeAddress(t, 4), freeAddress(t, 5)
	site := tendtest.NewSite(t, serving(first, sleeper))
	site.Run()
	web := site.AwaitState("web", "running")
	awaitHealth(t, first, http.StatusOK)

	site.Write("tend.toml", serving(second, sleeper))
	awaitHealth(t, second, http.StatusOK)
	awaitHealth(t, first, 0)

	site.Write("tend.toml", "metrics = [")
	testenv.Await(t, "the bad edit to show", func() bool { return scrape(t, second)["tend_config_error"] == 1 })

	site.Write("tend.toml", sleeper)
	awaitHealth(t, second, 0)
	if site.Program("web").PID != web.PID {
		t.Error("moving the port restarted a program")
	}
}

func TestATakenPortIsAWarningUntilItIsFree(t *testing.T) {
	t.Parallel()
	address, release := occupy(t, 6)
	site := tendtest.NewSite(t, serving(address, sleeper))
	site.Run()
	site.AwaitState("web", "running")
	testenv.Await(t, "a warning", func() bool { return strings.Contains(fmt.Sprint(site.Status().Warnings), address) })
	release()
	awaitHealth(t, address, http.StatusOK)
	testenv.Await(t, "the warning to go", func() bool { return len(site.Status().Warnings) == 0 })
}
