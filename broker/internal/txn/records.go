package txn

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/broker/internal/coordinator"
)

// Records are Kafka's TransactionLogKey and TransactionLogValue, with one more
// tagged field, which Kafka's readers skip. Kafka keeps the previous epoch only
// in memory, and so fences a producer whose retry follows a move.
const (
	keyVersion       = 0
	valueVersion     = 1
	previousEpochTag = 10_000

	// bumpingVersion is the transaction version of KIP-890.
	bumpingVersion = 2
)

func key(id string) []byte {
	return (&kmsg.TxnMetadataKey{Version: keyVersion, TransactionalID: id}).AppendTo(nil)
}

func (t *transaction) topics() (topics []kmsg.TxnMetadataValueTopic) {
	for _, p := range t.partitions {
		if len(topics) == 0 || topics[len(topics)-1].Topic != p.Topic {
			topics = append(topics, kmsg.TxnMetadataValueTopic{Topic: p.Topic})
		}
		last := &topics[len(topics)-1]
		last.Partitions = append(last.Partitions, p.Index)
	}
	return topics
}

func (t *transaction) record(s *step) {
	t.updatedAt = s.Now
	v := kmsg.NewTxnMetadataValue()
	v.Version, v.State, v.Topics = valueVersion, t.state, t.topics()
	v.ProducerID, v.ProducerEpoch, v.PreviousProducerID, v.NextProducerID = t.ID, t.Epoch, t.previousID, t.nextID
	v.TimeoutMillis, v.StartTimestamp, v.LastUpdateTimestamp = t.timeoutMs, t.startedAt, t.updatedAt
	if t.bumps {
		v.ClientTransactionVersion = bumpingVersion
	}
	if t.previousEpoch != -1 {
		v.UnknownTags.Set(previousEpochTag, kbin.AppendInt16(nil, t.previousEpoch))
	}
	s.Write(coordinator.Record{Key: key(t.id), Value: v.AppendTo(nil)})
}

// Apply implements coordinator.Machine.
func (m *Machine) Apply(e coordinator.Entry) error {
	for _, r := range e.Records {
		var k kmsg.TxnMetadataKey
		if err := errors.Join(coordinator.CheckVersion("transaction key", r.Key, keyVersion), k.ReadFrom(r.Key)); err != nil {
			return err
		}
		if r.Value == nil {
			delete(m.transactions, k.TransactionalID)
			continue
		}
		v := kmsg.NewTxnMetadataValue()
		if err := errors.Join(coordinator.CheckVersion("transaction", r.Value, valueVersion), v.ReadFrom(r.Value)); err != nil {
			return err
		}
		if v.State < empty || v.State > completeAbort {
			return fmt.Errorf("transactional id %q is in unknown state %d", k.TransactionalID, v.State)
		}
		m.transactions[k.TransactionalID] = restore(k.TransactionalID, &v)
	}
	return nil
}

func restore(id string, v *kmsg.TxnMetadataValue) *transaction {
	t := &transaction{
		id: id, producer: producer{ID: v.ProducerID, Epoch: v.ProducerEpoch},
		previousID: v.PreviousProducerID, previousEpoch: -1, nextID: v.NextProducerID,
		state: v.State, bumps: v.ClientTransactionVersion >= bumpingVersion,
		timeoutMs: v.TimeoutMillis, startedAt: v.StartTimestamp, updatedAt: v.LastUpdateTimestamp,
	}
	v.UnknownTags.Each(func(tag uint32, body []byte) {
		if tag == previousEpochTag && len(body) == 2 {
			t.previousEpoch = int16(binary.BigEndian.Uint16(body))
		}
	})
	for _, topic := range v.Topics {
		for _, index := range topic.Partitions {
			t.partitions = append(t.partitions, Partition{Topic: topic.Topic, Index: index})
		}
	}
	return t
}
