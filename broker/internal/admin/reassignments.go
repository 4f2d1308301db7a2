package admin

import (
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/internal/access"
	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/metadata"
)

// AlterPartitionAssignments moves ownership, which copies no data. Balancing
// leaves a partition where an operator has put it, for as long as that broker runs.
func (a *Admin) AlterPartitionAssignments(ctx context.Context, req *kmsg.AlterPartitionAssignmentsRequest) *kmsg.AlterPartitionAssignmentsResponse {
	ctx, cancel := within(ctx, req.TimeoutMillis)
	defer cancel()
	a.refresh(ctx)
	resp := req.ResponseKind().(*kmsg.AlterPartitionAssignmentsResponse)
	running, moves, moved := a.brokers(), map[ids.Partition]metadata.Move{}, map[string][]int32{}
	for _, want := range req.Topics {
		topic := kmsg.AlterPartitionAssignmentsResponseTopic{Topic: want.Topic}
		for _, p := range want.Partitions {
			move, err := a.planMove(running, want.Topic, p)
			if err == nil && len(p.Replicas) > 1 && !req.AllowReplicationFactorChange {
				err = refuse(kerr.InvalidReplicationFactor, "the partition has 1 replica, not %d", len(p.Replicas))
			}
			if err == nil {
				moves[move.Partition], moved[want.Topic] = move, append(moved[want.Topic], p.Partition)
			}
			result := kmsg.AlterPartitionAssignmentsResponseTopicPartition{Partition: p.Partition}
			result.ErrorCode, result.ErrorMessage = outcome(err)
			topic.Partitions = append(topic.Partitions, result)
		}
		resp.Topics = append(resp.Topics, topic)
	}
	resp.AllowReplicationFactorChange = req.AllowReplicationFactorChange
	err := a.Writer.Place(ctx, slices.Collect(maps.Values(moves)))
	for name, indexes := range moved {
		audit(ctx, err, access.Topic(name), "reassign partitions %v", indexes)
	}
	resp.ErrorCode, resp.ErrorMessage = outcome(err)
	return resp
}

// planMove reads null replicas as the wish to call off a move.
func (a *Admin) planMove(running brokers, topic string, p kmsg.AlterPartitionAssignmentsRequestTopicPartition) (metadata.Move, error) {
	t, err := a.topicOf(topic, p.Partition)
	if err != nil {
		return metadata.Move{}, err
	}
	move := metadata.Move{Partition: t.Partition(p.Partition), Pin: p.Replicas != nil}
	if p.Replicas != nil {
		move.To, err = running.owner(p.Replicas)
		return move, err
	}
	if _, _, moving := a.reassignment(move.Partition); !moving {
		return move, refuse(kerr.NoReassignmentInProgress, "the partition is not being reassigned")
	}
	move.To = a.Store.Ownership(move.Partition).Owner
	return move, nil
}

// reassignment returns the move that an operator asked for, if it is not done.
// Those of balancing are left out: Kafka's tool would refuse to start beside them.
func (a *Admin) reassignment(p ids.Partition) (from, to int32, moving bool) {
	ownership := a.Store.Ownership(p)
	from, owned := a.nodeOf(ownership.Owner)
	to, wanted := a.nodeOf(ownership.MoveTo)
	return from, to, ownership.Pinned && owned && wanted
}

// ListPartitionReassignments reports the moves that are under way.
func (a *Admin) ListPartitionReassignments(ctx context.Context, req *kmsg.ListPartitionReassignmentsRequest) *kmsg.ListPartitionReassignmentsResponse {
	a.refresh(ctx)
	asked := map[string][]int32{}
	for _, want := range req.Topics {
		asked[want.Topic] = append(asked[want.Topic], want.Partitions...)
	}
	resp := req.ResponseKind().(*kmsg.ListPartitionReassignmentsResponse)
	for _, t := range a.liveTopics() {
		topic := kmsg.ListPartitionReassignmentsResponseTopic{Topic: t.Name}
		for p := range t.All() {
			if from, to, moving := a.reassignment(p); moving && (req.Topics == nil || slices.Contains(asked[t.Name], p.Index)) {
				topic.Partitions = append(topic.Partitions, kmsg.ListPartitionReassignmentsResponseTopicPartition{
					Partition: p.Index, Replicas: []int32{to, from}, AddingReplicas: []int32{to}, RemovingReplicas: []int32{from},
				})
			}
		}
		if len(topic.Partitions) > 0 {
			resp.Topics = append(resp.Topics, topic)
		}
	}
	return resp
}
