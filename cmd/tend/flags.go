package main

import (
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"tend/supervisor/config"
	"tend/supervisor/control"
)

// durationFlag takes what the config takes: "90s", "1d", or seconds.
type durationFlag struct{ value *time.Duration }

func (f durationFlag) Type() string { return "duration" }

func (f durationFlag) String() string {
	if *f.value == 0 {
		return ""
	}
	return config.FormatDuration(*f.value)
}

func (f durationFlag) Set(text string) (err error) {
	*f.value, err = config.ParseDuration(text)
	return err
}

// completeNames offers the running supervisor's programs and replicas.
func completeNames(cmd *cobra.Command, given []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	client, err := connect(cmd)
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	status, _ := client.Status(cmd.Context(), control.Query{})
	for _, p := range status.Programs {
		if program, replica, _ := strings.Cut(p.Name, ":"); replica == "0" {
			names = append(names, program)
		}
		names = append(names, p.Name)
	}
	names = slices.DeleteFunc(append(names, "all"), func(name string) bool { return slices.Contains(given, name) })
	return names, cobra.ShellCompDirectiveNoFileComp
}
