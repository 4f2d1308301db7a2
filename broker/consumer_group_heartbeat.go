package broker

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/broker/internal/coordinator"
	"github.com/tarn/tarn/broker/internal/group"
	"github.com/tarn/tarn/broker/internal/permit"
	"github.com/tarn/tarn/internal/access"
)

func (r *run) consumerGroupHeartbeat(c *call, req *kmsg.ConsumerGroupHeartbeatRequest) *kmsg.ConsumerGroupHeartbeatResponse {
	var resp *kmsg.ConsumerGroupHeartbeatResponse
	err := permit.Group(c, req.Group)
	for _, name := range req.SubscribedTopicNames {
		if err == nil {
			err = permit.Topic(c, name)
		}
	}
	if err = cmp.Or(err, group.CheckConsumerHeartbeat(req)); err == nil {
		member := c.member()
		member.User = access.From(c).User()
		err = r.withGroup(c, req.Group, func(m *group.Machine, s *step) (err error) {
			resp, err = m.ConsumerHeartbeat(s, member, req)
			return err
		})
	}
	if err != nil {
		return &kmsg.ConsumerGroupHeartbeatResponse{ErrorCode: coordinator.Code(err), ErrorMessage: group.Message(err)}
	}
	return resp
}
