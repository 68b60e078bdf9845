package config

import (
	"fmt"
	"syscall"
	"testing"
	"time"
)

// checkUnit parses each key, and wants its value back from format, or for "" an error.
func checkUnit[T any](t *testing.T, parse parser[T], format func(T) string, cases map[string]string) {
	t.Helper()
	for text, want := range cases {
		got := ""
		if v, err := parse(text); err == nil {
			got = format(v)
		}
		equal(t, text, got, want)
	}
}

func TestDurations(t *testing.T) {
	checkUnit(t, ParseDuration, FormatDuration, map[string]string{
		"0": "0s", "90": "1m30s", " 1.5 ": "1.5s", "250ms": "250ms", "1h30m": "1h30m", "1H 30 min": "1h30m", "48h": "2d",
		"1w": "7d", "0.1s": "100ms", "1d1s": "1d1s", "60.25": "1m250ms", "5us": "5µs",
		"": "", "s": "", "-1s": "", "1h30": "", "1 2": "", "1y": "", "1,5s": "", "1e3": "", "1.2.3s": "", "1000000d": "", "100000d100000d": "",
	})
	equal(t, "negative", FormatDuration(-90*time.Second), "-1m30s")
}

func TestSizes(t *testing.T) {
	checkUnit(t, ParseSize, Size.String, map[string]string{
		"0": "0B", "1023b": "1023B", "1024": "1KB", "50m": "50MB", "50 MiB": "50MB", "512Mi": "512MB", "1.5GB": "1.5GB", "1048575": "1MB", "2t": "2TB",
		"": "", "MB": "", "-1": "", "5x": "", "1MB2": "", "1,000": "", "99999999T": "",
	})
}

func TestSignals(t *testing.T) {
	checkUnit(t, ParseSignal, SignalName, map[string]string{
		"TERM": "SIGTERM", "sigterm": "SIGTERM", "15": "SIGTERM", "rtmin+3": "SIGRTMIN+3", "": "", "0": "", "65": "", "SIG": "",
	})
	for sig := syscall.Signal(1); sig <= sigRTMax; sig++ {
		got, _ := ParseSignal(SignalName(sig))
		equal(t, SignalName(sig), got, sig)
	}
}

func TestAddresses(t *testing.T) {
	checkUnit(t, origin{doc: &document{dir: "/etc"}}.listenAddress, Address.String, map[string]string{
		"80": "127.0.0.1:80", "*:80": ":80", "tcp://h:80": "h:80", "udp://:53": "udp://:53", "a.sock": "/etc/a.sock", "unix:run/a": "/etc/run/a",
		"host": "", ":0": "", "::1:80": "", "unix:": "",
	})
}

func TestEnumWords(t *testing.T) {
	equal(t, "words", fmt.Sprint(RestartOnFailure, StopTree, DuplicateIgnore, OverlapQueue, Raw), "on-failure tree ignore queue raw")
}
