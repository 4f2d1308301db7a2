package broker

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/broker/internal/coordinator"
	"github.com/tarn/tarn/broker/internal/group"
)

// groupOperations is everything that can be done to a group.
const groupOperations = 1<<kmsg.ACLOperationRead | 1<<kmsg.ACLOperationDelete | 1<<kmsg.ACLOperationDescribe |
	1<<kmsg.ACLOperationDescribeConfigs | 1<<kmsg.ACLOperationAlterConfigs

func (r *run) describeGroups(ctx context.Context, req *kmsg.DescribeGroupsRequest) *kmsg.DescribeGroupsResponse {
	resp := kmsg.NewPtrDescribeGroupsResponse()
	for _, id := range req.Groups {
		var (
			described kmsg.DescribeGroupsResponseGroup
			unknown   error
		)
		err := r.groups.Do(ctx, r.groupShard(id), func(m *group.Machine, _ *step) { described, unknown = m.Describe(id) })
		if err != nil {
			described = kmsg.NewDescribeGroupsResponseGroup()
		} else if req.Version >= 6 {
			// Before, an unknown group was merely Dead.
			err = unknown
		}
		described.Group, described.ErrorCode, described.ErrorMessage = id, coordinator.Code(err), group.Message(err)
		if err == nil && req.IncludeAuthorizedOperations {
			described.AuthorizedOperations = groupOperations
		}
		resp.Groups = append(resp.Groups, described)
	}
	return resp
}
