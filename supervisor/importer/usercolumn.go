package importer

import (
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"

	"tend/supervisor/importer/draft"
)

// Names that are recognised wherever the crontab is imported, installed or not.
const (
	commonUsers    = "root nobody www-data daemon apache"
	commonCommands = preludes + " " + wrappers + " curl wget echo find rm docker rsync python3 if for"
)

// crontabKind tells whether the entries have a user column. Nothing in the
// format marks one, so it goes by where the file is kept and then by the word
// after each schedule, and it refuses to guess.
func crontabKind(path string, lines []statement) (Kind, error) {
	if abs, err := filepath.Abs(path); err == nil {
		switch {
		case abs == "/etc/crontab" || filepath.Base(filepath.Dir(abs)) == "cron.d":
			return SystemCrontab, nil
		case strings.HasPrefix(abs, "/var/spool/cron/"):
			return UserCrontab, nil
		}
	}
	var first *statement
	signs, seen := map[Kind]bool{}, map[string]bool{}
	for _, line := range lines {
		if _, _, isVariable := cutVariable(line.Text); isVariable || !startsEntry(line.Text) {
			continue
		}
		if first == nil {
			first = &line
		}
		_, rest := cutSchedule(line.Text)
		word, rest := cutField(rest)
		if !couldBeUser(word) || rest == "" || strings.IndexByte("-<>|&;", rest[0]) >= 0 || strings.HasPrefix(rest, "2>") {
			signs[UserCrontab] = true
		} else if !seen[word] {
			seen[word] = true
			signs[kindByName(word)] = true
		}
	}
	switch {
	case first == nil || signs[UserCrontab] && !signs[SystemCrontab]:
		return UserCrontab, nil
	case signs[SystemCrontab] && !signs[UserCrontab]:
		return SystemCrontab, nil
	}
	return "", first.Errorf("it is ambiguous whether the word after each schedule is a user or the command: "+
		"give --from %s if the file has a user column, or --from %s if not", SystemCrontab, UserCrontab)
}

func couldBeUser(word string) bool {
	return draft.Only(word, "_-.") && strings.IndexByte("-.0123456789", word[0]) < 0
}

// kindByName returns Crontab for a word that is both a user and a command, or neither.
func kindByName(word string) Kind {
	if among(commonUsers, word) {
		return SystemCrontab
	}
	_, noUser := user.Lookup(word)
	_, noCommand := exec.LookPath(word)
	isUser, isCommand := noUser == nil, noCommand == nil || among(commonCommands, word)
	switch {
	case isUser == isCommand:
		return Crontab
	case isUser:
		return SystemCrontab
	}
	return UserCrontab
}
