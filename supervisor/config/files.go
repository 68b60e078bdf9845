package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// ErrNotFound means that no config was named, and none is in a usual place.
var ErrNotFound = errors.New("no config")

// Find returns the path of the config: flag, else $TEND_CONFIG, ./tend.toml or
// /etc/tend/tend.toml. It is absolute, with links not followed. A file that is
// named need not exist.
func Find(flag string) (string, error) {
	if named := cmp.Or(flag, os.Getenv("TEND_CONFIG")); named != "" {
		return filepath.Abs(named)
	}
	const system = "/etc/tend/tend.toml"
	for _, path := range []string{"tend.toml", system} {
		if _, err := os.Lstat(path); err == nil {
			return filepath.Abs(path)
		}
	}
	return "", fmt.Errorf("%w at ./tend.toml or %s: write one, or name it with -c FILE or TEND_CONFIG", ErrNotFound, system)
}

// Sources says what a config was read from.
type Sources struct {
	// Patterns are absolute globs, with literal paths escaped, for the main
	// file, the includes and the env files, whether they exist or not.
	Patterns []string
	Digest   [32]byte // of all names and bytes read
}

func (l *loader) watch(pattern string) {
	if !l.watched[pattern] {
		l.watched[pattern] = true
		l.patterns = append(l.patterns, pattern)
	}
}

// readFile returns the text of a config or env file. Its errors don't name path.
func (l *loader) readFile(path string) (string, error) {
	data, err := readAtMost(path, maxBytes-l.bytes)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	l.bytes += int64(len(data))
	l.digest.Write(appendTexts(nil, 'f', path, fmt.Sprint(len(data), err)))
	l.digest.Write(data)

	text := normalize(string(data))
	switch {
	case err != nil:
		return "", err
	case strings.Contains(text, "\x00"):
		return "", errors.New("the file has NUL bytes: save it as UTF-8")
	case strings.TrimSpace(text) == "": // a save in progress looks like this
		return "", errors.New("the file is empty: if it is meant to be, put a # comment in it")
	}
	return text, nil
}

// normalize drops a byte order mark, and ends every line with a newline alone.
func normalize(text string) string {
	text = strings.ReplaceAll(strings.TrimPrefix(text, "\uFEFF"), "\r\n", "\n")
	return strings.ReplaceAll(text, "\r", "\n")
}

func readAtMost(path string, limit int64) ([]byte, error) {
	// Opening a FIFO would otherwise wait for a writer.
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil {
		return nil, err
	} else if info.IsDir() {
		return nil, errors.New("it is a folder: name a file, or include its files with a glob")
	} else if !info.Mode().IsRegular() {
		return nil, errors.New("not a regular file, so it could not be read again at a reload")
	}
	data, err := io.ReadAll(io.LimitReader(f, limit+1))
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("too large: a config can have %v, with its includes and env files", Size(maxBytes))
	}
	return data, err
}

// matches returns the files that an include names. A glob passes over folders,
// and the hidden files and backups that editors leave.
func matches(pattern string) ([]string, error) {
	paths, err := filepath.Glob(pattern)
	if dir := filepath.Dir(pattern); len(paths) == 0 && !strings.ContainsAny(dir, globChars) {
		// Glob is silent about a folder it can't list, which would look like
		// the removal of all its programs.
		if _, err := os.ReadDir(dir); errors.Is(err, fs.ErrPermission) {
			return nil, fs.ErrPermission
		}
	}
	wantsHidden := strings.HasPrefix(filepath.Base(pattern), ".")
	var files []string
	for _, path := range paths {
		name := filepath.Base(path)
		if name[0] == '.' && !wantsHidden || name[0] == '#' || strings.HasSuffix(name, "~") {
			continue
		}
		if info, err := os.Stat(path); err != nil || !info.IsDir() {
			files = append(files, path)
		}
	}
	return files, err
}
