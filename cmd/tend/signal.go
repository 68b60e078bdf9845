package main

import (
	"github.com/spf13/cobra"

	"tend/supervisor/config"
	"tend/supervisor/control"
)

func signalCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "signal SIG NAME…",
		Short:   "Send a signal to programs' main processes",
		Example: "  tend signal HUP nginx",
		Args:    atLeast(2, "give a signal, and then a program, a glob, or all"),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, partial string) ([]string, cobra.ShellCompDirective) {
			if len(args) == 0 {
				return []string{"HUP", "INT", "QUIT", "KILL", "USR1", "USR2", "TERM", "CONT", "STOP", "WINCH"}, cobra.ShellCompDirectiveNoFileComp
			}
			return completeNames(cmd, args[1:], partial)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			sig, err := config.ParseSignal(args[0])
			if err != nil {
				return usageError(err)
			}
			client, err := connect(cmd)
			if err != nil {
				return err
			}
			return withProgress(func(tell func(control.Progress)) error { return client.Signal(cmd.Context(), sig, args[1:], tell) })
		},
	}
}
