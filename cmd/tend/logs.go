package main

import (
	"bufio"
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"

	"tend/supervisor/control"
	"tend/supervisor/output"
	"tend/supervisor/show"
)

func logsCommand() *cobra.Command {
	var q control.LogQuery
	var stamped bool
	cmd := &cobra.Command{
		Use:               "logs [-f] [-n N] [NAME…]",
		Short:             "Print programs' recent output",
		Long:              "Print programs' recent output, which tend remembers with or without a log file.",
		ValidArgsFunction: completeNames,
		RunE: connected(func(cmd *cobra.Command, client control.Client, names []string) error {
			q.Names = names
			out, coloured := bufio.NewWriterSize(os.Stdout, 64<<10), show.WantsColor(os.Stdout)
			client.Idle = func() { _ = out.Flush() }
			defer client.Idle()
			err := client.Logs(cmd.Context(), q, func(line output.Line) {
				text := out.AvailableBuffer()
				if stamped {
					text = line.Time.Local().AppendFormat(text, time.DateTime+".000 ")
				}
				text = append(append(text, show.Bold.Paint(line.Program, coloured)...), " | "...)
				_, _ = out.Write(append(append(text, line.Text...), '\n'))
			})
			if q.Follow && errors.Is(err, control.ErrGone) {
				return nil // tend has shut down
			}
			return err
		}),
	}
	cmd.Flags().BoolVarP(&q.Follow, "follow", "f", false, "go on printing new lines")
	cmd.Flags().IntVarP(&q.Lines, "lines", "n", control.DefaultLines, "print the last `N` lines of each process")
	cmd.Flags().BoolVarP(&stamped, "timestamps", "t", false, "print each line's time")
	return cmd
}
