package output

import (
	"bytes"
	"encoding/json/jsontext"
	"hash/crc32"
	"sync"
	"time"

	"tend/supervisor/config"
)

const stampLayout = "2006-01-02T15:04:05.000Z07:00"

// parcel is what one turn delivers.
type parcel struct {
	from      *source // nil for tend's own messages
	data      []byte  // what is still to be written
	continues bool    // the start of its first line was delivered earlier
	time      time.Time
	label     string
	stream    Stream
	log       config.Log
	style     style
}

// style says how a line of text begins.
type style int

const (
	plain style = iota
	colored
	stamped
)

// buffers are a worker's scratch space.
type buffers struct{ in, out, prefix []byte }

var bufferPool = sync.Pool{New: func() any { return &buffers{} }}

func getBuffers() *buffers  { return bufferPool.Get().(*buffers) }
func (b *buffers) release() { bufferPool.Put(b) }

// quote appends text to out as a JSON string.
func (b *buffers) quote(text []byte) {
	b.out, _ = jsontext.AppendQuote(b.out, text) // the error only says that U+FFFD was put in
}

// setPrefix builds what comes before the text of each of p's lines.
func (b *buffers) setPrefix(p *parcel) {
	b.out = b.out[:0]
	switch {
	case p.log.Format == config.Raw:
	case p.log.Format == config.JSON:
		b.out = p.time.AppendFormat(append(b.out, `{"time":"`...), stampLayout)
		b.out = append(b.out, `","program":`...)
		b.quote([]byte(p.label))
		b.out = append(b.out, `,"stream":"`+p.stream+`","text":`...)
	case p.style == colored:
		hue := "23456"[crc32.ChecksumIEEE([]byte(p.label))%5] // not red, which reads as an error
		b.out = append(b.out, "\x1b[3"+string(hue)+"m"+p.label+" |\x1b[0m "...)
	case p.style == stamped:
		b.out = append(p.time.AppendFormat(b.out, stampLayout), ' ')
		fallthrough
	default:
		b.out = append(append(b.out, p.label...), " | "...)
	}
	b.prefix = append(b.prefix[:0], b.out...)
}

// encode formats as many of p's lines as fit in limit bytes, and at least one.
// It also returns how much of p.data they were. If joined, the first line has
// had its prefix already.
func (b *buffers) encode(p *parcel, limit int, joined bool) (out []byte, used int) {
	if p.log.Format == config.Raw {
		n := linesWithin(p.data, limit)
		return p.data[:n], n
	}
	b.out = b.out[:0]
	for used < len(p.data) {
		line, before := firstLine(p.data[used:]), len(b.out)
		if !joined || used > 0 {
			b.out = append(b.out, b.prefix...)
		}
		switch {
		case p.log.Format == config.Text:
			b.out = append(b.out, line...)
		case unfinished(line):
			b.quote(line)
			b.out = append(b.out, `,"partial":true}`+"\n"...)
		default:
			b.quote(line[:len(line)-1])
			b.out = append(b.out, "}\n"...)
		}
		if len(b.out) > limit && used > 0 {
			return b.out[:before], used
		}
		used += len(line)
	}
	return b.out, used
}

// firstLine includes the newline, if there is one.
func firstLine(data []byte) []byte {
	if i := bytes.IndexByte(data, '\n'); i >= 0 {
		return data[:i+1]
	}
	return data
}

// linesWithin returns the length of the lines that fit in limit, or of the first.
func linesWithin(data []byte, limit int) int {
	if len(data) <= limit {
		return len(data)
	}
	if n := len(firstLine(data)); n >= limit {
		return n
	}
	return bytes.LastIndexByte(data[:limit], '\n') + 1
}
