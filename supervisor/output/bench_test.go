package output

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"

	"tend/supervisor/config"
)

// BenchmarkThroughput counts the bytes that programs write.
func BenchmarkThroughput(b *testing.B) {
	for _, bc := range []struct {
		name                 string
		line, write, writers int
		log                  config.Log
	}{
		{"text", 100, 64_000, 1, config.Log{File: "a"}},
		{"raw", 100, 64_000, 1, config.Log{File: "a", Format: config.Raw}},
		{"json", 100, 64_000, 1, config.Log{File: "a", Format: config.JSON}},
		{"compressed", 100, 64_000, 1, config.Log{File: "a", Compress: true}},
		{"10B-lines", 10, 64_000, 1, config.Log{File: "a"}},
		{"100KB-lines", 100_000, 100_000, 1, config.Log{File: "a"}},
		{"write-a-line", 100, 100, 1, config.Log{File: "a"}},
		{"200-writers", 100, 4000, 200, config.Log{File: "a"}},
		{"console", 100, 64_000, 1, config.Log{}},
		{"discard", 100, 64_000, 1, config.Log{Discard: true}},
	} {
		b.Run(bc.name, func(b *testing.B) {
			reader, console := pipeConsole(b)
			go func() { _, _ = io.Copy(io.Discard, reader) }()
			r := newRig(b, console)
			log := bc.log
			if log.File != "" {
				log.File, log.MaxSize, log.Keep = r.path(log.File), 50<<20, 5
			}
			data := []byte(strings.Repeat(strings.Repeat("x", bc.line-1)+"\n", bc.write/bc.line))
			b.SetBytes(int64(len(data) * bc.writers))
			b.ResetTimer()
			var writing sync.WaitGroup
			for i := range bc.writers {
				_, ends := r.start(fmt.Sprint("p", i), log)
				writing.Go(func() {
					for range b.N {
						r.write(ends.Stdout, data)
					}
				})
			}
			writing.Wait()
			r.Close()
			b.StopTimer()
		})
	}
}

// BenchmarkRun is what a program that prints nothing pays for each run.
func BenchmarkRun(b *testing.B) {
	run := func(r *rig, c *Channel) {
		r.open(c).Close()
		c.Drain(nil)
	}
	b.Run("restart", func(b *testing.B) {
		r := newRig(b)
		c := r.Channel("a", "a", config.Log{})
		for b.Loop() {
			run(r, c)
		}
	})
	b.Run("first-of-400", func(b *testing.B) {
		var r *rig
		for i := range b.N {
			if i%400 == 0 {
				b.StopTimer()
				if r != nil {
					r.Close()
				}
				r = newRig(b)
				b.StartTimer()
			}
			run(r, r.Channel(fmt.Sprint(i), "a", config.Log{}))
		}
		b.StopTimer()
	})
}

// BenchmarkClose ends 5,000 silent programs.
func BenchmarkClose(b *testing.B) {
	for range b.N {
		b.StopTimer()
		r := newRig(b)
		for i := range 5000 {
			r.open(r.Channel(fmt.Sprint(i), "a", config.Log{Discard: true})).Close()
		}
		b.StartTimer()
		r.Close()
		b.StopTimer()
	}
}
