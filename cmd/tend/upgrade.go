package main

import (
	"fmt"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"tend/supervisor"
	"tend/supervisor/config"
	"tend/supervisor/control"
	"tend/supervisor/state"
)

func upgradeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "upgrade",
		Short: "Switch to the binary on disk while the programs keep running",
		Long: `Switch to the binary that is now where tend was started from. The programs, their
sockets and tend's own pid stay as they are. If the new binary does not run, or
does not accept the config, nothing changes. This does not work as PID 1.`,
		Args: noArguments,
		RunE: connected(func(cmd *cobra.Command, client control.Client, _ []string) error {
			info, err := client.Upgrade(cmd.Context())
			if err == nil {
				fmt.Printf("upgraded to tend %s, still pid %d\n", info.Version, info.PID)
			}
			return err
		}),
	}
}

// acceptsCommand is how a running tend asks the binary it is to upgrade to.
func acceptsCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "accepts STATE-VERSION",
		Hidden: true,
		Args:   atLeast(1, "give the state's format version"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if theirs, _ := strconv.Atoi(args[0]); theirs > state.Version {
				return fmt.Errorf("this tend reads state up to format %d, and the running one writes format %d", state.Version, theirs)
			}
			path, err := configPath(cmd)
			if err == nil {
				_, _, err = config.Load(path, config.Options{Environ: os.Environ()})
			}
			if err == nil {
				fmt.Println(supervisor.Accepted)
			}
			return err
		},
	}
}
