package broker

import (
	"context"
	"errors"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/broker/internal/coordinator"
	"github.com/tarn/tarn/broker/internal/permit"
	"github.com/tarn/tarn/broker/internal/txn"
)

// enlist makes sure that partitions are in a producer's open transaction before
// it writes to them: by adding them under KIP-890, or else by asking. It gives
// an error or nil for each. COORDINATOR_NOT_AVAILABLE stands for every failure
// to get an answer, since the producer cannot act on the difference.
func (r *run) enlist(ctx context.Context, id string, producer coordinator.Producer, partitions []txn.Partition, add bool) []error {
	wanted := kmsg.AddPartitionsToTxnRequestTransaction{TransactionalID: id, ProducerID: producer.ID, ProducerEpoch: producer.Epoch, VerifyOnly: !add}
	for _, t := range byTopic(partitions) {
		wanted.Topics = append(wanted.Topics, kmsg.AddPartitionsToTxnRequestTransactionTopic(t))
	}
	req := &kmsg.AddPartitionsToTxnRequest{Version: 5, Transactions: []kmsg.AddPartitionsToTxnRequestTransaction{wanted}}

	codes := map[txn.Partition]int16{}
	if owner, ok := r.leaderOf(txn.Partition{Topic: transactionsTopic, Index: r.shard(transactionsTopic, id)}); ok {
		if resp, err := callBroker(permit.Own(ctx), r, owner, req, r.addPartitionsToTxn); err == nil && len(resp.Transactions) == 1 {
			for _, t := range resp.Transactions[0].Topics {
				for _, p := range t.Partitions {
					codes[txn.Partition{Topic: t.Topic, Index: p.Partition}] = p.ErrorCode
				}
			}
		}
	}
	errs := make([]error, len(partitions))
	for i, p := range partitions {
		code, answered := codes[p]
		switch err := kerr.ErrorForCode(code); {
		case errors.Is(err, kerr.ProducerFenced):
			errs[i] = kerr.InvalidProducerEpoch
		case errors.Is(err, kerr.ConcurrentTransactions):
			errs[i] = err
		case !answered, kerr.IsRetriable(err), errors.Is(err, kerr.OperationNotAttempted):
			errs[i] = kerr.CoordinatorNotAvailable
		default:
			errs[i] = err
		}
	}
	return errs
}

// enlistWrites has the coordinator vouch for each batch that would open a
// transaction on its partition. Otherwise a late batch could open one that
// nothing ever ends.
func (r *run) enlistWrites(ctx context.Context, req *kmsg.ProduceRequest, writes []write) {
	opening := map[coordinator.Producer][]*write{}
	for i := range writes {
		if w := &writes[i]; w.err == nil && w.batch.Transactional() {
			producer := coordinator.Producer{ID: w.batch.ProducerID(), Epoch: w.batch.ProducerEpoch()}
			var open bool
			if open, w.options.VerifiedAt = w.partition.InTransaction(producer.ID, producer.Epoch); !open {
				opening[producer] = append(opening[producer], w)
			}
		}
	}
	bumps := req.Version >= 12
	for producer, writes := range opening {
		partitions := make([]txn.Partition, len(writes))
		for i, w := range writes {
			partitions[i] = txn.Partition{Topic: w.topic.Name, Index: w.id.Index}
			if bumps {
				// The last transaction's marker may land meanwhile, and is no reason to
				// refuse. This one's would fence the batch by its epoch.
				w.options.VerifiedAt, w.options.FromZero = math.MaxInt64, true
			}
		}
		for i, err := range r.enlist(ctx, *req.TransactionID, producer, partitions, bumps) {
			switch {
			case errors.Is(err, kerr.TransactionAbortable) && req.Version < 11:
				err = kerr.InvalidTxnState
			case errors.Is(err, kerr.CoordinatorNotAvailable), errors.Is(err, kerr.ConcurrentTransactions) && !bumps:
				// Every producer retries this one, and Kafka uses it so too.
				err = kerr.NotEnoughReplicas
			}
			writes[i].err = err
		}
	}
}
