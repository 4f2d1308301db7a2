package main

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tarn/tarn/cmd/tarn/internal/cli"
)

// checkUsage makes every mistake in the arguments of a command, and of those
// under it, an error of one line with the exit status for usage.
func checkUsage(cmd *cobra.Command) {
	for _, sub := range cmd.Commands() {
		checkUsage(sub)
	}
	if !cmd.Runnable() {
		// Or cobra would answer a mistyped subcommand with the help, and succeed.
		cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
		cmd.Args = cobra.NoArgs
	}
	if check := cmd.Args; check != nil {
		cmd.Args = func(cmd *cobra.Command, args []string) error {
			switch err := check(cmd, args); {
			case err == nil:
				return nil
			case strings.HasPrefix(err.Error(), "--"): // the argument was a flag's value
				return &cli.ExitError{Status: cli.ExitUsage, Err: err}
			}
			return wrongArguments(cmd, args)
		}
	}
}

func wrongArguments(cmd *cobra.Command, args []string) error {
	path := cmd.CommandPath()
	if len(args) > 0 && cmd.HasSubCommands() {
		cmd.SuggestionsMinimumDistance = 2
		if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
			return cli.Usagef("unknown command %q: did you mean `%s %s`?", args[0], path, near[0])
		}
		return cli.Usagef("unknown command %q (see `%s --help`)", args[0], path)
	}
	if _, expected, takes := strings.Cut(cmd.Use, " "); takes {
		return cli.Usagef("`%s` takes %s, and got %s (see `%s --help`)", path, expected, cli.Count(len(args), "argument"), path)
	}
	return cli.Usagef("`%s` takes no argument, and got %q (see `%s --help`)", path, strings.Join(args, " "), path)
}

// prepare fills in a command's flags, and checks that they go together.
func prepare(cmd *cobra.Command, _ []string) error {
	// Kafka's tools take a topic's settings with a flag of this name.
	if config := cmd.Flag("config"); config != nil && cmd.HasParent() && cmd.Parent().Name() == "topic" && strings.Contains(config.Value.String(), "=") {
		return cli.Usagef("--config names a YAML file of flags: give a topic's settings as arguments, as in `%s TOPIC %s`", cmd.CommandPath(), config.Value)
	}
	if err := errors.Join(applyConfig(cmd), cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups()); err != nil {
		return &cli.ExitError{Status: cli.ExitUsage, Err: err}
	}
	return nil
}
