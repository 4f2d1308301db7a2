package broker

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/broker/internal/group"
	"github.com/tarn/tarn/broker/internal/permit"
)

func (r *run) offsetCommit(ctx context.Context, req *kmsg.OffsetCommitRequest) *kmsg.OffsetCommitResponse {
	commit := &group.Commit{
		Group: req.Group, MemberID: req.MemberID, InstanceID: req.InstanceID, Generation: req.Generation,
		KnowsEpochs: req.Version >= 9, RetentionMs: req.RetentionTimeMillis,
	}
	barred := permit.Group(ctx, req.Group)
	for _, t := range req.Topics {
		topic, err := r.groupTopic(ctx, t.Topic, t.TopicID, req.Version >= 10)
		for _, p := range t.Partitions {
			commit.Add(topic, cmp.Or(barred, err), p.Partition, p.Offset, p.LeaderEpoch, p.Metadata)
		}
	}
	var err error
	if commit.Any() {
		err = r.withGroup(ctx, req.Group, func(m *group.Machine, s *step) error { return m.Commit(s, commit) })
	}

	resp, codes := kmsg.NewPtrOffsetCommitResponse(), commit.Codes(err)
	for _, t := range req.Topics {
		topic := kmsg.OffsetCommitResponseTopic{Topic: t.Topic, TopicID: t.TopicID}
		for i, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.OffsetCommitResponseTopicPartition{Partition: p.Partition, ErrorCode: codes[i]})
		}
		resp.Topics, codes = append(resp.Topics, topic), codes[len(t.Partitions):]
	}
	return resp
}
