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

func (r *run) consumerGroupDescribe(ctx context.Context, req *kmsg.ConsumerGroupDescribeRequest) *kmsg.ConsumerGroupDescribeResponse {
	resp := kmsg.NewPtrConsumerGroupDescribeResponse()
	for _, id := range req.Groups {
		var described kmsg.ConsumerGroupDescribeResponseGroup
		err := permitNamedGroup(ctx, id)
		if err == nil {
			err = r.withGroup(ctx, id, func(m *group.Machine, _ *step) (err error) {
				described, err = m.DescribeConsumer(id)
				return err
			})
		}
		if err == nil {
			err = permitAssigned(ctx, described.Members)
		}
		if err != nil {
			described = kmsg.NewConsumerGroupDescribeResponseGroup()
			described.Group, described.ErrorCode, described.ErrorMessage = id, coordinator.Code(err), group.Message(err)
		} else if req.IncludeAuthorizedOperations {
			described.AuthorizedOperations = permit.Operations(ctx, access.Group(id))
		}
		resp.Groups = append(resp.Groups, described)
	}
	return resp
}

// permitAssigned refuses a description that would name a topic which the caller may not see.
func permitAssigned(ctx context.Context, members []kmsg.ConsumerGroupDescribeResponseGroupMember) error {
	for _, m := range members {
		for _, t := range slices.Concat(m.Assignment.TopicPartitions, m.TargetAssignment.TopicPartitions) {
			if err := permit.Topic(ctx, t.Topic); err != nil {
				return err
			}
		}
	}
	return nil
}
