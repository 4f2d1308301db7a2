package admin

import (
	"context"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/broker/internal/permit"
	"github.com/tarn/tarn/internal/access"
	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/internal/settings"
	"github.com/tarn/tarn/metadata"
)

// DescribeTopicPartitions is Metadata in pages, by topic name and partition.
func (a *Admin) DescribeTopicPartitions(ctx context.Context, req *kmsg.DescribeTopicPartitionsRequest) *kmsg.DescribeTopicPartitionsResponse {
	a.refresh(ctx)
	resp := req.ResponseKind().(*kmsg.DescribeTopicPartitionsResponse)
	var names []string
	for _, t := range req.Topics {
		names = append(names, t.Topic)
	}
	var cursor kmsg.DescribeTopicPartitionsRequestCursor
	if req.Cursor != nil {
		if cursor = *req.Cursor; cursor.Partition < 0 || len(names) > 0 && !slices.Contains(names, cursor.Topic) {
			for _, name := range names {
				result := kmsg.NewDescribeTopicPartitionsResponseTopic()
				result.Topic, result.ErrorCode = &name, kerr.InvalidRequest.Code
				resp.Topics = append(resp.Topics, result)
			}
			return resp
		}
	}
	if len(names) == 0 {
		for _, t := range a.liveTopics() {
			if permit.Sees(ctx, access.Topic(t.Name)) {
				names = append(names, t.Name)
			}
		}
	}
	slices.Sort(names)
	start, _ := slices.BinarySearch(names, cursor.Topic)

	room := max(min(req.ResponsePartitionLimit, limits.DescribedPartitions), 1)
	for _, name := range slices.Compact(names[start:]) {
		if room == 0 {
			resp.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name}
			break
		}
		result := kmsg.DescribeTopicPartitionsResponseTopic{Topic: &name, AuthorizedOperations: math.MinInt32}
		if permit.Topic(ctx, name) != nil {
			result.ErrorCode = kerr.TopicAuthorizationFailed.Code
			resp.Topics = append(resp.Topics, result)
			continue
		}
		result.AuthorizedOperations = permit.Operations(ctx, access.Topic(name))
		t := a.Store.Topic(name)
		if t == nil {
			if result.ErrorCode, _ = outcome(metadata.CheckTopicName(name)); result.ErrorCode == 0 {
				result.ErrorCode = kerr.UnknownTopicOrPartition.Code
			}
			resp.Topics = append(resp.Topics, result)
			continue
		}
		result.TopicID, result.IsInternal = t.ID, settings.Internal(name)
		var index int32
		if name == cursor.Topic {
			index = cursor.Partition
		}
		for ; index < t.Partitions && room > 0; index, room = index+1, room-1 {
			result.Partitions = append(result.Partitions, a.describePartition(t.Partition(index)))
		}
		if resp.Topics = append(resp.Topics, result); index < t.Partitions {
			resp.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name, Partition: index}
			break
		}
	}
	return resp
}

func (a *Admin) describePartition(p ids.Partition) kmsg.DescribeTopicPartitionsResponseTopicPartition {
	ownership := a.Store.Ownership(p)
	result := kmsg.DescribeTopicPartitionsResponseTopicPartition{
		Partition: p.Index, LeaderID: -1, LeaderEpoch: ownership.Epoch, EligibleLeaderReplicas: []int32{}, LastKnownELR: []int32{},
	}
	if node, ok := a.nodeOf(ownership.Owner); ok {
		result.LeaderID, result.Replicas, result.ISR = node, []int32{node}, []int32{node}
	}
	return result
}
