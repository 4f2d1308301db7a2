//go:build interop

package differential

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Where a batch has its checksum, and the bits of its attributes.
const (
	crcAt = 17

	logAppendTime = 0x08
	transactional = 0x10
	control       = 0x20
)

// origin is what the timestamps of produced records count from. It is too
// recent for retention, and too old to be taken for a broker's clock.
func origin(began time.Time) int64 { return began.Add(-time.Hour).UnixMilli() }

// A batch is built with kmsg alone, so that none of Tarn's code is on both sides.
type batch struct {
	s *session
	kmsg.RecordBatch
	records []kmsg.Record
}

// batch has a record for each time, in milliseconds after the origin.
func (s *session) batch(times ...int64) *batch {
	b := &batch{s: s, RecordBatch: kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		NumRecords: int32(len(times)), LastOffsetDelta: int32(len(times) - 1),
	}}
	for i, at := range times {
		if i == 0 {
			b.FirstTimestamp = origin(s.began) + at
		}
		b.MaxTimestamp = max(b.MaxTimestamp, origin(s.began)+at)
		b.records = append(b.records, kmsg.Record{
			OffsetDelta: int32(i), TimestampDelta64: at - times[0],
			Key: fmt.Append(nil, "key ", i), Value: fmt.Append(nil, "value ", at),
			Headers: []kmsg.Header{{Key: "header", Value: []byte{byte(i)}}},
		})
	}
	return b
}

// A producer is an id and an epoch, with a transactional id or without.
type producer struct {
	txn   *string
	id    int64
	epoch int16
}

func (p producer) at(epoch int16) producer {
	p.epoch = epoch
	return p
}

func (b *batch) from(p producer, sequence int32) *batch {
	b.ProducerID, b.ProducerEpoch, b.FirstSequence = p.id, p.epoch, sequence
	if p.txn != nil {
		b.Attributes |= transactional
	}
	return b
}

func (b *batch) with(change func(*batch)) *batch {
	change(b)
	return b
}

func (b *batch) bytes() []byte {
	for _, r := range b.records {
		r.Length = int32(len(r.AppendTo(nil)) - 1) // less the zero that stood for it
		b.Records = r.AppendTo(b.Records)
	}
	codecs := []kgo.CompressionCodec{1: kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()}
	if codec := int(b.Attributes & 7); codec > 0 && codec < len(codecs) && b.records != nil {
		compressor, err := kgo.DefaultCompressor(codecs[codec])
		require.NoError(b.s.t, err)
		b.Records, _ = compressor.Compress(new(bytes.Buffer), b.Records)
	}
	b.Length = int32(49 + len(b.Records))
	whole := b.AppendTo(nil)
	binary.BigEndian.PutUint32(whole[crcAt:], checksum(whole))
	return whole
}

func checksum(batch []byte) uint32 {
	return crc32.Checksum(batch[crcAt+4:], crc32.MakeTable(crc32.Castagnoli))
}

func produceBytes(t topic, partition int32, records []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Acks: -1, TimeoutMillis: timeout, Topics: []kmsg.ProduceRequestTopic{{
		Topic: t.name, TopicID: t.id, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: records}},
	}}}
}

func (b *batch) to(t topic, partition int32) *kmsg.ProduceRequest {
	return produceBytes(t, partition, b.bytes())
}

// with changes a request on its way.
func with[R kmsg.Request](req R, change func(R)) R {
	change(req)
	return req
}
