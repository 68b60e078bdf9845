package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"tend/supervisor"
)

func runCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "run [-- CMD…]",
		Short: "Supervise the config's programs, in the foreground",
		Long: `Supervise the config's programs, in the foreground.

TERM, INT and QUIT stop the programs gracefully; a second INT kills them. HUP
reloads the config, as saving it does. The exit code is 0 after a clean shutdown,
1 if something had to be killed, and otherwise an essential program's.

CMD starts once the programs are ready, and gets the terminal and the signals.
Its end ends them, and tend exits with its code.`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 && cmd.ArgsLenAtDash() != 0 {
				return usageError(fmt.Errorf("unexpected argument %q: a config goes after -c, and a command after --", args[0]))
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			path, err := configPath(cmd)
			if err != nil {
				return err
			}
			return exitWith(supervisor.Run(supervisor.Options{Config: path, Command: args, Version: version()}))
		},
	}
}
