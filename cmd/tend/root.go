package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"tend/supervisor/config"
	"tend/supervisor/control"
	"tend/supervisor/instance"
	"tend/supervisor/lifecycle"
)

// release is set by the linker for a release build.
var release string

func version() string {
	if info, ok := debug.ReadBuildInfo(); release == "" && ok && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return cmp.Or(release, "devel")
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "tend [flags] -- CMD…",
		Short: "Keep programs running",
		Long: `tend keeps programs running: never twice, never cut short, nothing left behind.

"tend run" supervises the programs in a TOML config, and the other commands
talk to it. "tend -- CMD" is a tiny init for one command, in place of tini.`,
		Example: `  tend run -c tend.toml
  tend status web
  tend -- nginx -g 'daemon off;'`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(misuse)
	root.PersistentFlags().StringP("config", "c", "", "the config `FILE` (default $TEND_CONFIG, ./tend.toml or /etc/tend/tend.toml)")
	_ = root.MarkPersistentFlagFilename("config", "toml")
	root.Flags().BoolP("version", "V", false, "print tend's version")
	makeInit(root)
	if len(os.Args) > 2 && os.Args[1] == "--" {
		return root // the tiny init starts every container, and has no use for the rest
	}

	cobra.EnableCommandSorting = false
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	group("Run", runCommand(), soloCommand(), checkCommand(), importCommand())
	group("Look", statusCommand(), logsCommand(), topCommand())
	group("Control", verbCommand(lifecycle.Start), verbCommand(lifecycle.Halt), verbCommand(lifecycle.Restart),
		signalCommand(), reloadCommand(), shutdownCommand(), upgradeCommand())
	root.AddCommand(acceptsCommand())
	return root
}

func misuse(cmd *cobra.Command, err error) error {
	return usageError(fmt.Errorf("%w; see \"%s --help\"", err, cmd.CommandPath()))
}

func noArguments(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return misuse(cmd, fmt.Errorf("unexpected argument %q", args[0]))
	}
	return nil
}

func atLeast(n int, what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < n {
			return misuse(cmd, errors.New(what))
		}
		return nil
	}
}

func configPath(cmd *cobra.Command) (string, error) {
	return config.Find(cmd.Flag("config").Value.String())
}

// connect finds the supervisor that a control command is meant for.
func connect(cmd *cobra.Command) (control.Client, error) {
	path, err := configPath(cmd)
	if err != nil && !errors.Is(err, config.ErrNotFound) {
		return control.Client{}, err
	}
	return instance.Find(path)
}

// connected makes a command's RunE of a function that needs a supervisor.
func connected(run func(*cobra.Command, control.Client, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		client, err := connect(cmd)
		if err != nil {
			return err
		}
		return run(cmd, client, args)
	}
}
