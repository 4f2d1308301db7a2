package broker

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/broker/internal/coordinator"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/metadata"
)

func (r *run) findCoordinator(ctx context.Context, req *kmsg.FindCoordinatorRequest) *kmsg.FindCoordinatorResponse {
	const groupKey, transactionKey, shareKey = 0, 1, 2
	var (
		topic *metadata.Topic
		err   error = kerr.InvalidRequest
	)
	switch {
	case req.CoordinatorType == groupKey:
		topic, err = r.internalTopic(ctx, offsetsTopic)
	case req.CoordinatorType == transactionKey:
		topic, err = r.internalTopic(ctx, transactionsTopic)
	case req.CoordinatorType == shareKey && req.Version >= 6:
		err = kerr.CoordinatorNotAvailable
	}
	find := func(key string) kmsg.FindCoordinatorResponseCoordinator {
		if err == nil {
			if leader, _, ok := r.leader(topic.Partition(coordinator.Index(key, topic.Partitions))); ok {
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
