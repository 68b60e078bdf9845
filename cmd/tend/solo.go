package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"tend/supervisor/config"
	"tend/supervisor/foreground"
)

func soloCommand() *cobra.Command {
	solo := foreground.Solo{StopTimeout: config.Defaults().StopTimeout}
	var url string
	cmd := &cobra.Command{
		Use:   "solo [flags] -- CMD…",
		Short: "Run a command unless a copy of it is running",
		Long: `Run a command unless a copy of it is running, however that was started. It is
made for a crontab, and needs no config and no supervisor.

The exit code is CMD's, or 75 if it was skipped.`,
		Example: `  */5 * * * *  tend solo --max-runtime 1h -- /opt/forms/import.pl`,
		Args:    atLeast(1, "give the command to run, after --"),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			switch {
			case cmd.Flags().Changed("cluster-lock"):
				if solo.ClusterLock, err = config.ParseClusterLock(url); err != nil {
					return usageError(fmt.Errorf("--cluster-lock: %w", err))
				}
			case solo.LockName != "":
				return usageError(errors.New("--lock-name names a cluster lock, so it needs --cluster-lock"))
			}
			return exitWith(solo.Run(args))
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.BoolVar(&solo.Wait, "wait", false, "wait for the copy to end, instead of skipping")
	flags.Var(durationFlag{&solo.MaxRuntime}, "max-runtime", "stop CMD once it has run this long")
	flags.Var(durationFlag{&solo.StopTimeout}, "stop-timeout", "how long that stop may take before SIGKILL")
	flags.StringVar(&url, "cluster-lock", "", "one copy across all hosts that use this PostgreSQL `URL`")
	flags.StringVar(&solo.LockName, "lock-name", "", "share the cluster lock of the supervised program `NAME`")
	return cmd
}
