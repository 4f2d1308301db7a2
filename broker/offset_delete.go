package broker

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/broker/internal/coordinator"
	"github.com/tarn/tarn/broker/internal/group"
	"github.com/tarn/tarn/broker/internal/permit"
	"github.com/tarn/tarn/internal/access"
)

func (r *run) offsetDelete(ctx context.Context, req *kmsg.OffsetDeleteRequest) *kmsg.OffsetDeleteResponse {
	if err := permitNamedGroup(ctx, req.Group); err != nil {
		return &kmsg.OffsetDeleteResponse{ErrorCode: coordinator.Code(err)}
	}
	resp, permitted := kmsg.NewPtrOffsetDeleteResponse(), &kmsg.OffsetDeleteRequest{Group: req.Group}
	for _, t := range req.Topics {
		err := permit.Topic(ctx, t.Topic)
		if err == nil {
			permitted.Topics = append(permitted.Topics, t)
			continue
		}
		topic := kmsg.OffsetDeleteResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.OffsetDeleteResponseTopicPartition{Partition: p.Partition, ErrorCode: coordinator.Code(err)})
		}
		resp.Topics = append(resp.Topics, topic)
	}
	var answers []kmsg.OffsetDeleteResponseTopic
	err := r.withGroup(ctx, req.Group, func(m *group.Machine, s *step) (err error) {
		answers, err = m.DeleteOffsets(s, permitted)
		return err
	})
	if err != nil {
		return &kmsg.OffsetDeleteResponse{ErrorCode: coordinator.Code(err)}
	}
	for _, t := range answers {
		if slices.ContainsFunc(t.Partitions, func(p kmsg.OffsetDeleteResponseTopicPartition) bool { return p.ErrorCode == 0 }) {
			access.From(ctx).Changed(access.Group(req.Group), "delete offsets of topic "+t.Topic)
		}
	}
	resp.Topics = append(resp.Topics, answers...)
	return resp
}
