package admin

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Kafka's election types.
const (
	preferredElection = 0
	uncleanElection   = 1
)

// ElectLeaders has nothing to elect: an owner is its partition's only replica,
// and a partition with none gets one as soon as that is safe.
func (a *Admin) ElectLeaders(ctx context.Context, req *kmsg.ElectLeadersRequest) *kmsg.ElectLeadersResponse {
	a.refresh(ctx)
	resp := req.ResponseKind().(*kmsg.ElectLeadersResponse)
	if req.ElectionType != preferredElection && req.ElectionType != uncleanElection {
		resp.ErrorCode = kerr.InvalidRequest.Code
	}
	wanted, all := req.Topics, req.Topics == nil && resp.ErrorCode == 0
	if all {
		for _, t := range a.liveTopics() {
			want := kmsg.ElectLeadersRequestTopic{Topic: t.Name}
			for index := range t.Partitions {
				want.Partitions = append(want.Partitions, index)
			}
			wanted = append(wanted, want)
		}
	}
	for _, want := range wanted {
		topic := kmsg.ElectLeadersResponseTopic{Topic: want.Topic}
		for _, index := range want.Partitions {
			result := kmsg.ElectLeadersResponseTopicPartition{Partition: index}
			result.ErrorCode, result.ErrorMessage = outcome(a.elect(want.Topic, index, req.ElectionType))
			if !all || result.ErrorCode != kerr.ElectionNotNeeded.Code {
				topic.Partitions = append(topic.Partitions, result)
			}
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

func (a *Admin) elect(topic string, index int32, election int8) error {
	unavailable := kerr.PreferredLeaderNotAvailable
	if election == uncleanElection {
		unavailable = kerr.EligibleLeadersNotAvailable
	} else if election != preferredElection {
		return refuse(kerr.InvalidRequest, "unknown election type %d", election)
	}
	t, err := a.topicOf(topic, index)
	if err != nil {
		return err
	}
	if _, led := a.nodeOf(a.Store.Ownership(t.Partition(index)).Owner); !led {
		return refuse(unavailable, "the partition is being recovered or placed, which needs no election")
	}
	return refuse(kerr.ElectionNotNeeded, "the partition has its leader")
}
