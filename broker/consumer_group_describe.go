package broker

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/broker/internal/coordinator"
	"github.com/tarn/tarn/broker/internal/group"
)

func (r *run) consumerGroupDescribe(ctx context.Context, req *kmsg.ConsumerGroupDescribeRequest) *kmsg.ConsumerGroupDescribeResponse {
	resp := kmsg.NewPtrConsumerGroupDescribeResponse()
	for _, id := range req.Groups {
		var (
			described kmsg.ConsumerGroupDescribeResponseGroup
			err       error = kerr.InvalidGroupID
		)
		if id != "" {
			err = r.withGroup(ctx, id, func(m *group.Machine, _ *step) (err error) {
				described, err = m.DescribeConsumer(id)
				return err
			})
		}
		if err != nil {
			described = kmsg.NewConsumerGroupDescribeResponseGroup()
			described.Group, described.ErrorCode, described.ErrorMessage = id, coordinator.Code(err), group.Message(err)
		} else if req.IncludeAuthorizedOperations {
			described.AuthorizedOperations = groupOperations
		}
		resp.Groups = append(resp.Groups, described)
	}
	return resp
}
