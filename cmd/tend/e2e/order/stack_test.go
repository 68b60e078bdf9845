package order

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"tend/cmd/tend/e2e/work"
	"tend/supervisor/testenv"
	"tend/supervisor/testenv/postgres"
	"tend/supervisor/testenv/tendtest"
)

const stack = `
[[program]]
name = "nginx"
command = "nginx -p $PWD -e stderr -c nginx.conf"
depends_on = "app"
ready.unix = "front.sock"
stop_signal = "QUIT"

[[program]]
name = "app"
command = "gunicorn --preload --bind unix:app.sock app:app"
depends_on = "migrate"
ready.notify = true

[[program]]
name = "migrate"
command = "$PSQL -v ON_ERROR_STOP=1 -f migration.sql"
depends_on = "db"
oneshot = true
essential = true

[[program]]
name = "db"
command = '$PGBIN/postgres -D data -h "" -k $PGHOST -c fsync=off -c shared_buffers=8MB'
user = "${DB_USER}"
ready.exec = "$PGBIN/pg_isready"
stop_signal = "INT"
`

func newStack(t *testing.T, migration string) work.Bench {
	testenv.Need(t, "nginx", "gunicorn")
	initdb, err := exec.LookPath(postgres.Program(t, "initdb"))
	b := work.New(t, stack)
	b.Must(err)
	b.Install("order/app.py", "order/nginx.conf")

	cmd, user := b.Command(initdb, "-D", "data", "-U", "app", "--auth=trust", "--no-sync", "--no-locale"), ""
	if os.Geteuid() == 0 { // which PostgreSQL refuses
		testenv.NeedRoot(t)
		cmd.SysProcAttr, user = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}, "65534:65534"
	}
	work.Exits(t, b.Start(cmd), 0)
	b.Env = append(b.Env, "PGBIN="+filepath.Dir(initdb), "PSQL="+postgres.Program(t, "psql"), "DB_USER="+user,
		"PGHOST="+b.Dir, "PGUSER=app", "PGDATABASE=postgres")
	b.Write("migration.sql", migration)
	return b
}

func TestAStackComesUpInOrderAndGoesDownInReverse(t *testing.T) {
	t.Parallel()
	b := newStack(t, "CREATE TABLE greetings AS SELECT 'hello' AS text")
	tend := b.Run()
	b.AwaitState("nginx", "running")
	expectAnswer(t, b.Path("front.sock"), "/greeting", "hello")

	var request sync.WaitGroup
	request.Go(func() { expectAnswer(t, b.Path("app.sock"), "/slow/greeting", "hello") })
	b.AwaitFile("events", "working")
	tend.Signal(syscall.SIGTERM)
	tend.AwaitOutput("Handling signal: term")
	work.AwaitReason(b.Site, "db", "stops after app")
	b.Finish()
	request.Wait()

	work.Exits(t, tend, 0)
	expectLog(t, tend,
		"db: ready", "migrate: started", "migrate: ended with exit code 0", "app: started", "app: ready", "nginx: started",
		"nginx: stopping with SIGQUIT", "nginx: stopped", "app: stopping", "app: stopped", "db: stopping", "db: stopped")
}

func TestAnEssentialMigrationThatFailsEndsTendWithItsCode(t *testing.T) {
	t.Parallel()
	b := newStack(t, "SELECT nonsense")
	tend := b.Start(b.Command("tend", "run"))
	work.Exits(t, tend, 3, `column "nonsense" does not exist`)
	expectLog(t, tend, "migrate: ended with exit code 3", "db: stopping", "db: stopped")
	if strings.Contains(tend.Stderr(), "app: started") {
		t.Error("the app was started")
	}
}

func TestAProgramSaysWhatHoldsItUpAndStartsOnceThatIsMended(t *testing.T) {
	t.Parallel()
	config := `
[[program]]
name = "migrate"
command = "%s"
oneshot = true

[[program]]
name = "app"
command = "sleep 1000"
depends_on = "migrate"
`
	s := tendtest.NewSite(t, fmt.Sprintf(config, "false"))
	s.Run()
	work.AwaitReason(s, "app", "waits for migrate, which has failed")
	work.Ends(t, s.Tend("start", "app"), 1, "waits for migrate")
	work.Ends(t, s.Tend("status"), 3, "waiting")

	s.Write("tend.toml", fmt.Sprintf(config, "true"))
	s.AwaitState("app", "running")
	work.Ends(t, s.Tend("status"), 0, "done")
}

func TestAProgramIsNotRestartedWithWhatItDependsOn(t *testing.T) {
	t.Parallel()
	s := tendtest.NewSite(t, `
[[program]]
name = "setup"
command = "echo ran >> runs"
oneshot = true

[[program]]
name = "db"
command = "sleep 1000"

[[program]]
name = "app"
command = "sleep 1001"
depends_on = ["db", "setup"]
`)
	s.Run()
	app := s.AwaitState("app", "running").PID
	s.Do("restart", "db")
	s.Must(syscall.Kill(s.AwaitState("db", "running").PID, syscall.SIGKILL))
	work.AwaitReason(s, "db", "SIGKILL")
	s.Do("stop", "db")
	s.Do("reload")
	if now := s.Program("app").PID; now != app || s.Read("runs") != "ran\n" {
		t.Errorf("app was pid %d and is %d; the oneshot's runs: %q", app, now, s.Read("runs"))
	}

	s.Do("start", "setup")
	if got := s.Read("runs"); got != "ran\nran\n" {
		t.Errorf("once start has returned, the oneshot's runs are %q", got)
	}
}

func TestBadDependenciesAreConfigErrors(t *testing.T) {
	t.Parallel()
	config := ""
	for name, need := range map[string]string{"aa": "bb", "bb": "cc", "cc": "aa", "web": "databse", "database": ""} {
		config += fmt.Sprintf("[[program]]\nname = %q\ncommand = 'true'\ndepends_on = %q\n", name, need)
	}
	work.Ends(t, tendtest.NewSite(t, config).Tend("run"), 2, "aa -> bb", "bb -> cc", "cc -> aa", `"databse"`, `"database"`)
}

func TestIndependentProgramsAllStopAtOnce(t *testing.T) {
	t.Parallel()
	config := ""
	for n := range 10 {
		config += fmt.Sprintf("[[program]]\nname = 'p%d'\ncommand = './linger.pl %[1]d'\nready.log = 'up'\n", n)
	}
	s := tendtest.NewSite(t, config)
	s.Write("linger.pl", `#!/usr/bin/perl
# Takes two seconds to stop, from when all ten have been told to.
$SIG{TERM} = sub {
    mkdir "told.@ARGV";
    select undef, undef, undef, 0.05 until 10 == (() = glob 'told.*');
    sleep 2;
    exit;
};
warn "up\n";
sleep 1 while 1;
`)
	tend := s.Run()
	s.Do("start", "all")
	tend.Signal(syscall.SIGTERM)
	work.Exits(t, tend, 0)
}
