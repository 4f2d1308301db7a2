//go:build apps

package apps

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	h "github.com/tarn/tarn/integration/internal/harness"
)

func TestMirrorMakerCopiesBothWays(t *testing.T) {
	s := startStage(t)
	kafka := h.StartKafka(t, h.KafkaConfig{Properties: []string{"offsets.topic.num.partitions=1"}})
	h.CreateTopic(t, kafka, "in", partitions, h.Configs{"retention.ms": "123456789"})
	h.CreateTopic(t, s, "out", partitions, nil)
	commit := func(offset int64) {
		var offsets kadm.Offsets
		offsets.AddOffset("in", 0, offset, -1)
		require.NoError(t, h.Admin(t, kafka).CommitAllOffsets(h.Context(t), "readers", offsets))
	}
	commit(0)

	config := []string{
		"clusters=kafka,tarn",
		"kafka.bootstrap.servers=" + h.Bootstrap(kafka),
		"tarn.bootstrap.servers=" + h.Bootstrap(s),
		"kafka->tarn.enabled=true", "kafka->tarn.topics=in",
		"tarn->kafka.enabled=true", "tarn->kafka.topics=out",
		"sync.group.offsets.enabled=true",
		"sync.group.offsets.interval.seconds=1",
		"emit.checkpoints.interval.seconds=1",
		"offset.lag.max=0",
		"plugin.discovery=service_load",
		"scheduled.rebalance.max.delay.ms=0",
		"offset.storage.partitions=3",
		"replication.factor=1",
	}
	for _, topic := range []string{"checkpoints.topic", "heartbeats.topic", "offset-syncs.topic", "offset.storage", "status.storage", "config.storage"} {
		config = append(config, topic+".replication.factor=1") // the Kafka side has one broker
	}
	mirror := h.Spawn(t, "MirrorMaker", h.Java(t, []string{"mirror"}, "org.apache.kafka.connect.mirror.MirrorMaker", properties(t, config...)))

	in, out := follow(t, s, "kafka.in", mirror), follow(t, kafka, "tarn.out", mirror)
	s.perform(mirror, "kafka.in", func(from, to int) {
		numbers(t, kafka, "in")(from, to)
		numbers(t, s, "out")(from, to)
	}, func(n int) {
		in.await(n)
		out.await(n)
	})

	admin := h.Admin(t, s)
	configs, err := admin.DescribeTopicConfigs(h.Context(t), "kafka.in")
	require.NoError(t, err)
	settings := map[string]string{}
	for _, c := range configs[0].Configs {
		settings[c.Key] = c.MaybeValue()
	}
	require.Equal(t, "123456789", settings["retention.ms"])

	commit(3 * act / partitions)
	mirror.Eventually("move the group's offset to Tarn", func() error {
		offsets, err := admin.FetchOffsets(h.Context(t), "readers")
		if err != nil {
			return err
		}
		// The translation may err on the side of reading again.
		if o, _ := offsets.Lookup("kafka.in", 0); o.At <= 0 {
			return fmt.Errorf("its offsets are %v", offsets)
		}
		return nil
	})
}
