package broker

import (
	"cmp"
	"context"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/singleflight"

	"github.com/tarn/tarn/broker/internal/coordinator"
	"github.com/tarn/tarn/broker/internal/permit"
	"github.com/tarn/tarn/broker/internal/txn"
	"github.com/tarn/tarn/internal/access"
	"github.com/tarn/tarn/internal/limits"
)

func (r *run) initProducerID(ctx context.Context, req *kmsg.InitProducerIDRequest) *kmsg.InitProducerIDResponse {
	producer, err := r.initProducer(ctx, req)
	if err != nil {
		return &kmsg.InitProducerIDResponse{ErrorCode: fencedCode(err, req.Version >= 4), ProducerID: -1, ProducerEpoch: -1}
	}
	return &kmsg.InitProducerIDResponse{ProducerID: producer.ID, ProducerEpoch: producer.Epoch}
}

func (r *run) initProducer(ctx context.Context, req *kmsg.InitProducerIDRequest) (producer coordinator.Producer, err error) {
	if err := permitProducer(ctx, req.TransactionalID); err != nil {
		return producer, err
	}
	if (req.ProducerID == -1) != (req.ProducerEpoch == -1) {
		return producer, kerr.InvalidRequest
	}
	if req.TransactionalID == nil {
		producer.ID, err = r.producerIDs.next(ctx)
		return producer, err
	}
	id := *req.TransactionalID
	if err := cmp.Or(txn.CheckID(id), txn.CheckTimeout(req.TransactionTimeoutMillis)); err != nil {
		return producer, err
	}
	var had *coordinator.Producer
	if req.ProducerID != -1 {
		had = &coordinator.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}
	}
	err = r.withTransaction(ctx, id, func(m *txn.Machine, s *step) (err error) {
		producer, err = m.Init(s, id, req.TransactionTimeoutMillis, had)
		return err
	})
	return producer, err
}

// permitProducer gives a producer with no transactions an id if it may write to any topic at all.
func permitProducer(ctx context.Context, transactionalID *string) error {
	if transactionalID != nil {
		return permit.Transaction(ctx, *transactionalID)
	}
	if access.From(ctx).MaySome(access.Write, access.Topics) {
		return nil
	}
	return permit.Check(ctx, access.IdempotentWrite, access.Cluster)
}

// producerIDs hands out ids from blocks that this broker has reserved.
type producerIDs struct {
	reserve func(context.Context) (first, end int64, err error)
	refills singleflight.Group

	mu         sync.Mutex
	first, end int64
}

func (p *producerIDs) take() (id int64, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.first == p.end {
		return 0, false
	}
	p.first++
	return p.first - 1, true
}

func (p *producerIDs) refill(ctx context.Context) error {
	_, err, _ := p.refills.Do("", func() (any, error) {
		ctx, cancel := context.WithTimeout(ctx, limits.CoordinatorLoadWait)
		defer cancel()
		first, end, err := p.reserve(ctx)
		if err != nil {
			// It is what Kafka says while it waits for a block, and clients retry.
			return nil, kerr.CoordinatorLoadInProgress
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.first, p.end = first, end
		return nil, nil
	})
	return err
}

func (p *producerIDs) next(ctx context.Context) (int64, error) {
	for {
		if id, ok := p.take(); ok {
			return id, nil
		}
		if err := p.refill(ctx); err != nil {
			return 0, err
		}
	}
}
