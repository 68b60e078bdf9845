package chaos

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"tend/proctable"
	"tend/supervisor/control"
)

// audit lets tend settle, which it must do with nothing amiss.
func (w *world) audit() {
	if w.badConfig {
		w.save()
	}
	w.witness.thaw()
	if w.program("optional").replicas == 0 {
		w.reload() // spares the two seconds that a removal waits
	}
	w.await("tend to settle", func() bool { return len(w.amiss()) == 0 })
	if w.t.Failed() {
		w.t.FailNow()
	}
}

func (w *world) amiss() []string { return append(w.wrongWorkers(), w.wrongProcesses()...) }

// wrongWorkers compares the config, the workers and what tend says of them.
func (w *world) wrongWorkers() (wrong []string) {
	status, err := w.client.Status(w.deadline(), control.Query{})
	if err != nil {
		return []string{"running-set: no status: " + err.Error()}
	}
	var want, have []string
	for _, p := range w.programs {
		for replica := 0; replica < p.replicas && !p.halted && p.kind != "job"; replica++ {
			want = append(want, fmt.Sprintf("%s:%d v%d", p.name, replica, p.version))
		}
	}
	for _, k := range w.witness.alive() {
		if k.program() == "job" {
			continue
		}
		have = append(have, k.slot+" "+k.version)
		if !slices.ContainsFunc(status.Programs, func(p control.Program) bool { return p.PID == k.PID && p.State == "running" }) {
			wrong = append(wrong, fmt.Sprintf("running-set: tend does not list %v as running", k))
		}
	}
	slices.Sort(want)
	slices.Sort(have)
	if !slices.Equal(want, have) {
		wrong = append(wrong, fmt.Sprintf("running-set: want %q, have %q", want, have))
	}
	return wrong
}

// wrongProcesses finds zombies, and whatever is not tend, a worker or a living worker's daemon.
func (w *world) wrongProcesses() (wrong []string) {
	expected := map[string]bool{strconv.Itoa(w.tend.Process.Pid): true}
	for _, k := range w.witness.alive() {
		expected[strconv.Itoa(k.PID)] = true
	}
	for _, p := range w.Processes() {
		args, _ := proctable.Args(p.PID)
		_, parent, _ := strings.Cut(strings.Join(args, " "), "sleep 86400.")
		if !expected[strconv.Itoa(p.PID)] && !expected[parent] {
			wrong = append(wrong, fmt.Sprintf("leftover: %q, pid %d", args, p.PID))
		}
	}
	all, err := proctable.Snapshot()
	w.Must(err)
	for _, p := range all {
		if p.Zombie() {
			wrong = append(wrong, fmt.Sprintf("zombie: %s, pid %d", p.Name, p.PID))
		}
	}
	return wrong
}

func (w *world) shutDown() {
	w.witness.locked(func() { w.witness.ending = true })
	w.witness.each("stubborn", func(k *worker) { k.asked = cmp.Or(k.asked, time.Now()) })
	_ = w.tend.Process.Signal(syscall.SIGTERM)
	w.await("tend to shut down", w.hasEnded)
	w.commands.Wait()
	for _, p := range w.Processes() {
		w.fail("leftover", "%s, pid %d, has outlived the shutdown", p.Name, p.PID)
	}
	for deadline := w.deadline(); len(w.witness.alive()) > 0 && deadline.Err() == nil; {
		time.Sleep(time.Millisecond) // for their last words
	}
	if report := regexp.MustCompile(`(?s)(WARNING: DATA RACE|panic: |fatal error: ).{0,1000}.{0,1000}.{0,1000}`).FindString(w.Read("log") + w.Read("output")); report != "" {
		w.fail("crash", "%s", report)
	}
}

// checkOutput wants each worker's lines once, in order and to the last. Only a
// SIGKILL of tend may repeat some, or lose the last of a worker that ends
// before the next tend is up. It returns how many lines there were.
func (w *world) checkOutput() (total int) {
	numbers := map[int64][]int{}
	for _, match := range regexp.MustCompile(`<(\d+) (\d+)>`).FindAllStringSubmatch(w.Read("output"), -1) {
		born, _ := strconv.ParseInt(match[1], 10, 64)
		n, _ := strconv.Atoi(match[2])
		numbers[born] = append(numbers[born], n)
		total++
	}
	workers := w.witness.all()
	slices.SortFunc(workers, func(a, b worker) int { return cmp.Compare(b.born, a.born) })
	// A worker's output is all written before its successor starts.
	succeeded := map[string]int64{}
	for _, k := range workers {
		next := cmp.Or(succeeded[k.slot], time.Now().UnixNano())
		succeeded[k.slot] = k.born
		last := 0
		for _, n := range numbers[k.born] {
			if n > last+1 || n <= last && !w.wasDown(k.born, next) {
				w.fail("output", "%v: line %d follows line %d", k, n, last)
			}
			last = max(last, n)
		}
		if last < k.lines && !w.wasDown(k.done, next) {
			w.fail("output", "%v: only %d of its %d lines arrived", k, last, k.lines)
		}
	}
	return total
}

func (w *world) wasDown(from, to int64) bool {
	return slices.ContainsFunc(w.outages, func(o outage) bool { return from <= o.to && o.from <= to })
}
