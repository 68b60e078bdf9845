package config

import (
	"reflect"
	"strings"
	"testing"
)

func TestDiff(t *testing.T) {
	only := []string{"web"}
	restarted, updated := Changes{Restarted: only}, Changes{Updated: only}
	job := "schedule = '@daily'\ntimezone = 'Europe/Berlin'\nduplicate_match = 'a'"
	dir := t.TempDir()
	for _, c := range []struct {
		from, to string
		want     Changes
	}{
		{everyKey, everyKey + "# note", Changes{}},
		{web + job, web + job, Changes{}},
		{web + "stop_timeout = 60", web + "stop_timeout = '1m'", Changes{}},
		{web, "log_level = 'debug'\n" + web, Changes{Settings: true}},
		{web + program("a", ""), program("b", "") + web, Changes{Added: []string{"b"}, Removed: []string{"a"}}},
		{web + job, web + strings.Replace(job, "Berlin", "Kyiv", 1), updated},
		{web + job, web + strings.Replace(job, "'a'", "'b'", 1), updated},
		{web, web + "replicas = 2", updated},
		{web, web + "replicas = 0\nnice = 1", updated},
		{web, web + "autostart = false", updated},
		{web + program("a", ""), web + "depends_on = 'a'\n" + program("a", ""), updated},
		{web, web + "dir = '.'", updated},
		{web, strings.Replace(web, "serve", "exec serve", 1), updated},
		{web, strings.Replace(web, "serve", "serve -x", 1), restarted},
		{web, strings.Replace(web, "serve", "A=1 serve", 1), restarted},
		{web + "replicas = 2\nenv.A = '0'", web + "replicas = 2\nenv.A = '${TEND_REPLICA}'", restarted},
		{web, web + "dir = 'x'", restarted},
		{web, web + "user = 0", restarted},
		{web, web + "umask = 0", restarted},
		{web, web + "nice = 0", restarted},
		{web, web + "limits.core = 0", restarted},
		{web, web + "listen = 80", restarted},
		{web, web + "ready.notify = true", restarted},
		{web, web + "cluster_lock = 'postgres://h'", restarted},
	} {
		from := mustLoad(t, write(t, dir, c.from), Options{})
		equal(t, c.to, Diff(from, mustLoad(t, write(t, dir, c.to), Options{})), c.want)
	}
}

// A tend that is upgraded compares these with the ones in its state file, so a
// change to them restarts every program.
func TestDigestsNeverChange(t *testing.T) {
	p := loadSpec(t, everyKey).Process
	equal(t, "Digest", p.Digest(), "09ff3db4b0e01edd")
	equal(t, "EnvID", p.EnvID(), "5bd779deb9611bab")
	equal(t, "the fields of Process, each of which encode must consider", reflect.TypeFor[Process]().NumField(), 11)
}

func TestDigestKeepsArgumentsApart(t *testing.T) {
	a, b := Process{Command: Command{Args: []string{"ab", "c"}}}, Process{Command: Command{Args: []string{"a", "bc"}}}
	equal(t, "same Digest", a.Digest() == b.Digest(), false)
	equal(t, "same EnvID", a.EnvID() == b.EnvID(), true)
}
