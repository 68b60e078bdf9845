package importer_test

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"tend/supervisor/config"
	"tend/supervisor/importer"
	"tend/supervisor/importer/draft"
	"tend/supervisor/testenv"
)

// process is what supervisor and tend must agree on.
type process struct {
	Args        []string
	Env         map[string]string
	Dir, User   string
	StopSignal  int
	StopSeconds float64
	StopTree    bool
}

// String leaves out a USER that names the process's user, which tend sets unasked.
func (p process) String() string {
	if uid(p.Env["USER"]) == p.User {
		delete(p.Env, "USER")
	}
	return string(must(json.Marshal(p)))
}

func filesIn(dir string) []string {
	var paths []string
	must(0, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

// environFor gives each variable in a folder's files a value that suits its most demanding use.
func environFor(dir string) []string {
	var all string
	for _, path := range filesIn(dir) {
		all += string(must(os.ReadFile(path))) + "\n"
	}
	values := map[string]string{}
	for _, use := range [][2]string{
		{"", "one two"}, {"environment|directory|files|std", "/some/where"}, {"user", "daemon"},
		{"numprocs|st[a-z]*secs|stopsignal|priority|startretries", "2"}, {"auto|nodaemon", "true"},
	} {
		// A key's line, and the indented lines that continue it.
		for _, setting := range regexp.MustCompile(`(?im)^ *(`+use[0]+`).*(\n[ \t].*)*`).FindAllString(all, -1) {
			for _, match := range regexp.MustCompile(`%\(ENV_(\w+)\)`).FindAllStringSubmatch(setting, -1) {
				values[match[1]] = use[1]
			}
		}
	}
	var environ []string
	for name, value := range values {
		environ = append(environ, name+"="+value)
	}
	return environ
}

// uid makes up a number for a user that this machine lacks.
func uid(name string) string {
	if u, err := user.Lookup(name); err == nil {
		return u.Uid
	} else if _, err := strconv.Atoi(name); err == nil || name == "" {
		return name
	}
	return fmt.Sprint(100_000 + crc32.ChecksumIEEE([]byte(name))%100_000)
}

func loadAnywhere(t *testing.T, d *draft.Draft, environ []string) *config.Config {
	t.Helper()
	userKey := regexp.MustCompile(`(?m)^user = "[^$"]+"`)
	return load(t, userKey.ReplaceAllStringFunc(d.TOML(), func(line string) string {
		return fmt.Sprintf("user = %q", uid(strings.Split(line, `"`)[1]))
	}), environ...)
}

func byTend(cfg *config.Config) []process {
	var all []process
	for _, p := range cfg.Programs {
		for _, spec := range p.Replicas {
			got := process{
				Args: spec.Process.Command.Args, Env: map[string]string{},
				StopSignal: int(spec.StopSignal), StopSeconds: spec.StopTimeout.Seconds(), StopTree: spec.StopScope == config.StopTree,
			}
			for _, pair := range slices.Concat(spec.Process.Env, spec.Process.Command.Env) {
				name, value, _ := strings.Cut(string(pair), "=")
				got.Env[name] = value
			}
			if spec.Process.DirGiven {
				got.Dir = spec.Process.Dir
			}
			if u := spec.Process.User; u != nil {
				got.User = fmt.Sprint(u.UID)
			}
			all = append(all, got)
		}
	}
	return all
}

// bySupervisor resolves a relative directory as if supervisord had been started in cwd.
func bySupervisor(t *testing.T, path, cwd string, environ []string) []process {
	t.Helper()
	var complaint strings.Builder
	cmd := exec.Command("/usr/bin/python3", "-Xutf8", filepath.Join(samples, "parse.py"), path)
	cmd.Env, cmd.Stderr = environ, &complaint
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("supervisor's parser: %v\n%s", err, &complaint)
	}
	var all []process
	must(0, json.Unmarshal(out, &all))
	for i, p := range all {
		all[i].User = uid(p.User)
		if filepath.IsAbs(p.Dir) {
			all[i].Dir = filepath.Clean(p.Dir)
		} else if p.Dir != "" {
			all[i].Dir = filepath.Join(cwd, p.Dir)
		}
	}
	return all
}

func compare(t *testing.T, path string, d *draft.Draft, environ []string) {
	t.Helper()
	cfg := loadAnywhere(t, d, environ)
	surplus := map[string]int{}
	for _, p := range byTend(cfg) {
		surplus[p.String()]++
	}
	for _, p := range bySupervisor(t, path, filepath.Dir(cfg.Path), environ) {
		surplus[p.String()]--
	}
	for p, n := range surplus {
		if n > 0 {
			t.Errorf("only tend has       %s", p)
		} else if n < 0 {
			t.Errorf("only supervisor has %s", p)
		}
	}
}

// TestAgreesWithSupervisor also takes the files under $TEND_IMPORT_CORPUS.
// Those that are not supervisord's need only give a valid config.
func TestAgreesWithSupervisor(t *testing.T) {
	testenv.Need(t, "supervisord", "/usr/bin/python3")
	for _, path := range must(filepath.Glob(samples + "/*.conf")) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			compare(t, path, must(importer.Import(must(draft.ReadFile(path)), "")), environFor(samples))
		})
	}
	corpus := os.Getenv("TEND_IMPORT_CORPUS")
	if corpus == "" {
		return
	}
	environ := environFor(corpus)
	for _, path := range filesIn(corpus) {
		if ext := filepath.Ext(path); ext == ".md" || ext == ".tsv" {
			continue
		}
		t.Run(filepath.Base(path), func(t *testing.T) {
			d, err := importer.Import(must(draft.ReadFile(path)), "")
			switch {
			case err != nil && strings.HasSuffix(err.Error(), "no [program:NAME] section to import"):
				if found := bySupervisor(t, path, "/", environ); len(found) > 0 {
					t.Errorf("%v, but supervisor has %v", err, found)
				}
			case err != nil:
				t.Error(err)
			case strings.Contains(string(must(os.ReadFile(path))), "[program:"):
				compare(t, path, d, environ)
			default:
				loadAnywhere(t, d, environ)
			}
		})
	}
}

func TestAgreesOnRandomSyntax(t *testing.T) {
	testenv.Need(t, "supervisord", "/usr/bin/python3")
	pieces := rapid.SliceOfN(rapid.SampledFrom([]string{
		"a", "b", "é", " ", " ", "\n  ", "'", `"`, `\`, ";", "#", "$", "${X}", "%%", "=", ",", "*", "~", "`", "{", "}", "(", "&",
		"%(ENV_X)s", "%(program_name)s", ",K=", `,L="`, `",M=`,
	}), 1, 10)
	var conf strings.Builder
	for seed := range 3000 {
		value := strings.Join(pieces.Example(seed), "")
		section := fmt.Sprintf("[program:p%d]\ncommand=/bin/app %[1]d %s\n", seed, value)
		if seed%2 == 0 {
			section = fmt.Sprintf("[program:p%d]\ncommand=/bin/app %[1]d\nenvironment=A=%s\n", seed, value)
		}
		if _, err := importText(section, ""); err == nil {
			conf.WriteString(section)
		}
	}
	path := filepath.Join(t.TempDir(), "random.conf")
	must(0, os.WriteFile(path, []byte(conf.String()), 0o600))
	compare(t, path, must(importer.Import(must(draft.ReadFile(path)), "")), []string{"X=value"})
}
