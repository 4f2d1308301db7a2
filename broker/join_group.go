package broker

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/broker/internal/coordinator"
	"github.com/tarn/tarn/broker/internal/group"
	"github.com/tarn/tarn/broker/internal/permit"
)

func (r *run) joinGroup(c *call, req *kmsg.JoinGroupRequest) *kmsg.JoinGroupResponse {
	var resp *kmsg.JoinGroupResponse
	err := cmp.Or(permit.Group(c, req.Group), group.CheckJoin(req))
	if permit.Refused(err) {
		req.MemberID = "" // Kafka does not repeat it
	}
	if err == nil {
		resp, err = coordinator.Ask(c, r.groups, r.groupShard(req.Group), func(m *group.Machine, s *step, reply coordinator.Reply[*kmsg.JoinGroupResponse]) {
			m.Join(s, c.member(), req, reply)
		})(c)
	}
	if err != nil {
		resp = group.JoinError(req.MemberID, err)
	}
	if resp.Protocol == nil && req.Version < 7 {
		resp.Protocol = new("")
	}
	return resp
}
