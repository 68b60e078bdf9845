package main

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"tend/supervisor/config"
	"tend/supervisor/foreground"
)

// makeInit makes the root command a tiny init, with tini's and dumb-init's flags.
func makeInit(root *cobra.Command) {
	var (
		tiny        foreground.Init
		rewrites    []string
		parentDeath string
		verbosity   int
	)
	flags := root.Flags()
	flags.SetInterspersed(false)
	flags.BoolVarP(&tiny.Group, "group", "g", false, "pass signals to CMD's whole process group (or TINI_KILL_PROCESS_GROUP)")
	flags.BoolP("subreaper", "s", false, "reap orphans when not PID 1, which tend always does")
	flags.Bool("single-child", false, "pass signals to CMD alone, as tend does without -g")
	flags.BoolVarP(&tiny.WarnOnReap, "warn-on-reap", "w", false, "say so whenever an orphan is reaped")
	flags.IntSliceVarP(&tiny.Success, "expect", "e", nil, "exit with 0 if CMD exits with `N`")
	flags.StringVarP(&parentDeath, "parent-death", "p", "", "take `SIG` when tend's parent dies")
	flags.StringArrayVarP(&rewrites, "rewrite", "r", nil, "pass one signal on as another, `FROM:TO`; a TO of 0 drops it")
	flags.Var(durationFlag{&tiny.StopTimeout}, "stop-timeout", "kill CMD this long after a TERM, INT or QUIT (default never)")
	flags.CountVarP(&verbosity, "verbose", "v", "say what tend does (or TINI_VERBOSITY above 1)")

	root.Args = func(cmd *cobra.Command, args []string) error {
		// A path can't be one of tend's commands, so it needs no "--".
		hasCommand := len(args) > 0 && (cmd.ArgsLenAtDash() == 0 || strings.Contains(args[0], "/"))
		switch file := cmd.Flag("config").Value.String(); {
		case file == "--": // dumb-init's -c, for --single-child, which takes no value
			return nil
		case file != "" && hasCommand:
			return usageError(fmt.Errorf("\"tend -- CMD\" reads no config; for both: tend run -c %s -- CMD", file))
		}
		if len(args) == 0 || hasCommand {
			return nil
		}
		cmd.SuggestionsMinimumDistance = 2
		if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
			return usageError(fmt.Errorf("unknown command %q (did you mean %q?)", args[0], near[0]))
		}
		return usageError(fmt.Errorf("unknown command %q; to run it under tend: tend -- %s", args[0], args[0]))
	}
	root.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if len(args) == 0 {
			cmd.SetOut(os.Stderr)
			return exitWith(exitUsage, cmd.Help())
		}
		_, group := os.LookupEnv("TINI_KILL_PROCESS_GROUP")
		level, _ := strconv.Atoi(os.Getenv("TINI_VERBOSITY"))
		single, _ := flags.GetBool("single-child")
		tiny.Group = (tiny.Group || group) && !single && !cmd.Flag("config").Changed
		tiny.Verbose = verbosity > 0 || level > 1
		for _, code := range tiny.Success {
			if code < 0 || code > 255 {
				return usageError(fmt.Errorf("-e %d: an exit code is from 0 to 255", code))
			}
		}
		if tiny.Rewrite, err = parseRewrites(rewrites); err != nil {
			return usageError(err)
		}
		if parentDeath != "" {
			sig, err := config.ParseSignal(parentDeath)
			if err != nil {
				return usageError(fmt.Errorf("-p: %w", err))
			}
			_ = unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(sig), 0, 0, 0)
		}
		return exitWith(tiny.Run(args))
	}
}

func parseRewrites(pairs []string) (map[syscall.Signal]syscall.Signal, error) {
	rewrite := map[syscall.Signal]syscall.Signal{}
	for _, pair := range pairs {
		fromText, toText, ok := strings.Cut(pair, ":")
		if !ok {
			return nil, fmt.Errorf("--rewrite %s: write FROM:TO, such as TERM:QUIT", pair)
		}
		from, err := config.ParseSignal(fromText)
		var to syscall.Signal
		if err == nil && toText != "0" {
			to, err = config.ParseSignal(toText)
		}
		if err != nil {
			return nil, fmt.Errorf("--rewrite %s: %w", pair, err)
		}
		if !slices.Contains(foreground.Passable(nil), os.Signal(from)) || from == syscall.SIGPIPE {
			return nil, fmt.Errorf("--rewrite %s: %s can't be passed on", pair, config.SignalName(from))
		}
		rewrite[from] = to
	}
	return rewrite, nil
}
