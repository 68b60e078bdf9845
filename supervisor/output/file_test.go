package output

import (
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"tend/supervisor/config"
	"tend/supervisor/testenv"
)

// generations returns the text of a log's files, oldest first.
func (r *rig) generations(name, suffix string) []string {
	current, err := os.ReadFile(r.path(name))
	r.must(err)
	texts := []string{string(current)}
	for n := 1; ; n++ {
		f, err := os.Open(r.path(fmt.Sprint(name, ".", n, suffix)))
		if err != nil {
			return texts
		}
		var from io.Reader = f
		if suffix == packed {
			from, err = gzip.NewReader(f)
			r.must(err)
		}
		data, err := io.ReadAll(from)
		r.must(err)
		f.Close()
		texts = append([]string{string(data)}, texts...)
	}
}

func TestSharedFileRotates(t *testing.T) {
	for _, suffix := range []string{"", packed} {
		t.Run("suffix="+suffix, func(t *testing.T) {
			r := newRig(t)
			r.must(os.Symlink("logs", r.path("alias")))
			text := numbered(0, 5000)
			var writing sync.WaitGroup
			for i, folder := range []string{"logs", "logs", "alias"} {
				log := config.Log{File: r.path(folder + "/all.log"), MaxSize: 50_000, Keep: 100, Compress: suffix == packed}
				_, ends := r.start(fmt.Sprint(i), log)
				writing.Go(func() {
					for line := range strings.Lines(text) {
						r.print([]int{ends.Stdout, ends.Stderr}[len(line)%2], line)
					}
				})
			}
			writing.Wait()
			r.Close()
			files := r.generations("logs/all.log", suffix)
			for i, file := range files {
				if len(file) > 50_000 || unfinished([]byte(file)) || i < len(files)-1 && len(file) < 49_800 {
					t.Errorf("file %d has %d bytes", i, len(file))
				}
			}
			programs := byProgram(t, strings.Join(files, ""))
			if programs["0"] != text || programs["1"] != text || programs["2"] != text {
				t.Error("lines were lost or reordered")
			}
			if n := countEntries(r.path("logs")); n != len(files) {
				t.Errorf("the folder has %d files, want %d", n, len(files))
			}
		})
	}
}

func TestKeep(t *testing.T) {
	r := newRig(t)
	log := config.Log{File: r.path("logs/a"), MaxSize: 4, Format: config.Raw}
	c := r.Channel("a", "a", log)
	for _, step := range []struct {
		keep       int
		text, want string
	}{{3, "1\n2\n3\n4\nlonger\n5\n", "1\n2\n,3\n4\n,longer\n,5\n"}, {1, "666\n", "5\n,666\n"}, {0, "7\n", "7\n"}} {
		log.Keep = step.keep
		c.Configure("a", log)
		r.run(c, step.text)
		r.idle()
		if got := strings.Join(r.generations("logs/a", ""), ","); got != step.want {
			t.Errorf("keep %d: got %q, want %q", step.keep, got, step.want)
		}
	}
	for _, name := range []string{"logs", "logs/a"} {
		if st, err := os.Stat(r.path(name)); err != nil || st.Mode()&0o007 != 0 {
			t.Errorf("%s is open to all: %v", name, err)
		}
	}
}

func TestEndlessLineRotates(t *testing.T) {
	r := newRig(t)
	r.run(r.Channel("a", "a", config.Log{File: r.path("a"), MaxSize: 1 << 20, Keep: 20}), strings.Repeat("x", 8<<20))
	r.Close()
	files := r.generations("a", "")
	if got := byProgram(t, strings.Join(files, ""))["a"]; strings.Count(got, "x") != 8<<20 || len(files) < 4 {
		t.Errorf("%d files hold %d bytes", len(files), len(got))
	}
}

func TestFileChangedFromOutside(t *testing.T) {
	for name, change := range map[string]func(r *rig) error{
		"moved":          func(r *rig) error { return os.Rename(r.path("logs/a"), r.path("old")) },
		"truncated":      func(r *rig) error { return os.Truncate(r.path("logs/a"), 0) },
		"folder deleted": func(r *rig) error { return os.RemoveAll(r.path("logs")) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			_, ends := r.start("a", config.Log{File: r.path("logs/a"), MaxSize: 50, Keep: 1})
			r.print(ends.Stdout, "one\n")
			r.await("logs/a", "T a | one\n")
			r.must(change(r))
			r.print(ends.Stdout, "two\n")
			r.Close()
			r.want("logs/a", "T a | two\n")
			r.want("logs/a.1", "")
		})
	}
}

func TestCutLastLineIsEnded(t *testing.T) {
	r := newRig(t)
	r.must(os.WriteFile(r.path("a"), []byte("cut"), 0o600))
	r.run(r.Channel("a", "a", config.Log{File: r.path("a")}), "new\n")
	r.await("a", "cut\nT a | new\n")
}

func (r *rig) mount(source, name, kind string, flags uintptr, options string) {
	testenv.NeedRoot(r)
	r.must(unix.Mount(source, r.path(name), kind, flags, options))
	r.Cleanup(func() { r.must(unix.Unmount(r.path(name), unix.MNT_DETACH)) })
}

