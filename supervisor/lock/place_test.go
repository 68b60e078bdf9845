package lock

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"tend/supervisor/testenv"
)

const (
	user        = 4321
	firstPlace  = "/dev/shm/tend-4321"
	secondPlace = "/tmp/tend-4321"
)

// cover hides folders behind empty ones, in the tests' own mount namespace.
func cover(t *testing.T, dirs ...string) {
	testenv.NeedRoot(t)
	for _, dir := range dirs {
		check(unix.Mount("tmpfs", dir, "tmpfs", 0, "mode=1777"))
		t.Cleanup(func() { check(unix.Unmount(dir, unix.MNT_DETACH)) })
	}
}

func TestNamespacesThatShareAFolderStayApart(t *testing.T) {
	testenv.NeedRoot(t)
	testenv.Need(t, "unshare")
	if !newRival(t).try().won() || !newRival(t, "unshare", "-pf", "--mount-proc").try().won() {
		t.Error("each namespace should have its winner")
	}
	if newRival(t).try().won() {
		t.Error("the other namespace disturbed the record")
	}
}

func TestRootClaimsInTheUsersPlace(t *testing.T) {
	testenv.Need(t, "setpriv")
	cover(t, "/dev/shm")
	const binary = "/dev/shm/lock.test" // where the user can reach it
	check(os.WriteFile(binary, must(os.ReadFile(os.Args[0])), 0o755))
	defer func(old string) { os.Args[0] = old }(os.Args[0])
	os.Args[0] = binary

	add(user, t.Name(), Holder{ID: self()})
	if newRival(t, "setpriv", "--reuid=4321", "--regid=4321", "--clear-groups").try().won() {
		t.Error("the user does not see root's record")
	}
	if !newRival(t).try().won() {
		t.Error("the user's lock holds root's own place")
	}
}

func TestAnUnfitPlaceIsPassedOver(t *testing.T) {
	for name, spoil := range map[string]string{
		"another user's folder": "chown 1234 $PLACE",
		"a writable folder":     "chmod 770 $PLACE",
		"a linked folder":       "mv $PLACE /dev/shm/moved; ln -s moved $PLACE",
		"a FIFO for a folder":   "rm -r $PLACE; mkfifo $PLACE",
		"a readable file":       "chmod 644 $BUCKET",
		"a symlink":             "ln -sf /dev/shm/decoy $BUCKET",
		"a dangling symlink":    "ln -sf /dev/shm/absent $BUCKET",
		"a hard link":           "ln -f /dev/shm/decoy $BUCKET",
		"a FIFO":                "rm $BUCKET; mkfifo -m 600 $BUCKET; chown 4321 $BUCKET",
	} {
		t.Run(name, func(t *testing.T) {
			cover(t, "/dev/shm", "/tmp")
			check(errors.Join(os.WriteFile("/dev/shm/decoy", nil, 0o600), os.Chown("/dev/shm/decoy", user, user)))
			add(user, "key")
			cmd := exec.Command("sh", "-ec", spoil)
			cmd.Env = append(os.Environ(), "PLACE="+firstPlace, "BUCKET="+must(filepath.Glob(firstPlace + "/*.*"))[0])
			check(cmd.Run())

			add(user, "key", Holder{ID: self()})
			if recordsIn(secondPlace) != 1 {
				t.Error("the next place was not used")
			}
			if _, err := os.Stat("/dev/shm/absent"); err == nil || must(os.Stat("/dev/shm/decoy")).Size() > 0 {
				t.Error("root followed the link")
			}
		})
	}
}

func TestTheLastPlaceIsThePasswdHome(t *testing.T) {
	cover(t, "/dev/shm", "/tmp", "/etc")
	check(errors.Join(os.Mkdir(firstPlace, 0o700), os.Mkdir(secondPlace, 0o700)))
	t.Setenv("HOME", "/tmp")
	if _, err := Claim(user, "key"); !errors.Is(err, ErrNowhere) || !strings.Contains(err.Error(), secondPlace) {
		t.Errorf("with no home: got %v", err)
	}
	check(os.WriteFile("/etc/passwd", []byte("user:x:4321:4321::/dev/shm:/bin/sh\n"), 0o644))
	add(user, "key", Holder{ID: self()})
	if recordsIn("/dev/shm/.tend-locks") != 1 {
		t.Error("the home was not used")
	}
}

func TestEarlierBootsAreSwept(t *testing.T) {
	dir := emptyPlace(t)
	check(os.Mkdir(dir, 0o700))
	earlier, otherHost := dir+"/"+strings.Repeat("0", 36)+"_1.7", dir+"/"+strings.Repeat("1", 36)+"_1.7"
	check(errors.Join(os.WriteFile(earlier, nil, 0o600), os.WriteFile(otherHost, nil, 0o600)))
	check(os.Chtimes(earlier, time.Time{}, time.Unix(1, 0)))
	add(me(), "key")
	if left := must(filepath.Glob(dir + "/*")); slices.Contains(left, earlier) || !slices.Contains(left, otherHost) {
		t.Errorf("left: %v", left)
	}
}
