package main

import (
	"errors"
	"net"
	"os"

	"github.com/spf13/cobra"

	"tend/supervisor/control"
	"tend/supervisor/instance"
	"tend/supervisor/show"
	"tend/supervisor/top"
)

func topCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "top",
		Short: "Watch a live table with logs, and start and stop programs from it",
		Long: `Watch a live table of the processes, over the selected one's log and the reason
for its state.

  ↑ ↓ j k   select; also PgUp, PgDn, Home and End
  s x r     start, stop or restart the selected process
  /         filter by part of a name, or by a state; Esc clears it
  o         order by CPU, by memory, or as in the config
  Enter     give the log the whole screen, and back
  q         quit; the programs keep running`,
		Args: noArguments,
		RunE: connected(func(cmd *cobra.Command, client control.Client, _ []string) error {
			if !show.IsTerminal(os.Stdout) {
				return usageError(errors.New(`top needs a terminal; "tend status" prints the table once`))
			}
			info, err := client.Info(cmd.Context())
			if err != nil {
				return err
			}
			// The next tend to run this config may listen somewhere else.
			return top.Run(control.Client{Dial: func() (*net.UnixConn, error) {
				current, err := instance.Find(info.Config)
				if err != nil {
					return nil, err
				}
				return current.Dial()
			}})
		}),
	}
}
