package integration

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/tarn/tarn/integration/internal/harness"
)

// history is one partition's committed records, and the means to read it one Fetch at a time.
type history struct {
	*testing.T
	node      *h.Node
	topic     string
	rng       *rand.Rand
	committed []*kgo.Record
}

func newHistory(t *testing.T) *history {
	// Nothing is flushed, or leaves memory, before a restart or a table's clock says so.
	node := h.Dev(t, "--flush-interval=1h", "--gc-grace=0s", "--upkeep-interval=200ms")
	h.CreateTopic(t, node, "history", 1, nil)
	return &history{T: t, node: node, topic: "history", rng: rand.New(rand.NewPCG(4, 5))}
}

func (s *history) records(n int) (records []*kgo.Record) {
	odd := func() []byte { return [][]byte{nil, {}, fmt.Appendf(nil, "%x", s.rng.Uint64())}[s.rng.IntN(3)] }
	for range n {
		r := &kgo.Record{Topic: s.topic, Key: odd(), Value: odd()}
		// Times rise on the whole, not one by one, and cross the table's hours.
		r.Timestamp = time.Now().Add(time.Duration(len(s.committed)+s.rng.IntN(40)-1000) * time.Minute).Truncate(time.Millisecond)
		for range s.rng.IntN(3) {
			r.Headers = append(r.Headers, kgo.RecordHeader{Key: "h", Value: odd()})
		}
		records = append(records, r)
	}
	return records
}

// grow writes in every codec: plain batches, and two interleaved transactional
// producers whose last transaction aborts, so that the log ends in a gap.
func (s *history) grow() {
	send := func(client *kgo.Client, kept bool) {
		records := s.records(1 + s.rng.IntN(5))
		require.NoError(s, client.ProduceSync(h.Context(s), records...).FirstErr())
		if kept {
			s.committed = append(s.committed, records...)
		}
	}
	for _, codec := range []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		client := h.Client(s, s.node, kgo.ProducerBatchCompression(codec))
		send(client, true)
		client.Close()
	}
	producers := []*kgo.Client{h.Client(s, s.node, h.Eager(), kgo.TransactionalID("a")), h.Client(s, s.node, h.Eager(), kgo.TransactionalID("b"))}
	for _, outcomes := range [][2]bool{{false, true}, {true, true}, {true, false}} {
		for _, p := range producers {
			require.NoError(s, p.BeginTransaction())
		}
		for i := range 4 {
			send(producers[i%2], outcomes[i%2])
		}
		for i, p := range producers {
			require.NoError(s, p.EndTransaction(h.Context(s), kgo.TransactionEndTry(outcomes[i])))
		}
	}
	h.Eventually(s, "the last marker", func() error { return h.AtLeast(s.list(-1, 1).Offset, s.list(-1, 0).Offset) })
	for _, p := range producers {
		p.Close()
	}
}

func (s *history) list(timestamp int64, isolation int8) (found kmsg.ListOffsetsResponseTopicPartition) {
	client := h.Client(s, s.node, h.Eager())
	defer client.Close()
	h.Eventually(s, "ListOffsets", func() error {
		resp, err := (&kmsg.ListOffsetsRequest{ReplicaID: -1, IsolationLevel: isolation, Topics: []kmsg.ListOffsetsRequestTopic{{
			Topic: s.topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{CurrentLeaderEpoch: -1, Timestamp: timestamp}},
		}}}).RequestWith(h.Context(s), client)
		if err != nil {
			return err
		}
		found = resp.Topics[0].Partitions[0]
		return kerr.ErrorForCode(found.ErrorCode)
	})
	return found
}

// read fetches [from, to) as a read_committed consumer would.
func (s *history) read(from, to int64, maxBytes int32) (records []*kgo.Record, next int64) {
	client := h.Client(s, s.node)
	defer client.Close()
	topics, err := kadm.NewClient(client).ListTopics(h.Context(s), s.topic)
	require.NoError(s, err)
	for next = from; next < to; {
		req, want := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
		want.FetchOffset, want.PartitionMaxBytes = next, maxBytes
		req.IsolationLevel, req.MaxBytes = 1, maxBytes
		req.Topics = []kmsg.FetchRequestTopic{{Topic: s.topic, TopicID: topics[s.topic].ID, Partitions: []kmsg.FetchRequestTopicPartition{want}}}
		resp, err := req.RequestWith(h.Context(s), client.SeedBrokers()[0])
		require.NoError(s, err)
		fetched, after := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: next, IsolationLevel: kgo.ReadCommitted(), Topic: s.topic},
			&resp.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
		require.NoError(s, fetched.Err)
		require.Greater(s, after, next, "a Fetch below the end gets its consumer on")
		records, next = append(records, fetched.Records...), after
	}
	return records, next
}

