package broker

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/broker/internal/coordinator"
	"github.com/tarn/tarn/broker/internal/group"
)

func (r *run) leaveGroup(ctx context.Context, req *kmsg.LeaveGroupRequest) *kmsg.LeaveGroupResponse {
	if err := permitNamedGroup(ctx, req.Group); err != nil {
		return &kmsg.LeaveGroupResponse{ErrorCode: coordinator.Code(err)}
	}
	leavers := req.Members
	if req.Version < 3 {
		leavers = []kmsg.LeaveGroupRequestMember{{MemberID: req.MemberID}}
	}
	var outcomes []kmsg.LeaveGroupResponseMember
	err := r.groups.Do(ctx, r.groupShard(req.Group), func(m *group.Machine, s *step) { outcomes = m.Leave(s, req.Group, leavers) })
	switch {
	case err != nil:
		return &kmsg.LeaveGroupResponse{ErrorCode: coordinator.Code(err)}
	case req.Version < 3:
		return &kmsg.LeaveGroupResponse{ErrorCode: outcomes[0].ErrorCode}
	default:
		return &kmsg.LeaveGroupResponse{Members: outcomes}
	}
}
