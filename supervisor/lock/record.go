package lock

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// A record is one slot of a bucket file. Its size divides a page, so a writer
// that is killed can't tear it. Other versions of tend read the same files:
// a new layout needs new file names.
type record [recordSize]byte

const (
	keyAt      = 0  // the key's digest
	pidAt      = 16 // little-endian, 0 in a free slot
	startAt    = 24 // little-endian
	envAt      = 32 // padded with NULs
	envEnd     = 48 // the rest is unused
	recordSize = 64

	// maxRecords bounds what a user can make root read.
	maxRecords = 1 << 16
)

type digest [pidAt - keyAt]byte

func newRecord(key digest, h Holder) (r record, err error) {
	if h.PID <= 0 || len(h.EnvID) > envEnd-envAt {
		return r, fmt.Errorf("a lock's holder needs a pid and an environment id of at most %d bytes, not %d and %d bytes",
			envEnd-envAt, h.PID, len(h.EnvID))
	}
	copy(r[keyAt:], key[:])
	binary.LittleEndian.PutUint32(r[pidAt:], uint32(h.PID))
	binary.LittleEndian.PutUint64(r[startAt:], h.Start)
	copy(r[envAt:], h.EnvID)
	return r, nil
}

func (r *record) key() digest { return digest(r[keyAt:]) }
func (r *record) pid() int    { return int(int32(binary.LittleEndian.Uint32(r[pidAt:]))) }
func (r *record) free() bool  { return r.pid() <= 0 }

func (r *record) holder() Holder {
	return Holder{
		PID:   r.pid(),
		Start: binary.LittleEndian.Uint64(r[startAt:]),
		EnvID: string(bytes.TrimRight(r[envAt:envEnd], "\x00")),
	}
}

func readRecords(fd int) ([]record, error) {
	size, err := unix.Seek(fd, 0, unix.SEEK_END)
	if err != nil {
		return nil, os.NewSyscallError("seek in lock file", err)
	}
	data := make([]byte, min(size, maxRecords*recordSize))
	n, err := unix.Pread(fd, data, 0)
	if err != nil {
		return nil, os.NewSyscallError("read lock file", err)
	}
	records := make([]record, n/recordSize, n/recordSize+1)
	for i := range records {
		records[i] = record(data[i*recordSize:])
	}
	return records, nil
}
