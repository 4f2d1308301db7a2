package broker

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/broker/internal/coordinator"
	"github.com/tarn/tarn/broker/internal/group"
)

func (r *run) offsetFetch(ctx context.Context, req *kmsg.OffsetFetchRequest) *kmsg.OffsetFetchResponse {
	resp := kmsg.NewPtrOffsetFetchResponse()
	if req.Version >= 8 {
		for _, wanted := range req.Groups {
			topics, err := r.fetchOffsets(ctx, req, wanted)
			resp.Groups = append(resp.Groups, kmsg.OffsetFetchResponseGroup{Group: wanted.Group, Topics: topics, ErrorCode: coordinator.Code(err)})
		}
		return resp
	}

	wanted := kmsg.OffsetFetchRequestGroup{Group: req.Group, MemberEpoch: -1}
	if req.Topics != nil || req.Version < 2 {
		wanted.Topics = []kmsg.OffsetFetchRequestGroupTopic{}
	}
	for _, t := range req.Topics {
		wanted.Topics = append(wanted.Topics, kmsg.OffsetFetchRequestGroupTopic{Topic: t.Topic, Partitions: t.Partitions})
	}
	topics, err := r.fetchOffsets(ctx, req, wanted)
	if resp.ErrorCode = coordinator.Code(err); err != nil && req.Version < 2 {
		// These versions have no error but a partition's.
		for _, t := range wanted.Topics {
			topics = append(topics, noOffsets(t, err))
		}
	}
	for _, t := range topics {
		topic := kmsg.OffsetFetchResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.OffsetFetchResponseTopicPartition(p))
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

func (r *run) fetchOffsets(ctx context.Context, req *kmsg.OffsetFetchRequest, wanted kmsg.OffsetFetchRequestGroup) ([]kmsg.OffsetFetchResponseGroupTopic, error) {
	var found, unknown []kmsg.OffsetFetchResponseGroupTopic
	if req.Version >= 10 && wanted.Topics != nil {
		named := []kmsg.OffsetFetchRequestGroupTopic{}
		for _, t := range wanted.Topics {
			if topic, err := r.groupTopic("", t.TopicID, true); err != nil {
				unknown = append(unknown, noOffsets(t, err))
			} else {
				t.Topic = topic.Name
				named = append(named, t)
			}
		}
		wanted.Topics = named
	}
	var refused error
	err := r.groups.DoConfirmed(ctx, r.groupShard(wanted.Group), func(m *group.Machine, _ *step) {
		found, refused = m.Fetch(&wanted, req.RequireStable)
	})
	if err = cmp.Or(err, refused); err != nil {
		return nil, err
	}
	return append(found, unknown...), nil
}

func noOffsets(t kmsg.OffsetFetchRequestGroupTopic, err error) kmsg.OffsetFetchResponseGroupTopic {
	topic := kmsg.OffsetFetchResponseGroupTopic{Topic: t.Topic, TopicID: t.TopicID}
	for _, index := range t.Partitions {
		topic.Partitions = append(topic.Partitions, group.NoOffset(index, err))
	}
	return topic
}
