package batch

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"testing"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/snappy"
	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/internal/limits"
)

func requireCode(t *testing.T, code int16, err error) Error {
	t.Helper()
	var refusal *Error
	require.ErrorAs(t, err, &refusal)
	require.Equal(t, code, refusal.Code, refusal.Reason)
	return *refusal
}

func produced(codec Codec, n int) Batch {
	b := NewBuilder(Options{Codec: codec})
	for i := range int64(n) {
		b.Add(&Record{
			Offset: i, Timestamp: 1000 + i, Key: fmt.Appendf(nil, "key-%d", i), Value: bytes.Repeat(fmt.Appendf(nil, "value-%d ", i*i), 8),
			Headers: []Header{{[]byte("trace"), []byte("abc")}},
		})
	}
	return b.Finish()
}

// withBody returns b with other bytes for its records, and a checksum to match.
func withBody(b Batch, codec Codec, body []byte) Batch {
	out := Batch(slices.Concat([]byte(b[:HeaderSize]), body))
	out[attributesAt+1] = byte(codec)
	be.PutUint32(out[lengthAt:], uint32(len(out)-leaderEpochAt))
	out.seal()
	return out
}

func admitBytes(data []byte, r Rules) error {
	b, _, err := Next(data)
	if err != nil {
		return err
	}
	return Admit(b, r)
}

func TestBadBatchesGetKafkasCodes(t *testing.T) {
	good := produced(None, 3)
	body := []byte(good[HeaderSize:])
	patched := func(at int, with ...byte) Batch {
		b := slices.Clone(good)
		copy(b[at:], with)
		b.seal()
		return b
	}
	damaged := slices.Clone(good)
	damaged[len(damaged)-1] ^= 1

	for name, c := range map[string]struct {
		batch Batch
		code  int16
	}{
		"wrong checksum":           {damaged, corruptMessage},
		"negative length":          {patched(lengthAt, 0xff), corruptMessage},
		"length inside the header": {patched(lengthAt, 0, 0, 0, 20), corruptMessage},
		"future magic":             {patched(magicAt, 3), corruptMessage},
		"old magic":                {patched(magicAt, 1), invalidRecord},
		"base offset":              {patched(baseOffsetAt+7, 1), invalidRecord},
		"no records":               {Empty(0, 0, 0), invalidRecord},
		"count against offsets":    {patched(countAt+3, 2), invalidRecord},
		"offset gap":               {build(Options{}, Record{}, Record{Offset: 2}), invalidRecord},
		"offsets out of order":     {build(Options{}, Record{}, Record{Offset: 2}, Record{Offset: 2}), invalidRecord},
		"producer, no sequence":    {build(Options{Idempotent: true, BaseSequence: -1}, Record{}), invalidRecord},
		"transaction, no producer": {patched(attributesAt+1, transactionalFlag), invalidRecord},
		"control":                  {patched(attributesAt+1, controlFlag), invalidRecord},
		"record cut short":         {withBody(good, None, body[:len(body)-1]), invalidRecord},
		"bytes after the records":  {withBody(good, None, append(slices.Clone(body), 0)), invalidRecord},
		"null header key":          {withBody(produced(None, 1), None, []byte{16, 0, 0, 0, 1, 1, 2, 1, 1}), invalidRecord},
		"unknown codec":            {withBody(good, 5, body), unsupportedCompression},
		"not gzip":                 {withBody(good, Gzip, body), invalidRecord},
		"not snappy":               {withBody(good, Snappy, body), invalidRecord},
		"not lz4":                  {withBody(good, LZ4, body), invalidRecord},
		"not zstd":                 {withBody(good, Zstd, body), invalidRecord},
	} {
		t.Run(name, func(t *testing.T) {
			require.EqualValues(t, -1, requireCode(t, c.code, admitBytes(c.batch, Rules{})).Record)
		})
	}
}

func TestRulesNameEveryBadRecord(t *testing.T) {
	key := []byte{}
	b := build(Options{},
		Record{Timestamp: 100, Key: key}, Record{Offset: 1, Timestamp: 100}, Record{Offset: 2, Timestamp: -1, Key: key},
		Record{Offset: 3, Timestamp: 201, Key: key}, Record{Offset: 4, Timestamp: 200, Key: key})

	keys := requireCode(t, invalidRecord, Admit(b, Rules{RequireKey: true}))
	require.EqualValues(t, 1, keys.Record)
	require.Empty(t, keys.Others)

	both := requireCode(t, invalidTimestamp, Admit(b, Rules{RequireKey: true, MinTimestamp: 100, MaxTimestamp: 200}))
	require.Len(t, both.Others, 1)
	require.EqualValues(t, 3, both.Others[0].Record)

	many := requireCode(t, invalidTimestamp, Admit(produced(None, 2*limits.RecordErrors), Rules{MaxTimestamp: 1}))
	require.Len(t, many.Others, limits.RecordErrors-1)
}

