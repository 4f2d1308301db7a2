package broker

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/broker/internal/coordinator"
	"github.com/tarn/tarn/broker/internal/permit"
	"github.com/tarn/tarn/broker/internal/txn"
)

func (r *run) addOffsetsToTxn(ctx context.Context, req *kmsg.AddOffsetsToTxnRequest) *kmsg.AddOffsetsToTxnResponse {
	err := cmp.Or(permit.Transaction(ctx, req.TransactionalID), permit.Group(ctx, req.Group))
	if err == nil {
		// A marker for a topic that does not exist would be dropped.
		_, err = r.internalTopic(ctx, offsetsTopic)
	}
	if err == nil {
		partitions := []txn.Partition{{Topic: offsetsTopic, Index: r.groupShard(req.Group)}}
		err = r.withTransaction(ctx, req.TransactionalID, func(m *txn.Machine, s *step) error {
			return m.Add(s, req.TransactionalID, coordinator.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}, partitions, false)
		})
	}
	return &kmsg.AddOffsetsToTxnResponse{ErrorCode: fencedCode(err, req.Version >= 2)}
}
