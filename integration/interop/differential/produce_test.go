//go:build interop

package differential

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func produce(s *session) {
	t := s.topic("t", 1, "max.message.bytes", "2000")
	if !s.since(kmsg.Produce, 3) {
		s.send("a version before record batches", s.batch(0).to(t, 0))
		return
	}
	s.send("one record", s.batch(0).to(t, 0))
	s.send("three records", s.batch(1, 3, 2).to(t, 0))
	for codec, name := range []string{"gzip", "snappy", "lz4", "zstd", "an unknown codec"} {
		s.send(name, s.batch(4, 5).with(func(b *batch) { b.Attributes = int16(codec + 1) }).to(t, 0))
	}
	s.send("acks=1", with(s.batch(6).to(t, 0), func(r *kmsg.ProduceRequest) { r.Acks = 1 }))
	s.conn.write(s.versioned(with(s.batch(7).to(t, 0), func(r *kmsg.ProduceRequest) { r.Acks = 0 })))
	s.send("after acks=0", s.batch(8).to(t, 0))
	s.send("acks=2", with(s.batch(9).to(t, 0), func(r *kmsg.ProduceRequest) { r.Acks = 2 }))
	s.send("an unknown topic", s.batch(0).to(s.absent(), 0))
	s.send("an unknown partition", s.batch(0).to(t, 1))
	s.send("a negative partition", s.batch(0).to(t, -1))
	s.send("a known and an unknown topic", with(s.batch(10).to(t, 0), func(r *kmsg.ProduceRequest) {
		r.Topics = append(r.Topics, s.batch(0).to(s.absent(), 0).Topics...)
	}))
	if !s.since(kmsg.Produce, 13) {
		s.send("an internal topic", s.batch(0).to(topic{name: "__consumer_offsets"}, 0))
	}
	s.send("what was produced", fetchFrom(t, 0, 0))

	oddBatches(s, s.topic("odd", 1, "max.message.bytes", "2000"))
	topicRules(s)

	s.conn.write(s.versioned(with(s.batch(0).to(t, 1), func(r *kmsg.ProduceRequest) { r.Acks = 0 })))
	s.send("after a failure with acks=0", listOffset(t, 0, -1))
}

func oddBatches(s *session, t topic) {
	for _, c := range []struct {
		label  string
		change func(*batch)
	}{
		{"leader epoch 0", func(b *batch) { b.PartitionLeaderEpoch = 0 }},
		{"no max timestamp", func(b *batch) { b.MaxTimestamp = -1 }},
		{"a max timestamp that no record has", func(b *batch) { b.MaxTimestamp += 500 }},
		{"null and empty keys and values", func(b *batch) {
			b.records[0].Key, b.records[0].Value, b.records[1].Key, b.records[1].Value = nil, []byte{}, []byte{}, nil
		}},
		{"a base offset", func(b *batch) { b.FirstOffset = 5 }},
		{"too large a batch", func(b *batch) { b.records[0].Value = make([]byte, 2000) }},
		{"too many records counted", func(b *batch) { b.NumRecords, b.LastOffsetDelta = 3, 2 }},
		{"too few records counted", func(b *batch) { b.NumRecords, b.LastOffsetDelta = 1, 0 }},
		{"a wrong last offset", func(b *batch) { b.LastOffsetDelta = 5 }},
		{"no records", func(b *batch) { b.records, b.NumRecords, b.LastOffsetDelta = nil, 0, -1 }},
		{"a control batch", func(b *batch) { b.Attributes = control }},
		{"a producer's LogAppendTime", func(b *batch) { b.Attributes = logAppendTime }},
		{"a producer id and no sequence", func(b *batch) { b.ProducerID, b.ProducerEpoch = 1<<40, 0 }},
		{"a transactional batch with no id", func(b *batch) { b.Attributes = transactional }},
		{"garbage for gzip", func(b *batch) { b.Attributes, b.records, b.Records = 1, nil, []byte("not gzip at all") }},
		{"a timestamp two hours ahead", func(b *batch) {
			b.records[1].TimestampDelta64 = 3 * time.Hour.Milliseconds()
			b.MaxTimestamp = b.FirstTimestamp + b.records[1].TimestampDelta64
		}},
	} {
		s.send(c.label, s.batch(20, 21).with(c.change).to(t, 0))
	}
	good := s.batch(30, 31).bytes()
	damaged := slices.Clone(good)
	damaged[len(damaged)-1]++
	s.send("a wrong checksum", produceBytes(t, 0, damaged))
	s.send("a cut batch", produceBytes(t, 0, good[:len(good)-5]))
	s.send("two batches", produceBytes(t, 0, slices.Concat(good, good)))
	s.send("no bytes", produceBytes(t, 0, []byte{}))
	s.send("magic 1", s.batch(0).with(func(b *batch) { b.Magic = 1 }).to(t, 0))
	s.send("magic 3", s.batch(0).with(func(b *batch) { b.Magic = 3 }).to(t, 0))
	s.send("the odd batches", fetchFrom(t, 0, 0))
}

