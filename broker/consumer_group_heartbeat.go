package broker

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/broker/internal/coordinator"
	"github.com/tarn/tarn/broker/internal/group"
)

func (r *run) consumerGroupHeartbeat(c *call, req *kmsg.ConsumerGroupHeartbeatRequest) *kmsg.ConsumerGroupHeartbeatResponse {
	var resp *kmsg.ConsumerGroupHeartbeatResponse
	err := group.CheckConsumerHeartbeat(req)
	if err == nil {
		err = r.withGroup(c, req.Group, func(m *group.Machine, s *step) (err error) {
			resp, err = m.ConsumerHeartbeat(s, c.member(), req)
			return err
		})
	}
	if err != nil {
		return &kmsg.ConsumerGroupHeartbeatResponse{ErrorCode: coordinator.Code(err), ErrorMessage: group.Message(err)}
	}
	return resp
}
