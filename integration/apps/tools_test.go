//go:build apps

package apps

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	h "github.com/tarn/tarn/integration/internal/harness"
)

func TestKafkaToolsAdministerACluster(t *testing.T) {
	s := startStage(t)
	// tool gives a tool's output with single spaces between its words.
	tool := func(class, args string) string {
		return strings.Join(strings.Fields(h.Run(t, h.KafkaTool(t, s, class, strings.Fields(args)...))), " ")
	}
	const (
		topics       = "TopicCommand"
		configs      = "ConfigCommand"
		groups       = "consumer.group.ConsumerGroupCommand"
		offsets      = "GetOffsetShell"
		transactions = "TransactionsCommand"
	)

	tool(topics, fmt.Sprint("--create --topic numbers --partitions 2 --config retention.ms=100000000 --replication-factor ", len(s.Seeds())))
	tool(topics, "--alter --topic numbers --partitions 3")
	tool(configs, "--alter --topic numbers --add-config max.message.bytes=5000")
	numbers(t, s, "numbers")(0, 30)
	tool(groups, "--reset-offsets --group readers --topic numbers --to-offset 4 --execute")

	billing := h.Client(t, s, kgo.TransactionalID("billing"), kgo.TransactionTimeout(5*h.Patience), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	require.NoError(t, billing.BeginTransaction())
	require.NoError(t, billing.ProduceSync(h.Context(t), &kgo.Record{Topic: "numbers", Value: []byte("open")}).FirstErr())

	inspect := func() {
		described := tool(topics, "--describe --topic numbers")
		require.Contains(t, described, "PartitionCount: 3")
		require.Contains(t, described, "retention.ms=100000000")
		require.Regexp(t, `Partition: 0 Leader: \d`, described)
		require.Contains(t, tool(configs, "--describe --topic numbers"), "max.message.bytes=5000")
		require.Equal(t, "numbers:0:11 numbers:1:10 numbers:2:10", tool(offsets, "--topic numbers"))
		require.Contains(t, tool(groups, "--describe --group readers"), "readers numbers 1 4 10 6")
		require.Regexp(t, `billing \d+ \d+ Ongoing`, tool(transactions, "list"))
		require.Regexp(t, `CurrentTransactionStartOffset .* 10( |$)`, tool(transactions, "describe-producers --topic numbers --partition 0"))
	}
	inspect()
	s.killOwner("numbers")
	require.Len(t, h.EndOffsets(t, s, "numbers"), partitions) // waits for the new owners
	inspect()

	require.Contains(t, tool(configs, fmt.Sprint("--describe --all --entity-type brokers --entity-name ", anyBroker(t, s))), "num.partitions=")
	require.NotContains(t, tool(transactions, "find-hanging --topic numbers --max-transaction-timeout 0"), "numbers")
	tool(transactions, "forceTerminateTransaction --transactionalId billing")
	require.Len(t, h.ReadTopic(t, s, "numbers", kgo.FetchIsolationLevel(kgo.ReadCommitted()))[0], 10)
	require.Contains(t, tool(groups, "--delete --group readers"), "successful")
	tool(topics, "--delete --topic numbers")
	require.NotContains(t, tool(topics, "--list"), "numbers")
}

func anyBroker(t *testing.T, target h.Target) int32 {
	leaders, err := h.Leaders(t, target, "numbers")
	require.NoError(t, err)
	return leaders[0]
}
