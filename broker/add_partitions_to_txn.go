package broker

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/broker/internal/coordinator"
	"github.com/tarn/tarn/broker/internal/permit"
	"github.com/tarn/tarn/broker/internal/txn"
)

// Clients send versions up to 3. Later ones are for the owner of a partition,
// which speaks for a producer that is writing to it.
func (r *run) addPartitionsToTxn(ctx context.Context, req *kmsg.AddPartitionsToTxnRequest) *kmsg.AddPartitionsToTxnResponse {
	resp := kmsg.NewPtrAddPartitionsToTxnResponse()
	if req.Version >= 4 {
		for _, t := range req.Transactions {
			resp.Transactions = append(resp.Transactions, r.addToTransaction(ctx, req.Version, t))
		}
		return resp
	}
	only := kmsg.AddPartitionsToTxnRequestTransaction{TransactionalID: req.TransactionalID, ProducerID: req.ProducerID, ProducerEpoch: req.ProducerEpoch}
	for _, t := range req.Topics {
		only.Topics = append(only.Topics, kmsg.AddPartitionsToTxnRequestTransactionTopic(t))
	}
	for _, t := range r.addToTransaction(ctx, req.Version, only).Topics {
		topic := kmsg.AddPartitionsToTxnResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.AddPartitionsToTxnResponseTopicPartition(p))
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

func (r *run) addToTransaction(ctx context.Context, version int16, req kmsg.AddPartitionsToTxnRequestTransaction) kmsg.AddPartitionsToTxnResponseTransaction {
	var partitions []txn.Partition
	for _, t := range req.Topics {
		for _, index := range t.Partitions {
			partitions = append(partitions, txn.Partition{Topic: t.Topic, Index: index})
		}
	}
	var (
		id, producer = req.TransactionalID, coordinator.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}
		found        []bool
		faults       = make([]error, len(partitions))
		err          = permit.Transaction(ctx, id)
	)
	if err == nil {
		for i, p := range partitions {
			faults[i] = r.checkAddable(ctx, version, p)
		}
	}
	if cmp.Or(faults...) != nil {
		err = kerr.OperationNotAttempted
	} else if err == nil {
		err = r.withTransaction(ctx, id, func(m *txn.Machine, s *step) (err error) {
			if !req.VerifyOnly {
				return m.Add(s, id, producer, partitions, version >= 4)
			}
			found, err = m.Verify(id, producer, partitions)
			return err
		})
	}

	resp, next := kmsg.AddPartitionsToTxnResponseTransaction{TransactionalID: id}, 0
	for _, t := range req.Topics {
		topic := kmsg.AddPartitionsToTxnResponseTransactionTopic{Topic: t.Topic}
		for _, index := range t.Partitions {
			code := fencedCode(cmp.Or(faults[next], err), version >= 2)
			if err == nil && req.VerifyOnly && !found[next] {
				code = kerr.TransactionAbortable.Code
			}
			topic.Partitions = append(topic.Partitions, kmsg.AddPartitionsToTxnResponseTransactionTopicPartition{Partition: index, ErrorCode: code})
			next++
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

func (r *run) checkAddable(ctx context.Context, version int16, p txn.Partition) error {
	if _, internal := internalTopics[p.Topic]; internal && version < 4 {
		return kerr.TopicAuthorizationFailed // AddOffsetsToTxn is the way, and checks the group
	}
	if err := permit.Topic(ctx, p.Topic); err != nil || !r.absent(p) {
		return err
	}
	return kerr.UnknownTopicOrPartition
}