func (s *history) same(want, got []*kgo.Record) {
	s.Helper()
	describe := func(records []*kgo.Record) (lines []string) {
		for _, r := range records {
			headers := append([]kgo.RecordHeader{}, r.Headers...)
			lines = append(lines, fmt.Sprintf("%d %d %#v %#v %#v", r.Offset, r.Timestamp.UnixMilli(), r.Key, r.Value, headers))
		}
		return lines
	}
	require.Equal(s, describe(want), describe(got))
}

// check makes every kind of read, and requires that they came from exactly these sources.
func (s *history) check(sources ...string) {
	s.Helper()
	end, before := s.list(-1, 1).Offset, s.node.Metrics()
	for from := int64(0); from < end; from += 1 + s.rng.Int64N(end/6) {
		want := slices.DeleteFunc(slices.Clone(s.committed), func(r *kgo.Record) bool { return r.Offset < from })
		for _, maxBytes := range []int32{1, 600, 1 << 20} {
			got, _ := s.read(from, end, maxBytes)
			s.same(want, got)
		}
	}
	after := s.node.Metrics()
	for _, source := range []string{"tail", "segment", "table"} {
		label := "source=" + source
		require.Equal(s, slices.Contains(sources, source), after.Sum("tarn_read_bytes_total", label) > before.Sum("tarn_read_bytes_total", label), source)
	}

	// A search may stop at a marker or an aborted record, but never past the committed one.
	for range 8 {
		wanted := s.committed[s.rng.IntN(len(s.committed))].Timestamp
		first := s.committed[slices.IndexFunc(s.committed, func(r *kgo.Record) bool { return !r.Timestamp.Before(wanted) })]
		found := s.list(wanted.UnixMilli(), 1)
		require.GreaterOrEqual(s, found.Timestamp, wanted.UnixMilli())
		require.LessOrEqual(s, found.Offset, first.Offset)
		if slices.ContainsFunc(s.committed, func(r *kgo.Record) bool { return r.Offset == found.Offset }) {
			require.Equal(s, first.Offset, found.Offset)
		}
	}
	latest := s.list(-3, 1)
	require.Equal(s, latest.Offset, s.list(latest.Timestamp, 1).Offset)
	require.EqualValues(s, -1, s.list(latest.Timestamp+1, 1).Offset)
}

func (s *history) set(configs h.Configs) {
	var changes []kadm.AlterConfig
	for key, value := range configs {
		changes = append(changes, kadm.AlterConfig{Name: key, Value: &value})
	}
	results, err := h.Admin(s, s.node).AlterTopicConfigs(h.Context(s), changes, s.topic)
	require.NoError(s, err)
	require.NoError(s, results[0].Err)
}

// convert returns once the whole log is served from the table.
func (s *history) convert() {
	s.set(h.RawTable().With("tarn.table.hot.ms", "0"))
	end := s.list(-1, 1).Offset
	h.Eventually(s, "the last offsets to leave their segment", func() error {
		before := s.node.Metrics().Sum("tarn_read_bytes_total", "source=segment")
		s.read(0, end, 1<<20)
		return h.AtMost(s.node.Metrics().Sum("tarn_read_bytes_total", "source=segment"), before)
	})
}

func TestReadsAreTheSameFromTheTailSegmentsParquetAndAcrossTheirSeams(t *testing.T) {
	t.Parallel()
	s := newHistory(t)
	s.grow()
	s.check("tail")
	s.node.Restart()
	s.check("segment")
	s.convert()
	s.check("table")

	s.set(h.Configs{"tarn.table.mode": "off"})
	s.grow()
	s.check("table", "tail")
	s.node.Kill()
	s.node.Start()
	s.grow()
	s.check("table", "segment", "tail")
}

func TestAConsumerInsideATransactionIsRightWhenItsRangeIsConverted(t *testing.T) {
	t.Parallel()
	s := newHistory(t)
	s.grow()
	s.node.Restart()
	end := s.list(-1, 1).Offset

	// One consumer stops after each batch: many are between an aborted record and its marker.
	stops := map[int64][]*kgo.Record{}
	var seen []*kgo.Record
	for next := int64(0); next < end; {
		var records []*kgo.Record
		records, next = s.read(next, next+1, 1)
		seen = append(seen, records...)
		stops[next] = slices.Clone(seen)
	}
	s.convert()
	for next, seen := range stops {
		rest, _ := s.read(next, end, 1<<20)
		s.same(s.committed, append(seen, rest...))
	}
}
