package main

import (
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tarn/tarn/cmd/tarn/internal/cli"
	"github.com/tarn/tarn/internal/settings"
)

// completionWait bounds the request behind a press of the tab key.
const completionWait = 4 * time.Second

// completeTopics offers the cluster's topics as the first argument.
func (r *remote) completeTopics(cmd *cobra.Command, args []string, prefix string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
	// Completion skips the hook that reads the environment.
	if len(args) > 0 || applyConfig(cmd) != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	r.timeout = completionWait
	if client, err := r.client(); err == nil {
		topics, _ := cli.ListTopics(cmd.Context(), client, prefix, false) // a shell has nowhere to show why
		for _, t := range topics {
			if strings.HasPrefix(t.Name, prefix) {
				names = append(names, t.Name)
			}
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

func completeSettings(_ *cobra.Command, _ []string, prefix string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
	for _, d := range settings.Topics {
		if !d.Inert && strings.HasPrefix(d.Key, prefix) {
			names = append(names, cobra.CompletionWithDesc(d.Key+"=", d.Doc))
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
}

// afterTopic completes the first argument in one way, and the rest in another.
func afterTopic(first, rest cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) == 0 {
			return first(cmd, args, prefix)
		}
		return rest(cmd, args, prefix)
	}
}
