package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"tend/supervisor"
	"tend/supervisor/config"
	"tend/supervisor/show"
)

func checkCommand() *cobra.Command {
	var fragment bool
	cmd := &cobra.Command{
		Use:   "check [--fragment] [FILE]",
		Short: "Print a config's problems, or its start order and next runs",
		Long: `Print every problem with a config, and exit with 2. If there is none, print the
programs in their start order, with each job's next runs. Nothing is started.

A command that can't be found is a warning, as it fails only its own program.`,
		Args: func(cmd *cobra.Command, args []string) error { return noArguments(cmd, args[min(1, len(args)):]) },
		RunE: func(cmd *cobra.Command, args []string) error {
			path, err := configPath(cmd)
			if len(args) == 1 {
				path, err = filepath.Abs(args[0])
			}
			if err != nil {
				return err
			}
			cfg, _, err := config.Load(path, config.Options{Environ: os.Environ(), Fragment: fragment})
			if err != nil {
				return err
			}
			printPlan(cfg)
			warnOfMissing(cfg)
			return nil
		},
	}
	cmd.Flags().BoolVar(&fragment, "fragment", false, "check one include file alone")
	return cmd
}

func printPlan(cfg *config.Config) {
	var rows show.Table
	for _, p := range cfg.Programs {
		rows.Add(show.Cell{Text: "  " + p.Name}, show.Cell{Text: strings.Join(traits(p), "; ")})
	}
	var plan strings.Builder
	rows.Print(&plan, false)
	fmt.Printf("%s is valid. Its programs, in start order:\n%s", cfg.Path, &plan)
}

func traits(p *config.Program) (list []string) {
	if len(p.Replicas) != 1 {
		list = append(list, fmt.Sprint(len(p.Replicas), " replicas"))
	}
	if !p.Autostart {
		list = append(list, "started by hand")
	}
	if len(p.DependsOn) > 0 {
		list = append(list, "after "+strings.Join(p.DependsOn, ", "))
	}
	if len(p.Replicas) == 0 {
		return list
	}
	switch spec := p.Replicas[0]; {
	case spec.Oneshot:
		list = append(list, "runs once")
	case spec.Job != nil && spec.Job.Schedule != nil:
		var runs []string
		for t := time.Now(); len(runs) < 3; {
			t = spec.Job.Schedule.Next(t)
			runs = append(runs, t.Format("Mon 2006-01-02 15:04 MST"))
		}
		list = append(list, spec.Job.String(), "next "+strings.Join(runs, ", "))
	case spec.Job != nil:
		list = append(list, spec.Job.String(), "first run at once")
	}
	return list
}

func warnOfMissing(cfg *config.Config) {
	environ := os.Environ()
	for _, p := range cfg.Programs {
		if err := supervisor.Runnable(p, environ); err != nil {
			fmt.Fprintf(os.Stderr, "warning: program %q can't be run here and now: %v\n", p.Name, err)
		}
	}
}
