package work

import (
	"flag"
	"strconv"
	"strings"
	"testing"

	"tend/proctable"
	"tend/supervisor/control"
	"tend/supervisor/testenv/tendtest"
)

// Main is tendtest.Main for tests that mostly wait, so that more of them than
// there are cores can do it at once.
func Main(m *testing.M, parallel int) {
	_ = flag.Set("test.parallel", strconv.Itoa(parallel))
	tendtest.Main(m)
}

// AwaitReason waits until status gives a reason that holds text.
func AwaitReason(s *tendtest.Site, name, text string) control.Program {
	return s.AwaitProgram(name, "to say "+strconv.Quote(text), func(p control.Program) bool { return strings.Contains(p.Reason, text) })
}

// Connected reports whether a control command has a socket open.
func Connected(p *tendtest.Process) bool { return len(proctable.Sockets(p.PID)) > 0 }
