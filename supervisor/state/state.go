// Package state stores what must outlive tend, in one JSON file.
package state

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"tend/proctable"
	"tend/supervisor/lifecycle"
	"tend/supervisor/process"
)

// Version is the format that this tend writes. It reads every earlier one.
const Version = 1

const fileName = "state.json"

// maxReplica bounds what a damaged file can make tend allocate.
const maxReplica = 10_000

// State is the whole file.
type State struct {
	Version int    `json:"version"`
	Config  string `json:"config"`
	// Epoch names the boot and the PID namespace in which the pids hold. It is
	// empty after a shutdown, which leaves no processes.
	Epoch string `json:"epoch,omitempty"`
	// Sockets has the inode of each listen socket, by address.
	Sockets map[string]uint64 `json:"sockets,omitempty"`
	Slots   []Slot            `json:"slots"` // last, for encode
}

// Slot is one process's record, and how to know the process again.
type Slot struct {
	lifecycle.Record
	Start uint64      `json:"start,omitempty"` // a pid is trusted only with its start time
	Tag   process.Tag `json:"tag,omitempty,string"`
	Shell bool        `json:"shell,omitempty"` // the main process is a shell that tend added
	Token int64       `json:"token,omitempty"` // of its cluster lock
}

// Main returns the main process, which is zero if there was none.
func (s Slot) Main() proctable.ID { return proctable.ID{PID: s.PID, Start: s.Start} }

// Lasting returns what is left of s once its processes are gone.
func (s State) Lasting() State {
	lasting := State{Version: Version, Config: s.Config}
	for _, slot := range s.Slots {
		if r, ok := slot.Lasting(); ok {
			lasting.Slots = append(lasting.Slots, Slot{Record: r})
		}
	}
	return lasting
}

// NewerError says that the state is in a later tend's format.
type NewerError struct{ Version int }

func (e *NewerError) Error() string {
	return fmt.Sprintf("it is in format %d, from a newer tend, and this one reads up to format %d: run the newer tend, or stop its programs and remove the file", e.Version, Version)
}

// Decode reads the contents of a state file.
func Decode(data []byte) (State, error) {
	var head struct{ Version int }
	if err := json.Unmarshal(data, &head); err != nil {
		return State{}, err
	}
	switch {
	case head.Version > Version:
		return State{}, &NewerError{head.Version}
	case head.Version < 1:
		return State{}, errors.New("it has no format version")
	}
	var s State
	if err := json.Unmarshal(data, &s); err != nil {
		return State{}, err
	}
	seen := make(map[lifecycle.ID]bool, len(s.Slots))
	for _, slot := range s.Slots {
		if slot.Program == "" || slot.Replica < 0 || slot.Replica > maxReplica || slot.PID < 0 || seen[slot.ID] {
			return State{}, fmt.Errorf("its entry for %q makes no sense", slot.Program)
		}
		seen[slot.ID] = true
	}
	// Package time reads offsets that it won't write, and one would fail every later Save.
	if _, err := json.Marshal(s); err != nil {
		return State{}, err
	}
	return s, nil
}

// Load reads the state in dir, which is empty if there is none. A file that
// can't be read is set aside, with an error that says so; one from a newer tend
// is left as it is, with a *NewerError.
func Load(dir string) (State, error) {
	path := filepath.Join(dir, fileName)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return State{}, nil
	}
	var s State
	if err == nil {
		s, err = Decode(data)
	}
	if _, newer := errors.AsType[*NewerError](err); newer {
		return State{}, fmt.Errorf("%s: %w", path, err)
	}
	if err == nil {
		return s, nil
	}
	aside := path + ".bad"
	if os.Rename(path, aside) != nil {
		return State{}, fmt.Errorf("the state file %s can't be read (%w), so stops by hand and jobs' history are forgotten", path, err)
	}
	return State{}, fmt.Errorf("the state file can't be read (%w), so stops by hand and jobs' history are forgotten; it is set aside as %s", err, aside)
}

// encode writes a slot a line, so that thousands need no buffer to hold them all.
func encode(to io.Writer, s State) error {
	slots := s.Slots
	s.Slots = []Slot{}
	head, err := json.Marshal(s)
	w := bufio.NewWriterSize(to, 16<<10)
	_, _ = w.Write(bytes.TrimSuffix(head, []byte("]}")))
	for i, encoder := 0, json.NewEncoder(w); i < len(slots) && err == nil; i++ {
		if i > 0 {
			_ = w.WriteByte(',')
		}
		err = encoder.Encode(&slots[i])
	}
	_, _ = w.WriteString("]}\n")
	return cmp.Or(err, w.Flush())
}

// Save replaces the state in dir, all at once or not at all.
func Save(dir string, s State) error {
	path := filepath.Join(dir, fileName)
	if len(s.Slots) == 0 {
		if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	f, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	err = encode(f, s)
	// Only jobs have anything that still matters after a power cut.
	if err == nil && slices.ContainsFunc(s.Slots, func(s Slot) bool { _, lasts := s.Lasting(); return lasts }) {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err != nil {
		_ = os.Remove(f.Name())
		return err
	}
	return os.Rename(f.Name(), path)
}
