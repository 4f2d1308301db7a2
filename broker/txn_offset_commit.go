package broker

import (
	"cmp"
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/broker/internal/coordinator"
	"github.com/tarn/tarn/broker/internal/group"
	"github.com/tarn/tarn/broker/internal/permit"
	"github.com/tarn/tarn/broker/internal/txn"
)

func (r *run) txnOffsetCommit(ctx context.Context, req *kmsg.TxnOffsetCommitRequest) *kmsg.TxnOffsetCommitResponse {
	commit := &group.Commit{
		Group: req.Group, MemberID: req.MemberID, InstanceID: req.InstanceID, Generation: req.Generation,
		KnowsEpochs: req.Version >= 6, RetentionMs: -1, Producer: &coordinator.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch},
	}
	barred := cmp.Or(permit.Transaction(ctx, req.TransactionalID), permit.Group(ctx, req.Group))
	for _, t := range req.Topics {
		topic, err := r.groupTopic(ctx, t.Topic, t.TopicID, req.Version >= 6)
		for _, p := range t.Partitions {
			commit.Add(topic, cmp.Or(barred, err), p.Partition, p.Offset, p.LeaderEpoch, p.Metadata)
		}
	}
	var err error
	if commit.Any() {
		err = r.commitInTransaction(ctx, req, commit)
	}
	switch {
	case errors.Is(err, kerr.TransactionAbortable) && req.Version < 4:
		err = kerr.InvalidTxnState
	case errors.Is(err, kerr.CoordinatorLoadInProgress) && req.Version < 2, errors.Is(err, kerr.ConcurrentTransactions):
		// Not every client retries those here.
		err = kerr.CoordinatorNotAvailable
	}

	resp, codes := kmsg.NewPtrTxnOffsetCommitResponse(), commit.Codes(err)
	for _, t := range req.Topics {
		topic := kmsg.TxnOffsetCommitResponseTopic{Topic: t.Topic, TopicID: t.TopicID}
		for i, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.TxnOffsetCommitResponseTopicPartition{Partition: p.Partition, ErrorCode: codes[i]})
		}
		resp.Topics, codes = append(resp.Topics, topic), codes[len(t.Partitions):]
	}
	return resp
}

func (r *run) commitInTransaction(ctx context.Context, req *kmsg.TxnOffsetCommitRequest, commit *group.Commit) error {
	if req.Group == "" {
		return kerr.InvalidGroupID
	}
	shard := r.groupShard(req.Group)
	partitions := []txn.Partition{{Topic: offsetsTopic, Index: shard}}
	// The marker of the producer's last transaction may land while the next is
	// being verified. It voids the guard, and the second attempt then holds.
	for attempt := 0; ; attempt++ {
		if err := r.groups.Peek(ctx, shard, func(m *group.Machine) { commit.Guard = m.Guard(req.ProducerID) }); err != nil {
			return err
		}
		if err := r.enlist(ctx, req.TransactionalID, *commit.Producer, partitions, req.Version >= 5)[0]; err != nil {
			// If this fails, the guard has gone with its machine.
			_ = r.groups.Peek(ctx, shard, func(m *group.Machine) { m.Release(commit.Guard) })
			return err
		}
		err := r.withGroup(ctx, req.Group, func(m *group.Machine, s *step) error { return m.Commit(s, commit) })
		if !errors.Is(err, group.ErrUnguarded) || attempt > 0 {
			return err
		}
	}
}
