package main

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tarn/tarn/cmd/tarn/internal/cli"
	"github.com/tarn/tarn/internal/api"
	"github.com/tarn/tarn/internal/limits"
)

func patienceFlag(flags *pflag.FlagSet, p *cli.Patience) {
	flags.DurationVar(&p.For, "retry-for", 2*time.Minute, "how long to go on trying once the cluster stops answering")
}

// produceFlags is `tarn topic produce`.
type produceFlags struct {
	cli.Producer
	key, schema     string
	values, headers []string
	partition       int32
	encode, raw     bool
}

func topicProduceCommand(r *remote) *cobra.Command {
	var f produceFlags
	cmd := &cobra.Command{
		Use:   "produce TOPIC [VALUE...]",
		Short: "Write the arguments, or else the lines of standard input, as records",
		Long: `Write the arguments, or else the lines of standard input, as records.

Each is written once, also if a broker fails meanwhile. Blank lines are passed over.
If the topic's table needs a registry schema, values are taken for JSON, and
encoded with the latest schema of its subject.`,
		Example: `  tarn topic produce events '{"user": "ada", "clicks": 3}'
  tail -f app.log | tarn topic produce logs --header source=app
  tarn topic produce users --key-separator = ada='{"name": "Ada"}' --schema user.avsc`,
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: r.completeTopics,
		RunE: r.onTopic(func(cmd *cobra.Command, client *api.Client, topic string, rest []string) error {
			f.Client, f.Topic = client, topic
			return f.run(cmd, slices.Concat(f.values, rest), r.json)
		}),
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&f.values, "value", nil, "a `value` to write, as an argument is; may be repeated")
	flags.StringVar(&f.key, "key", "", "the `key` of every record")
	flags.StringVar(&f.Separator, "key-separator", "", "`text` between a key and a value in each line, or \\t; with nothing after it, the value is null")
	flags.StringArrayVar(&f.headers, "header", nil, "`NAME=VALUE` of a header for every record; may be repeated")
	flags.Int32Var(&f.partition, "partition", 0, "the `number` of the partition to write to (default: by key, as Java's producer chooses)")
	flags.StringVar(&f.schema, "schema", "", "register this .avsc, .proto or .json `file` as the topic's subject, and encode values with it")
	flags.BoolVar(&f.encode, "encode", false, "encode values with the latest schema of the topic's subject, whatever its table needs")
	flags.BoolVar(&f.raw, "raw", false, "write values as they are, whatever the topic's table needs")
	patienceFlag(flags, &f.Patience)
	cmd.MarkFlagsMutuallyExclusive("key", "key-separator")
	cmd.MarkFlagsMutuallyExclusive("raw", "encode")
	cmd.MarkFlagsMutuallyExclusive("raw", "schema")
	return cmd
}

func (f *produceFlags) run(cmd *cobra.Command, values []string, asJSON bool) error {
	ctx, out := cmd.Context(), cmd.OutOrStdout()
	f.Template.Partition, f.Separator = given(cmd, "partition", &f.partition), strings.ReplaceAll(f.Separator, `\t`, "\t")
	if cmd.Flags().Changed("key") {
		f.Template.Key = api.NewPayload([]byte(f.key))
	}
	for _, header := range f.headers {
		name, value, ok := strings.Cut(header, "=")
		if !ok {
			return cli.Usagef("--header is %q: expected NAME=VALUE", header)
		}
		f.Template.Headers = append(f.Template.Headers, api.Header{Key: name, Value: api.NewPayload([]byte(value))})
	}
	if f.raw || f.encode || f.schema != "" {
		f.Encode = new(!f.raw)
	}
	if f.Written = func(api.Position) error { return nil }; asJSON {
		f.Written = func(p api.Position) error { return json.NewEncoder(out).Encode(p) }
	}
	if err := f.Open(ctx); err != nil {
		return err
	}
	if f.schema != "" {
		if err := f.RegisterSchema(ctx, strings.TrimSpace(f.schema)); err != nil {
			return err
		}
	}

	inputs := cli.Values(values)
	if len(values) == 0 {
		if inputs = cli.Lines(cmd.InOrStdin()); isTerminal(os.Stdin) {
			cmd.PrintErrln("Type a record on each line, and Ctrl-D to end.")
		}
	}
	err := f.Run(ctx, inputs)
	switch {
	case err != nil && f.Sent > 0:
		err = fmt.Errorf("after %s: %w", cli.Count(f.Sent, "record"), err)
	case err == nil && !asJSON:
		_, err = fmt.Fprintf(out, "Wrote %s to %s.\n", cli.Count(f.Sent, "record"), f.Topic)
	}
	return err
}

func topicConsumeCommand(r *remote) *cobra.Command {
	var c cli.Consumer
	cmd := &cobra.Command{
		Use:   "consume TOPIC",
		Short: "Print a topic's values, one a line, from its start to its end",
		Long: `Print a topic's values, one a line, from its start to its end.

Avro, Protobuf and JSON Schema records are decoded to JSON through the registry.
Records of open and aborted transactions are left out. With --json, each line is
the whole record: its partition, offset, timestamp, key, value and headers.`,
		Example: `  tarn topic consume orders --last 10 --follow
  tarn topic consume orders --from 15m --json
  tarn topic consume orders --partition 2 --from 1500 --count 1 --keys`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: r.completeTopics,
		RunE: r.onTopic(func(cmd *cobra.Command, client *api.Client, topic string, _ []string) error {
			switch flags := cmd.Flags(); {
			case flags.Changed("last") && (c.Last < 1 || c.Last > limits.APIRecords):
				return cli.Usagef("--last must be from 1 to %d", limits.APIRecords)
			case flags.Changed("count") && c.Count < 1:
				return cli.Usagef("--count must be at least 1")
			case !flags.Changed("partition"):
				c.Partition = -1
			case c.Partition < 0:
				return cli.Usagef("--partition cannot be negative")
			}
			c.Client, c.Topic, c.JSON = client, topic, r.json
			c.Out, c.Warn, c.Escape = cmd.OutOrStdout(), cmd.ErrOrStderr(), isTerminal(os.Stdout)
			return c.Run(cmd.Context())
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&c.From, "from", "start", "`where` to begin: start, end, an offset, a time such as 2030-01-31T09:00:00Z, or an age such as 15m")
	flags.Bool("from-beginning", false, "the same as --from start")
	flags.IntVar(&c.Last, "last", 0, "begin with the newest `number` of records")
	flags.IntVarP(&c.Count, "count", "n", 0, "stop after this `number` of records")
	flags.IntVar(&c.Partition, "partition", 0, "read only the partition of this `number`")
	flags.BoolVarP(&c.Follow, "follow", "f", false, "wait for new records at the end")
	flags.StringVar(&c.Group, "group", "", "go on from the offsets of this `group`, which must have no members, and commit them")
	flags.BoolVar(&c.Keys, "keys", false, "print each key, and a tab, before its value")
	flags.BoolVar(&c.Raw, "raw", false, "decode nothing")
	patienceFlag(flags, &c.Patience)
	cmd.MarkFlagsMutuallyExclusive("from", "from-beginning", "last")
	cmd.MarkFlagsMutuallyExclusive("group", "last")
	return cmd
}

func isTerminal(f *os.File) bool {
	info, err := f.Stat()
	if err != nil || info.Mode()&os.ModeCharDevice == 0 {
		return false
	}
	null, err := os.Stat(os.DevNull)
	return err != nil || !os.SameFile(info, null)
}
