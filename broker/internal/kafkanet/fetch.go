package kafkanet

import (
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/internal/batch"
)

// copiedBatch is the size below which copying a batch is cheaper than giving
// it its own slot in a vectored write.
const copiedBatch = 512

// EncodeFetch encodes a Fetch response of version 4 or later as kmsg would,
// but without copying the records: those of the response's nth partition are
// records[n], and are never null. Of the tagged fields it writes the leader
// hints; the others are for Kafka's replicas.
func EncodeFetch(resp *kmsg.FetchResponse, records [][]batch.Batch) [][]byte {
	e := encoder{flexible: resp.IsFlexible(), buf: make([]byte, 0, 64+48*len(records))}
	e.buf = kbin.AppendInt32(e.buf, resp.ThrottleMillis)
	if resp.Version >= 7 {
		e.buf = kbin.AppendInt32(kbin.AppendInt16(e.buf, resp.ErrorCode), resp.SessionID)
	}
	e.length(len(resp.Topics))
	for i := range resp.Topics {
		t := &resp.Topics[i]
		switch {
		case resp.Version >= 13:
			e.buf = kbin.AppendUuid(e.buf, t.TopicID)
		case e.flexible:
			e.buf = kbin.AppendCompactString(e.buf, t.Topic)
		default:
			e.buf = kbin.AppendString(e.buf, t.Topic)
		}
		e.length(len(t.Partitions))
		for j := range t.Partitions {
			e.partition(resp.Version, &t.Partitions[j], records[0])
			records = records[1:]
		}
		e.tags(0, nil)
	}
	var brokers []byte
	if resp.Version >= 16 && len(resp.Brokers) > 0 {
		brokers = kbin.AppendCompactArrayLen(nil, len(resp.Brokers))
		for _, b := range resp.Brokers {
			brokers = kbin.AppendCompactString(kbin.AppendInt32(brokers, b.NodeID), b.Host)
			brokers = append(kbin.AppendCompactNullableString(kbin.AppendInt32(brokers, b.Port), b.Rack), 0)
		}
	}
	e.tags(0, brokers)
	return append(e.parts, e.buf)
}

type encoder struct {
	flexible bool
	parts    [][]byte
	buf      []byte
}

func (e *encoder) partition(version int16, p *kmsg.FetchResponseTopicPartition, batches []batch.Batch) {
	e.buf = kbin.AppendInt16(kbin.AppendInt32(e.buf, p.Partition), p.ErrorCode)
	e.buf = kbin.AppendInt64(kbin.AppendInt64(e.buf, p.HighWatermark), p.LastStableOffset)
	if version >= 5 {
		e.buf = kbin.AppendInt64(e.buf, p.LogStartOffset)
	}
	if p.AbortedTransactions == nil {
		e.length(-1)
	} else {
		e.length(len(p.AbortedTransactions))
	}
	for _, a := range p.AbortedTransactions {
		e.buf = kbin.AppendInt64(kbin.AppendInt64(e.buf, a.ProducerID), a.FirstOffset)
		e.tags(0, nil)
	}
	if version >= 11 {
		e.buf = kbin.AppendInt32(e.buf, p.PreferredReadReplica)
	}

	size := 0
	for _, b := range batches {
		size += len(b)
	}
	e.length(size)
	for _, b := range batches {
		if len(b) < copiedBatch {
			e.buf = append(e.buf, b...)
			continue
		}
		if len(e.buf) > 0 {
			e.parts, e.buf = append(e.parts, e.buf), e.buf[len(e.buf):]
		}
		e.parts = append(e.parts, b)
	}

	var leader []byte
	if p.CurrentLeader.LeaderID >= 0 {
		leader = append(kbin.AppendInt32(kbin.AppendInt32(nil, p.CurrentLeader.LeaderID), p.CurrentLeader.LeaderEpoch), 0)
	}
	e.tags(1, leader)
}

// length opens an array or bytes; -1 is null.
func (e *encoder) length(n int) {
	if e.flexible {
		e.buf = kbin.AppendUvarint(e.buf, uint32(n+1))
	} else {
		e.buf = kbin.AppendInt32(e.buf, int32(n))
	}
}

// tags ends a structure, with one tagged field unless value is nil.
func (e *encoder) tags(tag byte, value []byte) {
	switch {
	case !e.flexible:
	case value == nil:
		e.buf = append(e.buf, 0)
	default:
		e.buf = append(kbin.AppendUvarint(append(e.buf, 1, tag), uint32(len(value))), value...)
	}
}
