package main

import (
	"context"
	"encoding/json"
	"os"

	"github.com/spf13/cobra"

	"tend/supervisor/control"
	"tend/supervisor/show"
)

func statusCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "status [NAME…]",
		Short: "Show what is running and, with names, why",
		Long: `Show a table of the processes. With names or globs, also show why each is as it
is: its last runs and output, what it waits for, its tree, and stray copies.

The exit code is 3 if something that should be up is down or flapping, so this
serves as a container's health check.`,
		ValidArgsFunction: completeNames,
		RunE: connected(func(cmd *cobra.Command, client control.Client, names []string) error {
			display := printReport
			if asJSON {
				display = printJSON
			}
			healthy, err := display(cmd.Context(), client, control.Query{Names: names, Detail: len(names) > 0})
			if err != nil || healthy {
				return err
			}
			return exitWith(exitUnhealthy, nil)
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func printReport(ctx context.Context, client control.Client, q control.Query) (healthy bool, err error) {
	report, err := client.Report(ctx, q, show.WantsColor(os.Stdout))
	if err == nil {
		_, err = os.Stdout.WriteString(report.Text)
	}
	return report.Healthy, err
}

func printJSON(ctx context.Context, client control.Client, q control.Query) (healthy bool, err error) {
	status, err := client.Status(ctx, q)
	if err != nil {
		return false, err
	}
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return status.Healthy(), encoder.Encode(status)
}
