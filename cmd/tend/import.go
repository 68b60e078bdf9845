package main

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"tend/supervisor/importer"
	"tend/supervisor/importer/draft"
)

func importCommand() *cobra.Command {
	var from string
	cmd := &cobra.Command{
		Use:   "import [--from KIND] FILE",
		Short: "Print the config for a supervisord.conf, a Procfile or a crontab",
		Long: `Print the config for a supervisord.conf, a Procfile or a crontab. A FILE of - is stdin.

Whatever can't be carried over gets a NOTE comment in its place and a line on
stderr. Nothing is run or changed.`,
		Example: `  tend import /etc/supervisor/supervisord.conf > tend.toml
  crontab -l | tend import --from user-crontab - > tend.toml`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return usageError(errors.New("name one file to import, or - for stdin"))
			}
			d, err := importFile(args[0], cmd.InOrStdin(), importer.Kind(strings.ToLower(from)))
			if err != nil {
				return usageError(err)
			}
			_, err = io.WriteString(cmd.OutOrStdout(), d.TOML())
			for _, note := range d.Notes() {
				fmt.Fprintln(cmd.ErrOrStderr(), note)
			}
			return err
		},
	}
	cmd.Flags().StringVar(&from, "from", "", "the file's `KIND`, if its text doesn't tell: "+strings.Join(importer.Kinds(), ", "))
	_ = cmd.RegisterFlagCompletionFunc("from", cobra.FixedCompletions(importer.Kinds(), cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func importFile(path string, stdin io.Reader, kind importer.Kind) (d *draft.Draft, err error) {
	var src draft.Source
	if path == "-" {
		src, err = draft.Read("stdin", stdin)
	} else {
		src, err = draft.ReadFile(path)
	}
	if err != nil {
		return nil, err
	}
	return importer.Import(src, kind)
}
