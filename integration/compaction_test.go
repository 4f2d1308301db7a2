package integration

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	h "github.com/tarn/tarn/integration/internal/harness"
)

func eagerCompaction(configs h.Configs) h.Configs {
	return configs.With("cleanup.policy", "compact").With("max.compaction.lag.ms", "1").With("delete.retention.ms", "1")
}

// awaitCompacted waits until partition 0 holds exactly these "key=value@offset".
func awaitCompacted(t *testing.T, target h.Target, topic string, want ...string) {
	t.Helper()
	h.Eventually(t, "compaction of "+topic, func() error {
		var got []string
		for _, r := range h.ReadTopic(t, target, topic)[0] {
			got = append(got, fmt.Sprintf("%s=%s@%d", r.Key, r.Value, r.Offset))
		}
		if fmt.Sprint(got) != fmt.Sprint(want) {
			return fmt.Errorf("it holds %d records: %.200s", len(got), fmt.Sprint(got))
		}
		return nil
	})
}

func TestCompactionKeepsTheNewestOfEachKeyAndTheTableKeepsAll(t *testing.T) {
	t.Parallel()
	dev := h.Dev(t, briskUpkeep...)
	h.CreateTopic(t, dev, "state", 1, eagerCompaction(h.RawTable()))
	codecs := []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()}
	for round, codec := range codecs {
		var records []*kgo.Record
		for i := range 100 {
			records = append(records, &kgo.Record{Topic: "state", Key: fmt.Append(nil, "k", i%(6-round)), Value: fmt.Append(nil, round, ".", i)})
		}
		h.Produce(t, dev, records, kgo.ProducerBatchCompression(codec))
	}
	h.Produce(t, dev, []*kgo.Record{{Topic: "state", Key: []byte("k0")}, {Topic: "state", Key: []byte("last"), Value: []byte("x")}})
	require.ErrorIs(t, h.Client(t, dev).ProduceSync(h.Context(t), &kgo.Record{Topic: "state"}).FirstErr(), kerr.InvalidRecord)

	want := []string{"k5=0.95@95", "k4=1.99@199", "k3=2.99@299", "k2=3.98@398", "k1=4.99@499", "last=x@501"}
	awaitCompacted(t, dev, "state", want...)
	require.Len(t, h.WaitRows(t, dev, "tarn.state", 502), 502)
	dev.Kill()
	dev.Start()
	awaitCompacted(t, dev, "state", want...)
	require.Equal(t, map[int32]int64{0: 0}, h.StartOffsets(t, dev, "state"))
}

func TestConsumerPassesACompactedGapAtTheEndOfTheLog(t *testing.T) {
	t.Parallel()
	dev := h.Dev(t, briskUpkeep...)
	h.CreateTopic(t, dev, "gap", 1, eagerCompaction(h.Configs{}))
	h.Produce(t, dev, []*kgo.Record{{Topic: "gap", Key: []byte("a"), Value: []byte("1")}, {Topic: "gap", Key: []byte("a")}})
	h.Eventually(t, "a flush", func() error { return h.AtLeast(dev.Metrics().Sum("tarn_flushes_total"), 1) })
	h.Eventually(t, "the tombstone to go", func() error { return h.AtMost(dev.Bucket().Bytes("segments/"), 0) })
	dev.Restart()

	consumer := h.Client(t, dev, kgo.ConsumeTopics("gap"))
	h.Produce(t, dev, []*kgo.Record{{Topic: "gap", Key: []byte("b"), Value: []byte("2")}})
	require.EqualValues(t, 2, h.Poll(t, consumer, 1)[0].Offset)
}

func TestCommittedOffsetsTakeLittleRoomAndSurviveCompaction(t *testing.T) {
	t.Parallel()
	const partitions, commits = 200, 100
	ctx, dev := h.Context(t), h.Dev(t, briskUpkeep...)
	h.CreateTopic(t, dev, "read", partitions, nil)
	admin := h.Admin(t, dev)
	for at := range int64(commits) {
		offsets := kadm.Offsets{}
		for p := range int32(partitions) {
			offsets.Add(kadm.Offset{Topic: "read", Partition: p, At: at, LeaderEpoch: -1, Metadata: fmt.Sprintf("%0100d", at)})
		}
		require.NoError(t, admin.CommitAllOffsets(ctx, "busy", offsets))
	}
	dev.Restart() // flushes
	h.Eventually(t, "the offsets topic to shrink", func() error { return h.AtMost(dev.Bucket().Bytes("segments/"), 400_000) })
	dev.Restart()

	fetched, err := admin.FetchOffsets(ctx, "busy")
	require.NoError(t, err)
	require.Len(t, fetched["read"], partitions)
	fetched.Each(func(o kadm.OffsetResponse) { require.EqualValues(t, commits-1, o.At) })
}
