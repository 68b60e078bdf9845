package main

import (
	"github.com/spf13/cobra"

	"tend/supervisor/control"
	"tend/supervisor/lifecycle"
)

// verbCommand makes start, stop or restart, which differ only in their words.
func verbCommand(verb lifecycle.Verb) *cobra.Command {
	var now bool
	cmd := &cobra.Command{
		Args:              atLeast(1, "name a program, a glob, or all"),
		ValidArgsFunction: completeNames,
		RunE: connected(func(cmd *cobra.Command, client control.Client, names []string) error {
			if now {
				verb = lifecycle.HaltNow
			}
			return withProgress(func(tell func(control.Progress)) error { return client.Command(cmd.Context(), verb, names, tell) })
		}),
	}
	switch verb {
	case lifecycle.Start:
		cmd.Use, cmd.Short = "start NAME…|all", "Start programs, or run a job now"
		cmd.Long = `Start programs, and return when they are up: ready or, with no readiness check,
alive for a second. A job is run now, and its schedule is resumed.`
	case lifecycle.Restart:
		cmd.Use, cmd.Short = "restart NAME…|all", "Restart programs, their replicas one at a time"
		cmd.Long = `Restart programs, and return when they are up. Replicas restart one at a time,
and the roll halts at the first that fails. A job runs again once its run is over.`
	default:
		cmd.Use, cmd.Short = "stop NAME…|all", "Stop programs, or pause a job"
		cmd.Long = `Stop programs gracefully, and return when their whole trees are gone. They stay
stopped until they are started by hand. A job's schedule is paused, and a run in
flight is left to finish.`
		cmd.Flags().BoolVar(&now, "now", false, "kill the whole tree at once")
	}
	return cmd
}
