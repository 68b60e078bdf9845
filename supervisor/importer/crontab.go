package importer

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/user"
	"slices"
	"strings"
	"time"

	"tend/supervisor/importer/draft"
	"tend/supervisor/schedule"
)

// crontab converts entries in order, since a variable holds for those below it.
type crontab struct {
	draft      *draft.Draft
	userColumn bool
	env        map[string]string // set since the first entry; those before it are defaults
	shell      string
	zone       string
	dirs       map[string]string // by user
}

func importCrontab(src draft.Source, kind Kind) (*draft.Draft, error) {
	lines, err := statements(src)
	if err != nil {
		return nil, err
	}
	if kind == Crontab {
		if kind, err = crontabKind(src.Name, lines); err != nil {
			return nil, err
		}
	}
	c := crontab{new(draft.Draft), kind == SystemCrontab, map[string]string{}, defaultShell, "", map[string]string{}}
	for _, line := range lines {
		if name, value, ok := cutVariable(line.Text); ok {
			err = c.setVariable(line.Place, name, value)
		} else {
			err = c.addEntry(line)
		}
		if err != nil {
			return nil, line.Errorf("%w", err)
		}
	}
	if c.draft.Empty() {
		return nil, fmt.Errorf("%s: no entry to import: a crontab has lines of five time fields and a command", src.Name)
	}
	c.draft.Share("user", "dir", "timezone")
	return c.draft, nil
}

func cutVariable(line string) (name, value string, ok bool) {
	name, value, ok = strings.Cut(line, "=")
	name = unquote(strings.TrimSpace(name))
	return name, unquote(strings.TrimSpace(value)), ok && draft.Only(name, "_-.")
}

func unquote(s string) string {
	if n := len(s); n >= 2 && s[0] == s[n-1] && (s[0] == '"' || s[0] == '\'') {
		return s[1 : n-1]
	}
	return s
}

func (c *crontab) setVariable(at draft.Place, name, value string) error {
	switch name {
	case "CRON_TZ":
		if _, err := time.LoadLocation(value); err != nil {
			return fmt.Errorf("CRON_TZ: %w; write a name such as Europe/Paris", err)
		}
		c.zone = value
		return nil
	case "MAILTO", "MAILFROM", "CONTENT_TYPE", "CONTENT_TRANSFER_ENCODING":
		if value != "" {
			c.draft.Note(at, "%s is left out: tend sends no mail. Output goes to its log, and on_failure can run a mailer", name)
		}
		return nil
	case "RANDOM_DELAY", "START_HOURS_RANGE":
		c.draft.Note(at, "%s is left out: jobs start on time", name)
		return nil
	case "SHELL":
		c.shell = cmp.Or(value, defaultShell)
	case "TZ":
		if c.zone == "" {
			c.draft.Note(at, "TZ is set for the commands only, as by Debian's cron; set timezone if the schedules are in it too")
		}
	}
	if strings.Contains(value, "$") {
		c.draft.Note(at, "cron does not expand the $ in %s, so it is kept as text; write ${NAME} for tend to expand it", name)
	}
	c.env[name] = value
	return nil
}

// cutField returns the first word of s, and the rest.
func cutField(s string) (field, rest string) {
	if i := strings.IndexAny(s, " \t"); i >= 0 {
		return s[:i], strings.TrimLeft(s[i:], " \t")
	}
	return s, ""
}

func startsEntry(line string) bool {
	line = strings.TrimPrefix(line, "-")
	return line != "" && strings.IndexByte("0123456789*@~", line[0]) >= 0
}

// cutSchedule returns an entry's time fields, and the rest.
func cutSchedule(line string) (fields []string, rest string) {
	rest = strings.TrimPrefix(line, "-") // asks cronie not to log the run
	count := 5
	if strings.HasPrefix(rest, "@") {
		count = 1
	}
	fields = make([]string, count)
	for i := range fields {
		fields[i], rest = cutField(rest)
	}
	return fields, rest
}

