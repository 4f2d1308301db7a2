package broker

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/broker/internal/coordinator"
	"github.com/tarn/tarn/broker/internal/group"
	"github.com/tarn/tarn/broker/internal/permit"
	"github.com/tarn/tarn/internal/access"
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
	if err := permit.Group(ctx, wanted.Group); err != nil {
		return nil, err
	}
	var found, failed []kmsg.OffsetFetchResponseGroupTopic
	if wanted.Topics != nil {
		named := []kmsg.OffsetFetchRequestGroupTopic{}
		for _, t := range wanted.Topics {
			// A name that no topic has merely has no offsets.
			if topic, err := r.groupTopic(ctx, t.Topic, t.TopicID, req.Version >= 10); err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
				failed = append(failed, noOffsets(t, err))
			} else {
				t.Topic = cmp.Or(topic.Name, t.Topic)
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
	found = slices.DeleteFunc(found, func(t kmsg.OffsetFetchResponseGroupTopic) bool { return !permit.Sees(ctx, access.Topic(t.Topic)) })
	return append(found, failed...), nil
}

func noOffsets(t kmsg.OffsetFetchRequestGroupTopic, err error) kmsg.OffsetFetchResponseGroupTopic {
	topic := kmsg.OffsetFetchResponseGroupTopic{Topic: t.Topic, TopicID: t.TopicID}
	for _, index := range t.Partitions {
		topic.Partitions = append(topic.Partitions, group.NoOffset(index, err))
	}
	return topic
}