func topicRules(s *session) {
	t := s.topic("stamped", 1, "message.timestamp.type", "LogAppendTime", "cleanup.policy", "compact")
	s.send("LogAppendTime", s.batch(0, 1).to(t, 0))
	s.send("no key on a compacted topic", s.batch(0, 1, 2).with(func(b *batch) { b.records[1].Key = nil }).to(t, 0))
	s.send("LogAppendTime", fetchFrom(t, 0, 0))
}

func (s *session) initProducer(label string, p producer) producer {
	r := s.send(label, &kmsg.InitProducerIDRequest{
		TransactionalID: p.txn, TransactionTimeoutMillis: 600_000, ProducerID: p.id, ProducerEpoch: p.epoch,
	}).(*kmsg.InitProducerIDResponse)
	if r.ErrorCode != 0 {
		return p
	}
	return producer{p.txn, r.ProducerID, r.ProducerEpoch}
}

var nobody = producer{id: -1, epoch: -1}

func idempotence(s *session) {
	t := s.topic("t", 3)
	p := s.initProducer("no transactional id", nobody)
	s.initProducer("an idempotent producer's own id", p)

	s.send("a first batch", s.batch(0, 1).from(p, 0).to(t, 0))
	s.send("a retry", s.batch(0, 1).from(p, 0).to(t, 0))
	s.send("a retry that is shorter", s.batch(0).from(p, 0).to(t, 0))
	s.send("a gap in the sequence", s.batch(2).from(p, 3).to(t, 0))
	for sequence := int32(2); sequence < 7; sequence++ {
		s.send("the next batch", s.batch(int64(sequence)).from(p, sequence).to(t, 0))
	}
	s.send("a retry of the fifth batch back", s.batch(2).from(p, 2).to(t, 0))
	s.send("a retry of the sixth batch back", s.batch(0, 1).from(p, 0).to(t, 0))
	s.send("a new epoch in mid-sequence", s.batch(7).from(p.at(1), 7).to(t, 0))
	s.send("a new epoch", s.batch(7).from(p.at(1), 0).to(t, 0))
	s.send("an old epoch", s.batch(8).from(p, 7).to(t, 0))
	s.send("a retry from an old epoch", s.batch(6).from(p, 6).to(t, 0))
	s.send("an idempotent producer", describeProducers(t, 0))
	s.send("what was produced", fetchFrom(t, 0, 0))

	s.send("a stranger in mid-sequence, on an empty partition", s.batch(0).from(p, 9).to(t, 1))
	s.send("one record", s.batch(0).to(t, 2))
	s.send("a stranger in mid-sequence", s.batch(0).from(p, 1<<31-1).to(t, 2))
	s.send("a sequence that wraps", s.batch(0).from(p, 0).to(t, 2))
}

// logWalk mixes good and bad writes, reads and deletions on two partitions.
func logWalk(s *session) {
	s.versions[kmsg.Produce] = max(s.versions[kmsg.Produce], 3)
	t := s.topic("t", 2)
	producers := []producer{s.initProducer("walk", nobody), s.initProducer("walk", nobody)}
	var (
		sequences [2][2]int32
		ends      [2]int64
		clock     int64
	)
	for range 60 {
		partition := s.random.Int32N(2)
		offset := s.random.Int64N(ends[partition]+3) - 1
		switch s.random.IntN(10) {
		case 0, 1, 2, 3, 4:
			times := make([]int64, 1+s.random.IntN(3))
			for i := range times {
				clock += 10
				times[i] = clock + s.random.Int64N(40)
			}
			b := s.batch(times...).with(func(b *batch) { b.Attributes = int16(s.random.IntN(4)) })
			who := s.random.IntN(3)
			if who < len(producers) {
				b.from(producers[who], max(0, sequences[who][partition]+oneOf[int32](s, 0, 0, 0, 0, 1, -1, -b.NumRecords)))
			}
			r := s.send("walk", b.to(t, partition)).(*kmsg.ProduceResponse)
			if !hasError(r) && r.Topics[0].Partitions[0].BaseOffset == ends[partition] {
				ends[partition] += int64(b.NumRecords)
				if who < len(producers) {
					sequences[who][partition] = b.FirstSequence + b.NumRecords
				}
			}
		case 5, 6:
			s.send("walk", with(fetchFrom(t, partition, offset), func(r *kmsg.FetchRequest) {
				r.Topics[0].Partitions[0].PartitionMaxBytes = oneOf[int32](s, 1, 300, 1<<20)
			}))
		case 7, 8:
			s.send("walk", listOffset(t, partition, oneOf(s, -1, -2, origin(s.began)+s.random.Int64N(clock+50))))
		case 9:
			s.send("walk", deleteBefore(t, partition, offset/2))
		}
	}
}
