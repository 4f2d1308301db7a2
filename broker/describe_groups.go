package broker

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/broker/internal/coordinator"
	"github.com/tarn/tarn/broker/internal/group"
	"github.com/tarn/tarn/broker/internal/permit"
	"github.com/tarn/tarn/internal/access"
)

func (r *run) describeGroups(ctx context.Context, req *kmsg.DescribeGroupsRequest) *kmsg.DescribeGroupsResponse {
	resp := kmsg.NewPtrDescribeGroupsResponse()
	for _, id := range req.Groups {
		var (
			described kmsg.DescribeGroupsResponseGroup
			unknown   error
		)
		err := r.withGroup(ctx, id, func(m *group.Machine, _ *step) error {
			described, unknown = m.Describe(id)
			return nil
		})
		if err != nil {
			described = kmsg.NewDescribeGroupsResponseGroup()
		} else if req.Version >= 6 {
			// Before, an unknown group was merely Dead.
			err = unknown
		}
		described.Group, described.ErrorCode, described.ErrorMessage = id, coordinator.Code(err), group.Message(err)
		if err == nil && req.IncludeAuthorizedOperations {
			described.AuthorizedOperations = permit.Operations(ctx, access.Group(id))
		}
		resp.Groups = append(resp.Groups, described)
	}
	return resp
}
