package sockets

import (
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tend/supervisor/config"
	"tend/supervisor/lifecycle"
)

func TestSocketsAreRecoveredWithOrWithoutTheirInodes(t *testing.T) {
	spare, err := net.Listen("tcp", "127.0.6.1:0")
	if err != nil {
		t.Fatal(err)
	}
	spare.Close()
	address := spare.Addr().String()
	addresses := []config.Address{
		{Network: "udp", Addr: address},
		{Network: "tcp", Addr: strings.Replace(address, "6.1", "6.2", 1)},
		{Network: "tcp", Addr: address},
		{Network: "unix", Addr: filepath.Join(t.TempDir(), "socket")},
		{Network: "unix", Addr: "@tend-test-" + address},
	}
	var old Table
	slot := lifecycle.ID{Program: "web"}
	fds, err := old.Hold(slot, addresses)
	if err != nil {
		t.Fatal(err)
	}
	defer old.Release(slot)
	_, want := old.Open()
	slices.Reverse(fds)

	for name, from := range map[string]struct {
		inodes          map[string]uint64
		inherited, pids []int
	}{
		"inherited":               {want, fds, nil},
		"borrowed":                {want, nil, []int{os.Getpid()}},
		"inherited, no state":     {nil, fds, nil},
		"borrowed, no state":      {nil, nil, []int{os.Getpid()}},
		"borrowed, a stale state": {map[string]uint64{"tcp " + address: 1}, nil, []int{os.Getpid()}},
	} {
		var next Table
		next.Recover(slot, addresses, from.inodes, from.inherited, from.pids)
		if _, got := next.Open(); !maps.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
		next.Release(slot)
	}
}
