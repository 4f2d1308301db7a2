package broker

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/broker/internal/coordinator"
	"github.com/tarn/tarn/broker/internal/txn"
)

func (r *run) endTxn(ctx context.Context, req *kmsg.EndTxnRequest) *kmsg.EndTxnResponse {
	var next coordinator.Producer
	id, producer := req.TransactionalID, coordinator.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}
	err := r.withTransaction(ctx, id, func(m *txn.Machine, s *step) (err error) {
		if req.Version < 5 {
			return m.End(s, id, producer, req.Commit)
		}
		next, err = m.EndAndBump(s, id, producer, req.Commit)
		return err
	})
	if err != nil {
		next = coordinator.Producer{ID: -1, Epoch: -1}
	}
	return &kmsg.EndTxnResponse{ErrorCode: fencedCode(err, req.Version >= 2), ProducerID: next.ID, ProducerEpoch: next.Epoch}
}
