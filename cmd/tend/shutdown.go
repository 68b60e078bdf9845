package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"tend/proctable"
	"tend/supervisor/control"
)

// exitTime is how long tend may take to exit after its programs: its last
// output and its cluster locks each get two seconds.
const exitTime = 10 * time.Second

func shutdownCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "shutdown",
		Short: "Stop every program, and then tend",
		Args:  noArguments,
		RunE: connected(func(cmd *cobra.Command, client control.Client, _ []string) error {
			pid, err := client.PID()
			if err != nil {
				return err
			}
			tend, unseen := proctable.Get(pid)
			err = withProgress(func(tell func(control.Progress)) error { return client.Shutdown(cmd.Context(), tell) })
			// So that a "tend run" on the next line is not refused. But the end of
			// PID 1 would end this command too, and spoil its exit code.
			if err == nil && unseen == nil && pid != 1 {
				ctx, cancel := context.WithTimeout(cmd.Context(), exitTime)
				defer cancel()
				_ = tend.Wait(ctx)
			}
			return err
		}),
	}
}
