package output

import (
	"errors"
	"io"

	"golang.org/x/sys/unix"

	"tend/supervisor/config"
)

const (
	// atomicWrite is PIPE_BUF: a pipe takes that much whole or not at all, so
	// neither another writer nor tend's death can tear it.
	atomicWrite = 4096
	fileWrite   = 512 << 10
)

// fileID tells one file from another.
type fileID struct{ dev, ino uint64 }

func idOf(st *unix.Stat_t) fileID {
	return fileID{uint64(st.Dev), st.Ino} //nolint:unconvert // Dev is narrower on some machines.
}

func isRegular(st *unix.Stat_t) bool { return st.Mode&unix.S_IFMT == unix.S_IFREG }

// outlet is a descriptor that lines are written to, and the state of its last line.
type outlet struct {
	hub     *Hub
	fd      int
	id      fileID
	regular bool
	size    int64

	midLine bool
	author  *source       // of the unfinished line, if known
	format  config.Format // likewise
}

// roller moves an outlet on to a new file when it is full.
type roller interface {
	room() int
	makeRoom(n int) error
}

// send writes p's lines. On an error, p holds those that were not written.
// There need be no roller.
func (o *outlet) send(p *parcel, b *buffers, r roller) error {
	b.setPrefix(p)
	for len(p.data) > 0 {
		joined := o.joins(p)
		if !joined {
			if err := o.endLine(); err != nil {
				return err
			}
			if p.continues && p.log.Format == config.Text && p.data[0] == '\n' {
				p.advance(1) // its line has been ended for it
				continue
			}
		}
		out, used := b.encode(p, o.limit(r), joined)
		if r != nil {
			if err := r.makeRoom(len(out)); err != nil {
				return err
			}
		}
		if err := o.write(out); err != nil {
			return err
		}
		o.midLine, o.author, o.format = unfinished(out), p.from, p.log.Format
		p.advance(used)
	}
	return nil
}

func (p *parcel) advance(n int) {
	p.data, p.continues = p.data[n:], false
	if p.from != nil {
		p.from.sent.Add(int64(n))
	}
}

// joins reports whether p goes straight after an unfinished line. Nothing is
// ever put between the raw bytes of programs.
func (o *outlet) joins(p *parcel) bool {
	return o.midLine && p.from != nil && o.format == p.log.Format &&
		(o.format == config.Raw || o.author == p.from && p.continues)
}

func (o *outlet) endLine() error {
	if !o.midLine {
		return nil
	}
	err := o.write([]byte{'\n'})
	o.midLine = err != nil
	return err
}

func (o *outlet) limit(r roller) int {
	switch {
	case !o.regular:
		return atomicWrite
	case r != nil:
		return min(fileWrite, r.room())
	}
	return fileWrite
}

// write writes all of data or, to a regular file, none. It avoids os.File, which
// ends the process when stdout is a broken pipe.
func (o *outlet) write(data []byte) error {
	for done := 0; done < len(data); {
		rest := data[done:]
		if !o.regular {
			rest = rest[:min(len(rest), atomicWrite)] // so that a slow reader's progress shows
		}
		n, err := unix.Write(o.fd, rest)
		switch {
		case err == nil:
			done += n
			o.hub.progress.Add(1)
		case errors.Is(err, unix.EAGAIN):
			_, _ = unix.Poll([]unix.PollFd{{Fd: int32(o.fd), Events: unix.POLLOUT}}, -1) // the next write tells
		case !errors.Is(err, unix.EINTR):
			if done > 0 && !o.takeBack(done) {
				o.midLine, o.author, o.format = unfinished(data[:done]), nil, config.Text
			}
			return err
		}
	}
	o.size += int64(len(data))
	return nil
}

// takeBack removes the n bytes just written, if they still end the file.
func (o *outlet) takeBack(n int) bool {
	var st unix.Stat_t
	end, err := unix.Seek(o.fd, 0, io.SeekCurrent)
	if err != nil || unix.Fstat(o.fd, &st) != nil || st.Size != end || unix.Ftruncate(o.fd, end-int64(n)) != nil {
		return false
	}
	_, err = unix.Seek(o.fd, end-int64(n), io.SeekStart)
	return err == nil
}
