package integration

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarn/tarn/integration/internal/harness"
)

func TestTableTopicIsStoredOnceAndReadsBackExactly(t *testing.T) {
	t.Parallel()
	const partitions = 3
	dev := harness.Dev(t, "--gc-grace=1s", "--upkeep-interval=500ms")
	harness.CreateTopic(t, dev, "events", partitions, harness.RawTable().With("tarn.table.hot.ms", "0"))

	// These two share every segment with the table topic.
	harness.CreateTopic(t, dev, "plain", 1, nil)
	plain := harness.StartLoad(t, dev, "plain", harness.LoadConfig{Rate: 20, ValueBytes: 20, MaxRecords: 200})
	commits := startCommitter(t, dev, "readers", "plain")
	commits.progress()

	random := rand.New(rand.NewPCG(3, 4))
	want := map[int32][]*kgo.Record{}
	var produced int64
	for _, codec := range []kgo.CompressionCodec{
		kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression(),
	} {
		records := oddRecords(random, "events", partitions, 3000)
		harness.Produce(t, dev, records, kgo.ProducerBatchCompression(codec))
		for _, r := range records {
			want[r.Partition] = append(want[r.Partition], r)
			produced += int64(len(r.Key) + len(r.Value))
		}
	}
	commits.progress()
	committed := commits.hold()
	plain.Stop()

	rows := harness.WaitRows(t, dev, "tarn.events", 5*3000)
	requireRows(t, slices.Concat(want[0], want[1], want[2]), rows)
	harness.Eventually(t, fmt.Sprintf("the bytes outside tables/ to fall below 5%% of %d", produced), func() error {
		var outside int64
		for name, size := range dev.Bucket().Objects("") {
			if !strings.HasPrefix(name, "tables/") {
				outside += size
			}
		}
		return harness.AtMost(outside, produced/20)
	})

	dev.Restart()
	plain.CheckTopic()
	require.GreaterOrEqual(t, commits.stored(), committed)
	for partition, records := range want {
		middle := len(records) / 2
		// Timestamps are out of order: the answer is the first record that is late enough.
		when := slices.MaxFunc(records[:middle], func(a, b *kgo.Record) int { return a.Timestamp.Compare(b.Timestamp) }).Timestamp
		first := slices.IndexFunc(records, func(r *kgo.Record) bool { return !r.Timestamp.Before(when) })
		for from, offset := range map[int]kgo.Offset{
			0:      kgo.NewOffset().At(0),
			middle: kgo.NewOffset().At(int64(middle)),
			first:  kgo.NewOffset().AfterMilli(when.UnixMilli()),
		} {
			consumer := harness.Client(t, dev, kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{"events": {partition: offset}}))
			requireRows(t, records[from:], asRows(harness.Poll(t, consumer, len(records)-from)))
			consumer.Close()
		}
	}
}

// oddRecords are incompressible, span a few hours out of order, and have null
// and empty keys, values and header values, and repeated header names.
func oddRecords(random *rand.Rand, topic string, partitions, n int) []*kgo.Record {
	some := func(size int) []byte {
		switch random.IntN(10) {
		case 0:
			return nil
		case 1:
			return []byte{}
		}
		b := make([]byte, 1+random.IntN(size))
		for i := range b {
			b[i] = byte(random.Uint32())
		}
		return b
	}
	start := time.Now().Add(-3 * time.Hour).UnixMilli()
	records := make([]*kgo.Record, n)
	for i := range records {
		records[i] = &kgo.Record{
			Topic: topic, Partition: random.Int32N(int32(partitions)), Key: some(20), Value: some(1200),
			Timestamp: time.UnixMilli(start + random.Int64N((3 * time.Hour).Milliseconds())),
		}
		for range random.IntN(4) {
			name := []string{"trace", "trace", "", "größe"}[random.IntN(4)]
			records[i].Headers = append(records[i].Headers, kgo.RecordHeader{Key: name, Value: some(10)})
		}
	}
	return records
}

func asRows(records []*kgo.Record) []harness.Row {
	rows := make([]harness.Row, len(records))
	for i, r := range records {
		rows[i] = harness.Row{
			Partition: r.Partition, Offset: r.Offset, Timestamp: r.Timestamp,
			Key: r.Key, Value: r.Value, Tombstone: r.Value == nil, Headers: append([]kgo.RecordHeader(nil), r.Headers...),
		}
	}
	return rows
}

// requireRows tells null from empty.
func requireRows(t *testing.T, records []*kgo.Record, got []harness.Row) {
	t.Helper()
	require.Equal(t, len(records), len(got), "rows")
	for i, want := range asRows(records) {
		row := got[i]
		want.Timestamp, row.Timestamp, row.Columns = want.Timestamp.UTC(), row.Timestamp.UTC(), nil
		require.Equal(t, want, row)
	}
}
