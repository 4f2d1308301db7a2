package broker

import (
	"cmp"
	"context"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/broker/internal/coordinator"
	"github.com/tarn/tarn/broker/internal/permit"
	"github.com/tarn/tarn/broker/internal/reach"
	"github.com/tarn/tarn/internal/access"
	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/metadata"
)

func (r *run) findCoordinator(ctx context.Context, req *kmsg.FindCoordinatorRequest) *kmsg.FindCoordinatorResponse {
	const groupKey, transactionKey, shareKey = 0, 1, 2
	name, permitted := offsetsTopic, permit.Group
	if req.CoordinatorType == transactionKey {
		name, permitted = transactionsTopic, permit.Transaction
	}
	// Only a caller with a right makes the topic.
	internal := sync.OnceValues(func() (*metadata.Topic, error) { return r.internalTopic(ctx, name) })
	locate := func(key string) (*metadata.Topic, error) {
		switch {
		case req.CoordinatorType == shareKey && req.Version >= 6:
			return nil, cmp.Or[error](permit.Check(ctx, access.ClusterAction, access.Cluster), kerr.CoordinatorNotAvailable)
		case req.CoordinatorType != groupKey && req.CoordinatorType != transactionKey:
			return nil, kerr.InvalidRequest
		}
		if err := permitted(ctx, key); err != nil {
			return nil, err
		}
		return internal()
	}
	// A partition is seldom without an owner for long, and some admin clients do not ask twice.
	patience, cancel := context.WithTimeout(ctx, limits.CoordinatorLoadWait)
	defer cancel()
	find := func(key string) kmsg.FindCoordinatorResponseCoordinator {
		topic, err := locate(key)
		if err == nil {
			owner, ok := r.awaitLeader(patience, topic.Partition(coordinator.Index(key, topic.Partitions)))
			if leader, reached := reach.Broker(ctx, owner.Identity); ok && reached {
				return kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: leader.NodeID, Host: leader.Host, Port: leader.Port}
			}
		}
		return kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: -1, Port: -1, ErrorCode: cmp.Or(coordinator.Code(err), kerr.CoordinatorNotAvailable.Code)}
	}

	if req.Version < 4 {
		found := find(req.CoordinatorKey)
		return &kmsg.FindCoordinatorResponse{ErrorCode: found.ErrorCode, NodeID: found.NodeID, Host: found.Host, Port: found.Port}
	}
	resp := kmsg.NewPtrFindCoordinatorResponse()
	for _, key := range req.CoordinatorKeys {
		resp.Coordinators = append(resp.Coordinators, find(key))
	}
	return resp
}

func (r *run) awaitLeader(ctx context.Context, p ids.Partition) (metadata.WriterInfo, bool) {
	for {
		layout := r.store.Layout()
		if leader, _, ok := r.leader(p); ok || r.store.AwaitLayout(ctx, layout) != nil {
			return leader, ok
		}
	}
}

// internalTopic returns a coordinators' topic, which it makes at first use.
func (r *run) internalTopic(ctx context.Context, name string) (*metadata.Topic, error) {
	if topic := r.store.Topic(name); topic != nil {
		return topic, nil
	}
	ctx, cancel := context.WithTimeout(ctx, limits.CoordinatorLoadWait)
	defer cancel()
	topic, err := r.createOnDemand(ctx, name)
	if err != nil {
		return nil, kerr.CoordinatorNotAvailable
	}
	return topic, nil
}
