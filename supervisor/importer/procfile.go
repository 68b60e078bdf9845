package importer

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"tend/supervisor/importer/draft"
)

// foreman gives the first process this port, and each later one a step more.
const firstPort, portStep = 5000, 100

type process struct {
	statement
	name, command string
}

func cutProcess(line string) (name, command string, ok bool) {
	name, command, ok = strings.Cut(line, ":")
	name = strings.TrimSpace(name)
	return name, strings.TrimSpace(command), ok && draft.Only(name, "_-.")
}

func importProcfile(src draft.Source) (*draft.Draft, error) {
	d := new(draft.Draft)
	processes, index, err := readProcfile(src, d)
	if err != nil {
		return nil, err
	}
	if err := setAppFolder(&d.Defaults, filepath.Dir(src.Name)); err != nil {
		return nil, err
	}
	_, hasRelease := index["release"]
	_, hasWeb := index["web"]
	port := firstPort
	if hasWeb {
		port += portStep
	}
	for _, p := range processes {
		t := &draft.Table{Comments: p.comments}
		shell := defaultShell
		if parseScript(p.command).needsBash {
			shell = "bash"
			t.Note(p.Place, "the command is given to bash, as on Heroku, since /bin/sh may not understand it")
		}
		setCommand(t, p.Place, shell, p.command)
		if p.name == "release" {
			t.Set("oneshot", draft.Bool(true))
		} else if hasRelease {
			t.Set("depends_on", draft.Strings("release"))
		}
		// A web process may read PORT without the command showing it.
		usesPort := strings.Contains(p.command, "$PORT") || strings.Contains(p.command, "${PORT}")
		switch {
		case p.name == "web" && strings.Contains(p.command, "${PORT:-"):
		case p.name == "web" || usesPort && port == firstPort:
			t.Set("env.PORT", draft.String(fmt.Sprintf("${PORT:-%d}", firstPort)))
			port = max(port, firstPort+portStep)
		case usesPort:
			t.Set("env.PORT", draft.Int(port))
			port += portStep
		}
		if err := d.Add(p.name, t); err != nil {
			return nil, p.Errorf("%w", err)
		}
		if t.Name != p.name {
			t.Note(p.Place, "%q can't be a program's name, so this one is %q", p.name, t.Name)
		}
	}
	return d, nil
}

// readProcfile returns the processes, and the position of each by name. Like
// foreman it passes over other lines, but not in silence.
func readProcfile(src draft.Source, d *draft.Draft) ([]process, map[string]int, error) {
	lines, err := statements(src)
	if err != nil {
		return nil, nil, err
	}
	var processes []process
	index := map[string]int{}
	for _, line := range lines {
		name, command, ok := cutProcess(line.Text)
		if !ok || command == "" {
			d.Top.Note(line.Place, `line %d is left out: it is not "name: command"`, line.Line.Line)
			continue
		}
		p := process{line, name, command}
		if i, repeated := index[name]; repeated {
			d.Top.Note(processes[i].Place, "an earlier %q is left out: the last one counts", name)
			processes[i] = p
			continue
		}
		index[name] = len(processes)
		processes = append(processes, p)
	}
	if len(processes) == 0 {
		return nil, nil, fmt.Errorf(`%s: no process to import: a Procfile has lines of "name: command"`, src.Name)
	}
	return processes, index, nil
}

// setAppFolder has the programs run in the Procfile's folder, with its .env,
// given that the config will be saved in the working directory.
func setAppFolder(defaults *draft.Table, folder string) error {
	cwd, err := os.Getwd()
	if err != nil {
		return err
	}
	if !filepath.IsAbs(folder) {
		folder = filepath.Join(cwd, folder)
	}
	envFile := ".env"
	if folder != cwd {
		defaults.Set("dir", draft.String(draft.Escape(folder)))
		envFile = filepath.Join(folder, envFile)
	}
	if info, err := os.Stat(envFile); err == nil && !info.IsDir() {
		defaults.Set("env_file", draft.String(draft.Escape(envFile)))
	}
	return nil
}
