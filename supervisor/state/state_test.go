package state_test

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"tend/supervisor/config"
	"tend/supervisor/lifecycle"
	"tend/supervisor/state"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// sample returns a file as the release that began format 1 wrote it. It is never edited.
func sample() []byte {
	return must(os.ReadFile("../../testdata/state/v1.json"))
}

func generic(data []byte) (tree map[string]any) {
	err := json.Unmarshal(data, &tree)
	return must(tree, err)
}

func TestTheFirstFormatOpensWithItsMeaning(t *testing.T) {
	s := must(state.Decode(sample()))
	web, job := s.Slots[0], s.Slots[1]
	if web.ID != (lifecycle.ID{Program: "web", Replica: 1}) || web.Want != lifecycle.Halted || web.State != lifecycle.Stopping ||
		web.Cause != lifecycle.Sick || web.StopSignal != syscall.SIGUSR1 || web.StopTimeout != 5*time.Minute ||
		web.PID != 4242 || web.Start != 987654 || web.Tag != 0x5000000000000001 || web.History[0].Took != 1500*time.Millisecond {
		t.Errorf("%+v", web)
	}
	if !job.Job || job.State != lifecycle.Scheduled || !job.LastSlot.Equal(time.Date(2027, 1, 2, 14, 0, 0, 0, time.UTC)) {
		t.Errorf("%+v", job)
	}
}

func TestTheSampleIsOpenedWhole(t *testing.T) {
	dir, want := t.TempDir(), sample()
	path := filepath.Join(dir, "state.json")
	if err := errors.Join(os.WriteFile(path, want, 0o600), state.Save(dir, must(state.Load(dir)))); err != nil {
		t.Fatal(err)
	}
	if have := must(os.ReadFile(path)); !reflect.DeepEqual(generic(have), generic(want)) {
		t.Errorf("it is written back as %s", have)
	}
}

func TestTheSampleUsesEveryField(t *testing.T) {
	used := map[string]bool{}
	var visit func(path string, v reflect.Value)
	visit = func(path string, v reflect.Value) {
		switch {
		case v.Kind() == reflect.Pointer && !v.IsNil():
			visit(path, v.Elem())
		case v.Kind() == reflect.Slice && v.Len() > 0:
			for _, item := range v.Seq2() {
				visit(path, item)
			}
		case v.Kind() == reflect.Struct && v.Type() != reflect.TypeFor[time.Time]():
			for field, value := range v.Fields() {
				used[path] = true
				visit(path+"."+field.Name, value)
			}
		default:
			used[path] = used[path] || !v.IsZero()
		}
	}
	visit("State", reflect.ValueOf(must(state.Decode(sample()))))
	for path, set := range used {
		if !set {
			t.Errorf("the sample has no %s", path)
		}
	}
}

func TestOnlyJobsOutlastTheirProcesses(t *testing.T) {
	lasting := must(state.Decode(sample())).Lasting()
	if lasting.Epoch != "" || lasting.Sockets != nil || len(lasting.Slots) != 1 || len(lasting.Slots[0].History) != 2 {
		t.Errorf("%+v", lasting)
	}
}

func TestEveryTornFileIsRefused(t *testing.T) {
	whole := strings.TrimSpace(string(sample()))
	for n := range len(whole) {
		if _, err := state.Decode([]byte(whole[:n])); err == nil {
			t.Fatalf("its first %d bytes were accepted", n)
		}
	}
}

func TestAFailedSaveLeavesTheOldFile(t *testing.T) {
	dir, s := t.TempDir(), must(state.Decode(sample()))
	if err := state.Save(dir, s); err != nil {
		t.Fatal(err)
	}
	s.Slots[1].Since = time.Date(10_000, 1, 1, 0, 0, 0, 0, time.UTC) // which JSON can't hold
	if state.Save(dir, s) == nil {
		t.Fatal("it succeeded")
	}
	if files := must(os.ReadDir(dir)); len(files) != 1 || must(state.Load(dir)).Slots[1].Since.Year() != 2027 {
		t.Errorf("the folder holds %v", files)
	}
}

// FuzzDecode wants whatever is accepted to be fit for the core, and for writing back.
func FuzzDecode(f *testing.F) {
	f.Add(must(json.Marshal(generic(sample()))))
	f.Add([]byte(`{"version":1,"slots":[{"program":"gone","replica":3,"state":"killing","cause":"replacing","stop_timeout":-1}]}`))
	f.Add([]byte(`{"version":1,"slots":[{"program":"import","state":"running","began":"2027-01-02T14:00:00+24:00"}]}`))
	f.Add([]byte(`{"version":2}`))
	path := filepath.Join(f.TempDir(), "tend.toml")
	if err := os.WriteFile(path, []byte(`program = [
		{ name = "web", command = "web", replicas = 2, ready.after = 1 },
		{ name = "import", command = "import", schedule = "*/5 * * * *", catch_up = true },
	]`), 0o600); err != nil {
		f.Fatal(err)
	}
	cfg, _, err := config.Load(path, config.Options{})
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		s, err := state.Decode(data)
		if err != nil {
			return
		}
		written, err := json.Marshal(s)
		if err == nil {
			_, err = state.Decode(written)
		}
		if err != nil {
			t.Fatal(err)
		}

		var records []lifecycle.Record
		for _, slot := range s.Slots {
			records = append(records, slot.Record)
		}
		core, now := lifecycle.New(lifecycle.Options{}), lifecycle.Now{Wall: time.Date(2027, 1, 3, 0, 0, 0, 0, time.UTC)}
		core.Step(now, lifecycle.Configured{Config: cfg, Records: records})
		for _, r := range records {
			core.Step(now, lifecycle.Exited{ID: r.ID})
		}
		for id := range core.Slots() {
			core.Status(id)
		}
		if _, err := json.Marshal(slices.Collect(core.Records())); err != nil {
			t.Fatal(err)
		}
	})
}
