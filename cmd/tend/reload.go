package main

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"tend/supervisor/control"
)

func reloadCommand() *cobra.Command {
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "reload [--dry-run]",
		Short: "Apply the config now, and print what changed",
		Long: `Apply the config now, and print what was added, restarted, updated in place and
removed. An invalid config changes nothing, and the exit code is 2.`,
		Args: noArguments,
		RunE: connected(func(cmd *cobra.Command, client control.Client, _ []string) error {
			changes, err := client.Reload(cmd.Context(), dryRun)
			if err != nil {
				return err
			}
			if changes.String() == "" {
				fmt.Println("nothing to change")
			}
			for _, line := range changes.Lines() {
				if dryRun {
					line.What = "would be " + line.What
				}
				fmt.Printf("%s: %s\n", line.What, strings.Join(line.Names, ", "))
			}
			for _, name := range slices.Sorted(maps.Keys(changes.Kept)) {
				fmt.Fprintf(os.Stderr, "%s keeps its old process, as the new command can't be run: %s\n", name, changes.Kept[name])
				err = exitWith(exitFailed, nil)
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only print what would change")
	return cmd
}