func TestAdmitRepairsTheMaxTimestampAndStampsAppendTime(t *testing.T) {
	for _, codec := range codecs {
		b := produced(codec, 3)
		be.PutUint64(b[maxTimestampAt:], 1<<64-1)
		b.seal()
		require.NoError(t, Admit(b, Rules{}))
		require.Equal(t, produced(codec, 3), b)

		require.NoError(t, Admit(b, Rules{AppendTime: 9000, MinTimestamp: 8000, MaxTimestamp: 9999}))
		consumed, _ := consume(t, b, 0)
		require.Equal(t, consumed, recordsOf(t, b))
		require.EqualValues(t, 9000, consumed[0].Timestamp)

		// A producer that sends such a batch on cannot keep the flag.
		requireCode(t, invalidTimestamp, Admit(b, Rules{AppendTime: 9500}))
		require.NoError(t, Admit(b, Rules{}))
		require.Equal(t, produced(codec, 3), b)
	}
}

func TestSnappyIsReadBareOrFramedButNotAsS2(t *testing.T) {
	plain := produced(None, 2000)
	body := plain[HeaderSize:]
	framed := produced(Snappy, 2000)
	require.Equal(t, xerialMagic, string(framed[HeaderSize:][:len(xerialMagic)]))
	require.Equal(t, recordsOf(t, plain), recordsOf(t, framed))
	require.Equal(t, recordsOf(t, plain), recordsOf(t, withBody(plain, Snappy, snappy.Encode(nil, body))))

	requireCode(t, invalidRecord, Admit(withBody(plain, Snappy, framed[HeaderSize:len(framed)-1]), Rules{}))
	requireCode(t, invalidRecord, Admit(withBody(plain, Snappy, s2.EncodeBetter(nil, body)), Rules{}))
}

func TestDecompressionIsBounded(t *testing.T) {
	zeros := make([]byte, limits.MiB)
	for codec, body := range map[Codec][]byte{
		Gzip:   bytes.Repeat(Gzip.compress(nil, zeros), limits.DecompressedBatch/limits.MiB+1),
		Zstd:   bytes.Repeat(Zstd.compress(nil, zeros), limits.DecompressedBatch/limits.MiB+1),
		Snappy: binary.AppendUvarint(nil, limits.DecompressedBatch+1),
	} {
		requireCode(t, messageTooLarge, Admit(withBody(produced(None, 1), codec, body), Rules{}))
	}
}

func TestAHugeBatchWithinTheLimitIsWhole(t *testing.T) {
	value := bytes.Repeat([]byte("tarn"), usualBytes/3)
	for _, codec := range codecs {
		builder := NewBuilder(Options{Codec: codec})
		builder.Add(&Record{Value: value})
		b := builder.Finish()
		require.NoError(t, Admit(b, Rules{}), codec)
		require.True(t, bytes.Equal(value, recordsOf(t, b)[0].Value), codec)
	}
}

func TestAdmitAllocatesNothingPerRecord(t *testing.T) {
	const records = 2000
	for _, codec := range codecs {
		b := produced(codec, records)
		var err error
		allocations := testing.AllocsPerRun(10, func() { err = Admit(b, Rules{RequireKey: true}) })
		require.NoError(t, err)
		require.Less(t, allocations, float64(records/50), codec)
	}
}

// FuzzAdmit checks that whatever is admitted, a client reads as Tarn does.
func FuzzAdmit(f *testing.F) {
	for _, codec := range codecs {
		f.Add([]byte(produced(codec, 3)))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		b, _, err := Next(slices.Clone(data))
		if err != nil {
			return
		}
		b.seal() // or no mutation would get past the checksum
		b.Marker()
		if Admit(b, Rules{}) != nil {
			return
		}
		consumed, _ := consume(t, b, 0)
		records := recordsOf(t, b)
		require.Len(t, consumed, len(records))
		for i, r := range records {
			r.Timestamp = consumed[i].Timestamp // the client's clock type overflows first
			require.Equal(t, consumed[i], r)
		}
	})
}

func BenchmarkAdmit(b *testing.B) {
	for _, codec := range codecs {
		b.Run(codec.String(), func(b *testing.B) {
			batch := produced(codec, 500)
			b.SetBytes(int64(len(produced(None, 500))))
			b.ReportAllocs()
			for b.Loop() {
				if err := Admit(batch, Rules{}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
