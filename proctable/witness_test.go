package proctable

import (
	"testing"

	"tend/supervisor/testenv"
)

func TestAWitnessTellsHowAProcessEndedOnceItIsReaped(t *testing.T) {
	cmd := shell("read line; exit 7")
	in := must(cmd.StdinPipe())
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	id := must(Get(cmd.Process.Pid)).ID
	early, patient := id.Witness(), id.Witness()
	in.Close()

	ended := func(name string, w *Witness, wantKnown bool) {
		defer w.Close()
		if err := w.Wait(t.Context()); err != nil {
			t.Fatal(err)
		}
		if status, known := w.Status(t.Context()); known != wantKnown || known && status.ExitStatus() != 7 {
			t.Errorf("%s: exit code %d, known %v", name, status.ExitStatus(), known)
		}
	}
	ended("before it is reaped", early, false)
	_ = cmd.Wait()
	ended("after", patient, testenv.KernelTellsExits())
	ended("begun too late", id.Witness(), false)
}
