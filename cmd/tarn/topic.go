package main

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tarn/tarn/cmd/tarn/internal/cli"
	"github.com/tarn/tarn/internal/api"
)

func topicCommand() *cobra.Command {
	var r remote
	cmd := &cobra.Command{
		Use:     "topic",
		Aliases: []string{"topics"},
		Short:   "Create, change, write and read topics",
		Example: `  tarn topic create events tarn.table.mode=json
  tarn topic produce events '{"user": "ada", "clicks": 3}'
  tarn topic consume events`,
	}
	r.register(cmd)
	cmd.AddCommand(
		topicCreateCommand(&r), topicListCommand(&r), topicDescribeCommand(&r), topicConfigureCommand(&r), topicDeleteCommand(&r),
		topicProduceCommand(&r), topicConsumeCommand(&r),
	)
	return cmd
}

// onTopic adapts the body of a command whose first argument is a topic.
func (r *remote) onTopic(body func(cmd *cobra.Command, client *api.Client, topic string, rest []string) error) func(*cobra.Command, []string) error {
	return r.run(func(cmd *cobra.Command, client *api.Client, args []string) error {
		topic := strings.TrimSpace(args[0])
		if topic == "" {
			return cli.Usagef("the topic's name is empty")
		}
		return body(cmd, client, topic, args[1:])
	})
}

// given returns a flag's value, or nil if nobody set it.
func given[T any](cmd *cobra.Command, flag string, value *T) *T {
	if !cmd.Flags().Changed(flag) {
		return nil
	}
	return value
}

func topicCreateCommand(r *remote) *cobra.Command {
	var partitions int32
	var ifNotExists bool
	cmd := &cobra.Command{
		Use:   "create TOPIC [SETTING=VALUE...]",
		Short: "Create a topic, which tarn.table.mode makes a table too",
		Example: `  tarn topic create logs --partitions 6 retention.ms=86400000
  tarn topic create orders tarn.table.mode=json 'tarn.table.partition.by=day(_kafka_timestamp)'`,
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: afterTopic(cobra.NoFileCompletions, completeSettings),
		RunE: r.onTopic(func(cmd *cobra.Command, client *api.Client, topic string, rest []string) error {
			settings, err := cli.ParseSettings(rest)
			if err != nil {
				return err
			}
			var made api.TopicDetail
			outcome := "Created topic %s, with %s"
			err = client.Do(cmd.Context(), http.MethodPost, api.Path("topics"), api.NewTopic{Name: topic, Partitions: given(cmd, "partitions", &partitions), Settings: settings}, &made)
			if ifNotExists && api.StatusOf(err) == http.StatusConflict {
				outcome, err = "Topic %s already exists, with %s", client.Get(cmd.Context(), api.Path("topics", topic), &made)
			}
			if err != nil {
				return err
			}
			return r.print(cmd, made, func(t *cli.Table) { t.Row(fmt.Sprintf(outcome, topic, cli.Shape(made.Topic)) + ".") })
		}),
	}
	cmd.Flags().Int32Var(&partitions, "partitions", 0, "the `number` of partitions (default: the broker's --default-partitions)")
	cmd.Flags().BoolVar(&ifNotExists, "if-not-exists", false, "leave a topic of that name as it is, and succeed")
	return cmd
}

func topicListCommand(r *remote) *cobra.Command {
	var internal bool
	cmd := &cobra.Command{
		Use:               "list [TEXT]",
		Aliases:           []string{"ls"},
		Short:             "List the topics, or those whose names contain a text",
		Example:           "  tarn topic list\n  tarn topic list order --json",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: r.run(func(cmd *cobra.Command, client *api.Client, args []string) error {
			topics, err := cli.ListTopics(cmd.Context(), client, strings.Join(args, ""), internal)
			if err != nil {
				return err
			}
			return r.print(cmd, topics, func(t *cli.Table) { t.Topics(topics) })
		}),
	}
	cmd.Flags().BoolVar(&internal, "internal", false, "list the topics that hold offsets and transactions too")
	return cmd
}

func topicDescribeCommand(r *remote) *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:               "describe TOPIC",
		Short:             "Show a topic's partitions, its settings, and the lag of its groups",
		Example:           "  tarn topic describe orders\n  tarn topic describe orders --all-settings",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: r.completeTopics,
		RunE: r.onTopic(func(cmd *cobra.Command, client *api.Client, topic string, _ []string) error {
			var found struct {
				api.TopicDetail
				Groups []api.Group `json:"groups"`
			}
			err := client.Get(cmd.Context(), api.Path("topics", topic), &found.TopicDetail)
			if err == nil {
				found.Groups, err = cli.GroupsOf(cmd.Context(), client, topic)
			}
			if err != nil {
				return err
			}
			return r.print(cmd, found, func(t *cli.Table) { t.Topic(found.TopicDetail, all, found.Groups) })
		}),
	}
	cmd.Flags().BoolVar(&all, "all-settings", false, "show the settings that have their defaults too")
	return cmd
}

func topicConfigureCommand(r *remote) *cobra.Command {
	var partitions int32
	var reset []string
	cmd := &cobra.Command{
		Use:     "configure TOPIC [SETTING=VALUE...]",
		Aliases: []string{"alter"},
		Short:   "Change a topic's settings, or add partitions",
		Example: `  tarn topic configure logs tarn.table.mode=raw tarn.table.freshness.ms=10000
  tarn topic configure logs --reset retention.ms --partitions 12`,
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: afterTopic(r.completeTopics, completeSettings),
		RunE: r.onTopic(func(cmd *cobra.Command, client *api.Client, topic string, rest []string) error {
			change, err := cli.ParseChange(rest, reset, given(cmd, "partitions", &partitions))
			if err != nil {
				return err
			}
			var changed api.TopicDetail
			if err := client.Do(cmd.Context(), http.MethodPatch, api.Path("topics", topic), change, &changed); err != nil {
				return err
			}
			return r.print(cmd, changed, func(t *cli.Table) {
				t.Row(fmt.Sprintf("Changed topic %s, which has %s.", topic, cli.Shape(changed.Topic)))
			})
		}),
	}
	cmd.Flags().Int32Var(&partitions, "partitions", 0, "the `number` of partitions to grow to, which moves keys to other partitions")
	cmd.Flags().StringSliceVar(&reset, "reset", nil, "`settings` to put back to their defaults")
	return cmd
}

func topicDeleteCommand(r *remote) *cobra.Command {
	return &cobra.Command{
		Use:               "delete TOPIC",
		Short:             "Delete a topic and its records; its table stays, unless tarn.table.drop.with.topic is set",
		Example:           "  tarn topic delete logs",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: r.completeTopics,
		RunE: r.onTopic(func(cmd *cobra.Command, client *api.Client, topic string, _ []string) error {
			if err := client.Do(cmd.Context(), http.MethodDelete, api.Path("topics", topic), nil, nil); err != nil {
				return err
			}
			return r.print(cmd, map[string]string{"deleted": topic}, func(t *cli.Table) { t.Row("Deleted topic " + topic + ".") })
		}),
	}
}
