package shipping

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"tend/supervisor/testenv"
	"tend/supervisor/testenv/tendtest"
)

const imageConfig = `
[[program]]
name = "worker"
depends_on = "db"
command = ["busybox", "sh", "-c", '''
trap 'busybox sleep 0.2; echo finished my work; exit' TERM
echo "working as $(busybox id -u)"
while :; do busybox sleep 1000 & wait; done''']

[[program]]
name = "db"
command = ["busybox", "sh", "-c", '''
trap 'echo db is closed; exit' TERM
echo db is open
while :; do busybox sleep 1001 & wait; done''']
ready.log = "db is open"

[[program]]
name = "main"
command = "busybox sh -c 'exit 42'"
essential = true
autostart = "${RUN_MAIN:-no}"

[[program]]
name = "report"
command = "busybox true"
schedule = "@yearly"
timezone = "Europe/Berlin"
`

// An engine is podman with all its storage in a Site.
type engine struct {
	*tendtest.Site
	t *testing.T
}

func (e engine) command(args ...string) *exec.Cmd {
	return e.Command("podman", append([]string{
		"--root", e.Path("storage"), "--runroot", e.Path("run"), "--tmpdir", e.Path("tmp"), "--network-config-dir", e.Path("net"),
		// These need the least of the machine, which may be a container itself.
		"--storage-driver", "vfs", "--cgroup-manager", "cgroupfs", "--events-backend", "none", "--runtime", "runc",
	}, args...)...)
}

func (e engine) do(args ...string) string {
	e.t.Helper()
	p := e.Start(e.command(args...))
	if code := p.Wait(); code != 0 {
		e.t.Fatalf("podman %q exited with %d", args, code)
	}
	return p.Stdout()
}

// run starts a container that has nowhere at all to write.
func (e engine) run(args ...string) *tendtest.Process {
	return e.Start(e.command(slices.Concat([]string{
		"run", "--rm", "--pull", "never", "--network", "none", "--ulimit", "nofile=1024:4096", "--ulimit", "nproc=4096:4096",
		"--read-only", "--read-only-tmpfs=false", "--ipc", "none", "--cap-drop", "all", "--passwd=false",
	}, args)...))
}

func buildImage(t *testing.T) engine {
	t.Helper()
	testenv.NeedRoot(t)
	testenv.Need(t, "podman", "runc", "busybox")
	e := engine{tendtest.NewSite(t, ""), t}
	e.Write("build/Containerfile", source(t, "scripts/Containerfile"))
	e.Write("build/tend.toml", imageConfig)
	e.Must(os.Mkdir(e.Path("build/app"), 0o755))
	e.Must(e.Command("install", testenv.StaticBusybox(t), "build/app").Run())
	e.Must(e.Command("install", tendtest.Static(t), "build").Run())
	e.do("build", "--format", "docker", "--network", "none", "--tag", "app", "build")
	t.Cleanup(func() { _ = e.command("rm", "--all", "--force", "--time", "0").Run() })
	return e
}

func TestAScratchImageUnderPodman(t *testing.T) {
	t.Parallel()
	image := buildImage(t)

	t.Run("it runs read-only as any uid, answers exec, and stops gracefully", func(t *testing.T) {
		e, uid := engine{image.Site, t}, fmt.Sprint(2000+rand.IntN(60000))
		container := e.run("--name", "box", "--user", uid, "app")
		container.AwaitOutput("worker | working as " + uid)

		if status := e.do("exec", "box", "tend", "status"); strings.Count(status, " running ") != 2 {
			t.Errorf("tend status printed:\n%s", status)
		}
		if log := e.do("exec", "--user", "0", "box", "tend", "logs", "db"); !strings.Contains(log, "db is open") {
			t.Errorf("for root, tend logs printed:\n%s", log)
		}
		e.do("healthcheck", "run", "box")

		e.do("stop", "--time", "100", "box")
		if code := container.Wait(); code != 0 {
			t.Errorf("the container exited with %d", code)
		}
		if want := "worker | finished my work\ndb | db is closed\n"; !strings.HasSuffix(container.Stdout(), want) {
			t.Errorf("its output does not end in %q", want)
		}
	})

	t.Run("an essential program's code is the container's", func(t *testing.T) {
		if code := image.run("--env", "RUN_MAIN=yes", "app").Wait(); code != 42 {
			t.Errorf("the container exited with %d", code)
		}
	})

	t.Run("tend is podman's init", func(t *testing.T) {
		container := image.run("--name", "init", "--init", "--init-path", tendtest.Static(t), "--entrypoint", "busybox", "app", "sh", "-c", `
			trap 'exit 9' TERM
			orphan=$(busybox sh -c 'busybox true & echo $!')
			while [ -e /proc/$orphan ]; do busybox sleep 0.01; done
			busybox sleep 1000 &
			echo "reaped by $(/proc/1/exe --version)"
			wait`)
		container.AwaitOutput("reaped by tend version")
		engine{image.Site, t}.do("stop", "--time", "100", "init")
		if code := container.Wait(); code != 9 {
			t.Errorf("the container exited with %d", code)
		}
	})
}