func TestFullDisk(t *testing.T) {
	r := newRig(t)
	r.must(os.Mkdir(r.path("disk"), 0o700))
	r.mount("tmpfs", "disk", "tmpfs", 0, "size=1m")
	r.must(os.WriteFile(r.path("disk/filler"), make([]byte, 900<<10), 0o600))
	c := r.Channel("a", "a", config.Log{File: r.path("disk/a")})
	last := strings.Repeat("z", 200<<10) + "\n"
	text := numbered(0, 10_000) + last
	r.run(c, text)
	r.idle()
	if !strings.Contains(c.Trouble(), "no space") {
		t.Errorf("the trouble is %q", c.Trouble())
	}
	r.must(os.Remove(r.path("disk/filler")))
	r.run(c, "mended\n")
	r.idle()
	if c.Trouble() != "" || r.reported("no space") != 1 || r.reported("works again") != 1 {
		t.Errorf("the trouble is %q, and the reports %q", c.Trouble(), r.reports)
	}
	inFile, onStdout := byProgram(t, r.read("disk/a"))["a"], byProgram(t, r.read("stdout"))["a"]
	if !strings.HasSuffix(inFile, "\nmended\n") && inFile != "mended\n" {
		t.Error("the file was not written again")
	}
	for line := range strings.Lines(text) {
		var ok bool
		if inFile, ok = strings.CutPrefix(inFile, line); !ok {
			if onStdout, ok = strings.CutPrefix(onStdout, line); !ok {
				t.Fatalf("%.50q is missing", line)
			}
		}
	}
	if inFile != "mended\n" || onStdout != "" {
		t.Errorf("left over: %.50q and %.50q", inFile, onStdout)
	}
}

func TestFileThatCannotBeRenamedGrows(t *testing.T) {
	r := newRig(t)
	r.create("a")
	r.mount(r.create("real").Name(), "a", "", unix.MS_BIND, "")
	r.run(r.Channel("a", "a", config.Log{File: r.path("a"), MaxSize: 2, Keep: 1, Format: config.Raw}), "1\n2\n3\n")
	r.Close()
	r.want("real", "1\n2\n3\n")
	if r.reported("can't rotate") != 1 {
		t.Errorf("reported %q", r.reports)
	}
}

func TestRootIsNotLedElsewhere(t *testing.T) {
	testenv.NeedRoot(t)
	symlink := func(target, link string) error {
		if err := os.Symlink(target, link); err != nil {
			return err
		}
		return os.Lchown(link, 1234, 1234)
	}
	for name, tc := range map[string]struct {
		plant        func(target, link string) error
		target, file string
	}{
		"symlink":   {symlink, "private/precious", "logs/link"},
		"dangling":  {symlink, "private/new", "logs/link"},
		"folder":    {symlink, "private", "logs/link/precious"},
		"hard link": {os.Link, "private/precious", "logs/link"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.must(os.Mkdir(r.path("private"), 0o700))
			r.create("private/precious")
			r.must(os.Mkdir(r.path("logs"), 0o755))
			r.must(os.Chown(r.path("logs"), 1234, 1234))
			r.must(tc.plant(r.path(tc.target), r.path("logs/link")))
			c := r.Channel("a", "a", config.Log{File: r.path(tc.file)})
			r.run(c, "hello\n")
			r.await("stdout", "a | hello\n")
			r.want("private/precious", "")
			if !strings.Contains(c.Trouble(), " link ") || countEntries(r.path("private")) != 1 {
				t.Errorf("the trouble is %q", c.Trouble())
			}
		})
	}
}

func TestOwnLinksAndDevices(t *testing.T) {
	r := newRig(t)
	r.must(os.Symlink(r.path("data/real"), r.path("link")))
	r.must(os.Symlink(fmt.Sprint("/proc/self/fd/", r.create("held").Fd()), r.path("magic")))
	for i, file := range []string{r.path("link"), r.path("magic"), "/dev/stdout", r.path("stderr"), "/dev/null"} {
		c := r.Channel(fmt.Sprint(i), "a", config.Log{File: file, MaxSize: 1, Keep: 1})
		r.run(c, "1\n2\n")
		if r.idle(); c.Trouble() != "" {
			t.Error(c.Trouble())
		}
	}
	r.want("link", "T a | 2\n")
	r.want("data/real.1", "T a | 1\n")
	for _, name := range []string{"held", "stdout", "stderr"} {
		r.want(name, "T a | 1\nT a | 2\n")
	}
}

func TestConfigureLosesNothing(t *testing.T) {
	r := newRig(t)
	c, ends := r.start("a", config.Log{File: r.path("0")})
	for i := range 50 {
		r.print(ends.Stdout, numbered(i*100, i*100+100))
		c.Configure("a", config.Log{File: r.path(fmt.Sprint(i + 1))})
	}
	r.Close()
	var all string
	for i := range 51 {
		all += r.read(fmt.Sprint(i))
	}
	if byProgram(t, all)["a"] != numbered(0, 5000) {
		t.Error("lines were lost or reordered")
	}
}
