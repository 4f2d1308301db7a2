package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"
)

func TestEveryCommandHasExamplesThatParse(t *testing.T) {
	word := regexp.MustCompile(`(?:[^\s']|'[^']*')+`)
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		require.NotEmpty(t, cmd.Example, "%s has no example", cmd.CommandPath())
		for line := range strings.Lines(strings.ReplaceAll(cmd.Example, "\\\n", "")) {
			_, args, found := strings.Cut(line, " tarn ")
			require.True(t, found, line)
			args = regexp.MustCompile(` [|>] .*`).ReplaceAllString(args, "")
			target, rest, err := rootCommand().Find(word.FindAllString(args, -1))
			require.NoError(t, err, line)
			require.NoError(t, target.ParseFlags(rest), line)
			require.NoError(t, target.ValidateArgs(target.Flags().Args()), line)
			require.NoError(t, target.ValidateFlagGroups(), line)
		}
		if cmd.Name() != "completion" { // the help of each shell is its own example
			for _, sub := range cmd.Commands() {
				visit(sub)
			}
		}
	}
	visit(rootCommand())
}