func (c *crontab) addEntry(line statement) error {
	if !startsEntry(line.Text) {
		return errors.New("neither NAME=value nor an entry, which begins with five time fields or a word such as @daily")
	}
	fields, command := cutSchedule(line.Text)
	if next, _ := cutField(command); next != "" && strings.Trim(next, "0123456789*?/,-") == "" && next[0] != '/' {
		return errors.New("more than five time fields: remove the seconds or the year")
	}
	var owner string
	if c.userColumn {
		if owner, command = cutField(command); command != "" && !couldBeUser(owner) {
			return fmt.Errorf("no user after the time fields; if the file has no user column, give --from %s", UserCrontab)
		}
	}
	if command == "" {
		return errors.New("the line ends before its command")
	}
	expr := strings.Join(fields, " ")
	atBoot := expr == "@reboot"
	if _, err := schedule.Parse(expr, time.UTC); err != nil && !atBoot {
		if !neverDue(fields) {
			return err
		}
		c.draft.Note(line.Place, "left out, since its date never comes: %s", line.Text)
		return nil
	}

	t := &draft.Table{Comments: line.comments}
	s := setCommand(t, line.Place, c.shell, feedInput(t, line.Place, command))
	if atBoot {
		t.Set("oneshot", draft.Bool(true))
	} else {
		t.Set("schedule", draft.String(expr))
		if c.zone != "" {
			t.Set("timezone", draft.String(c.zone))
		}
	}
	if owner != "" {
		t.Set("user", draft.String(owner))
	}
	t.Set("dir", draft.String(c.dir(owner)))
	c.setEnv(t)
	return c.draft.Add(s.name(), t)
}

// neverDue recognises 31 February and the like, which people use to disable an entry.
func neverDue(fields []string) bool {
	if len(fields) == 1 {
		return false
	}
	for _, i := range []int{2, 3} {
		wider := slices.Clone(fields)
		wider[i] = "*"
		if _, err := schedule.Parse(strings.Join(wider, " "), time.UTC); err != nil {
			return false
		}
	}
	return true
}

// dir is where cron runs a user's commands: at home, if there is one.
func (c *crontab) dir(owner string) string {
	if _, known := c.dirs[owner]; !known {
		c.dirs[owner] = "${HOME:-/}"
		if u, err := user.Lookup(owner); err == nil {
			if _, err := os.Stat(u.HomeDir); errors.Is(err, os.ErrNotExist) {
				c.dirs[owner] = "/"
			}
		}
	}
	return c.dirs[owner]
}

func (c *crontab) setEnv(t *draft.Table) {
	first := c.draft.Empty()
	if first {
		t = &c.draft.Defaults
	}
	for _, name := range slices.Sorted(maps.Keys(c.env)) {
		t.Set(draft.EnvKey(name), draft.String(draft.Escape(c.env[name])))
	}
	if first {
		clear(c.env)
	}
}

// feedInput applies cron's rule that a bare % ends the command, and that the
// rest is its input, with a line break for each further %.
func feedInput(t *draft.Table, at draft.Place, command string) string {
	lines := strings.Split(strings.NewReplacer(`\\`, `\\`, `\%`, "%", "%", "\n").Replace(command), "\n")
	if len(lines) == 1 {
		return lines[0]
	}
	head, input := strings.TrimSpace(lines[0]), lines[1:]
	if input[len(input)-1] == "" && len(input) > 1 {
		input = input[:len(input)-1]
	}
	feed := []string{`printf '%s\n'`}
	for _, line := range input {
		feed = append(feed, draft.ShellQuote(line))
	}
	piped := strings.Join(feed, " ") + " | (" + head + ")"
	if !parseScript(piped).valid {
		t.Note(at, "the %% is kept as text, as BusyBox's cron keeps it; other crons cut the command short there")
		return strings.Join(lines, "%")
	}
	t.Note(at, "cron feeds what follows a bare %% to the command, and so does this pipe; if a percent sign was meant, undo it")
	return piped
}
