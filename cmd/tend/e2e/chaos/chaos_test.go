package chaos

import (
	"flag"
	"math/rand/v2"
	"testing"
	"time"

	"tend/supervisor/testenv/tendtest"
)

var (
	faultCount = flag.Int("faults", 300, "how many faults to inject")
	seed       = flag.Uint64("seed", 1, "the seed of their order")
	patience   = flag.Duration("patience", time.Minute, "how long tend may take to settle")
)

// auditEvery is how many faults come between two looks at the process table.
const auditEvery = 25

func TestMain(m *testing.M) { tendtest.Main(m) }

func TestThePromisesHoldUnderRandomFaults(t *testing.T) {
	began := time.Now()
	w := newWorld(t, rand.New(rand.NewPCG(*seed, 0)))
	w.launch()
	w.awaitAnswer()
	w.audit()

	var deck []fault
	for _, f := range faults {
		for range f.weight {
			deck = append(deck, f)
		}
	}
	// Apart from the world's dice, whose use depends on what is running.
	order := rand.New(rand.NewPCG(*seed, 1))
	counts := map[string]int{}
	for w.injected < *faultCount {
		f := deck[order.IntN(len(deck))]
		if !f.inject(w) {
			continue
		}
		counts[f.name]++
		if w.injected++; w.injected%auditEvery == 0 {
			w.audit()
		}
		w.dither(10 * time.Millisecond)
	}
	w.audit()
	w.shutDown()
	lines := w.checkOutput()

	for _, f := range faults {
		t.Logf("%6d %s", counts[f.name], f.name)
	}
	t.Logf("seed %d: %d faults in %v; %d workers, %d lines; %d kills of tend left a worker that the state file lacked",
		*seed, w.injected, time.Since(began).Round(time.Second), len(w.witness.all()), lines, w.unrecorded)
}
