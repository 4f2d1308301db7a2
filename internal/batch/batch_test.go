package batch

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var codecs = []Codec{None, Gzip, Snappy, LZ4, Zstd}

func build(o Options, records ...Record) Batch {
	b := NewBuilder(o)
	for i := range records {
		b.Add(&records[i])
	}
	return b.Finish()
}

func recordsOf(t testing.TB, b Batch) (records []Record) {
	t.Helper()
	require.NoError(t, b.Each(func(r *Record) error {
		own := Record{Offset: r.Offset, Timestamp: r.Timestamp, Key: bytes.Clone(r.Key), Value: bytes.Clone(r.Value)}
		for _, h := range r.Headers {
			own.Headers = append(own.Headers, Header{bytes.Clone(h.Key), bytes.Clone(h.Value)})
		}
		records = append(records, own)
		return nil
	}))
	return records
}

// consume decodes b as franz-go's consumer does, and also returns where that would fetch next.
func consume(t *testing.T, b Batch, offset int64) (records []Record, next int64) {
	t.Helper()
	got, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: offset},
		&kmsg.FetchResponseTopicPartition{RecordBatches: b}, kgo.DefaultDecompressor(), nil)
	require.NoError(t, got.Err)
	for _, r := range got.Records {
		own := Record{Offset: r.Offset, Timestamp: r.Timestamp.UnixMilli(), Key: r.Key, Value: r.Value}
		for _, h := range r.Headers {
			own.Headers = append(own.Headers, Header{[]byte(h.Key), h.Value})
		}
		records = append(records, own)
	}
	return records, next
}

func randomRecords(rng *rand.Rand, n int) []Record {
	field := func() []byte {
		switch rng.IntN(8) {
		case 0:
			return nil
		case 1:
			return []byte{}
		default:
			return bytes.Repeat(fmt.Appendf(nil, "%d,", rng.Int()), 1+rng.IntN(30))
		}
	}
	records, offset := make([]Record, n), rng.Int64N(1<<40)
	for i := range records {
		offset += 1 + rng.Int64N(200)
		records[i] = Record{Offset: offset, Timestamp: rng.Int64N(1 << 41), Key: field(), Value: field()}
		for range rng.IntN(3) {
			records[i].Headers = append(records[i].Headers, Header{append([]byte{}, field()...), field()})
		}
	}
	return records
}

func TestRecordsComeBackExactlyHereAndInAClient(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for _, codec := range codecs {
		builder := NewBuilder(Options{Codec: codec, LeaderEpoch: 7})
		for _, n := range []int{1, 400, 3} {
			want := randomRecords(rng, n)
			for i := range want {
				builder.Add(&want[i])
			}
			b := builder.Finish()
			require.NoError(t, b.Verify())
			require.Equal(t, want, recordsOf(t, b), codec)
			consumed, _ := consume(t, b, 0)
			require.Equal(t, want, consumed, codec)
		}
		require.Nil(t, builder.Finish())
	}
}

func TestHeaderFieldsAreWhereKafkaHasThem(t *testing.T) {
	b := build(Options{Codec: LZ4, Transactional: true, ProducerID: 11, ProducerEpoch: 12, BaseSequence: math.MaxInt32},
		Record{Timestamp: 50}, Record{Offset: 1, Timestamp: 90}, Record{Offset: 2, Timestamp: 70})
	b.SetBaseOffset(100)
	b.SetLeaderEpoch(4)
	require.NoError(t, b.Verify())

	var k kmsg.RecordBatch
	require.NoError(t, k.ReadFrom(b))
	want := []any{int64(100), int32(4), int64(102), int64(50), int64(90), int64(11), int16(12), int32(math.MaxInt32), int32(3)}
	require.Equal(t, want, []any{
		k.FirstOffset, k.PartitionLeaderEpoch, k.FirstOffset + int64(k.LastOffsetDelta), k.FirstTimestamp, k.MaxTimestamp,
		k.ProducerID, k.ProducerEpoch, k.FirstSequence, k.NumRecords,
	})
	require.Equal(t, want, []any{
		b.BaseOffset(), b.LeaderEpoch(), b.LastOffset(), b.FirstTimestamp(), b.MaxTimestamp(),
		b.ProducerID(), b.ProducerEpoch(), b.BaseSequence(), b.Count(),
	})
	require.EqualValues(t, 0x13, k.Attributes)
	require.EqualValues(t, 1, b.LastSequence(), "sequences wrap to zero")

	plain := build(Options{}, Record{})
	require.EqualValues(t, -1, plain.ProducerID())
	require.EqualValues(t, -1, plain.LastSequence())
}

func TestNextFramesBatchesOneByOne(t *testing.T) {
	first, second := build(Options{}, Record{Value: []byte("a")}), Empty(1, 5, 0)
	b, rest, err := Next(slices.Concat(first, second))
	require.NoError(t, err)
	require.Equal(t, first, b)
	b, rest, err = Next(rest)
	require.NoError(t, err)
	require.Equal(t, second, b)
	require.Empty(t, rest)

	for n := range first {
		_, _, err := Next(first[:n])
		requireCode(t, invalidRecord, err)
	}
}

func TestEmptyBatchCarriesAConsumerPastAGap(t *testing.T) {
	for _, last := range []int64{10, 99, 1 << 40} {
		records, next := consume(t, Empty(10, last, 3), 10)
		require.Empty(t, records)
		require.Equal(t, last+1, next)
	}
}

func TestMarkersSayHowATransactionEnded(t *testing.T) {
	for _, want := range []bool{true, false} {
		b := Marker(5, 6, 7, want, 1000)
		require.True(t, b.Control() && b.Transactional())
		commit, coordinatorEpoch, ok := b.Marker()
		require.Equal(t, []any{want, int32(7), true}, []any{commit, coordinatorEpoch, ok})

		require.Equal(t, map[bool][]byte{false: {0, 0, 0, 0}, true: {0, 0, 0, 1}}[want], recordsOf(t, b)[0].Key)
		records, next := consume(t, b, 0)
		require.Empty(t, records)
		require.EqualValues(t, 1, next)
	}
	_, _, ok := build(Options{}, Record{Key: make([]byte, 4), Value: make([]byte, 6)}).Marker()
	require.False(t, ok)
}

func TestFilterKeepsTheBatchIdentityAndSetsAHorizonOnce(t *testing.T) {
	records := randomRecords(rand.New(rand.NewPCG(3, 4)), 5)
	b := build(Options{Codec: Zstd, Transactional: true, ProducerID: 9, BaseSequence: 20}, records...)
	inner, err := b.Filter(5000, func(r *Record) bool { return r.Offset > b.BaseOffset() && r.Offset < b.LastOffset() })
	require.NoError(t, err)
	again, err := inner.Filter(9000, func(*Record) bool { return true })
	require.NoError(t, err)
	require.Equal(t, inner, again)

	horizon, ok := inner.DeleteHorizon()
	require.True(t, ok)
	require.EqualValues(t, 5000, horizon)
	require.Equal(t, []any{b.BaseOffset(), b.LastSequence(), true, Zstd}, []any{inner.BaseOffset(), inner.LastSequence(), inner.Transactional(), inner.Codec()})
	consumed, next := consume(t, inner, 0)
	require.Equal(t, records[1:4], consumed)
	require.Equal(t, b.LastOffset()+1, next)

	none, err := b.Filter(0, func(*Record) bool { return false })
	require.NoError(t, err)
	require.Nil(t, none)
}
