package broker

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/broker/internal/coordinator"
	"github.com/tarn/tarn/broker/internal/group"
)

func (r *run) heartbeat(ctx context.Context, req *kmsg.HeartbeatRequest) *kmsg.HeartbeatResponse {
	err := permitNamedGroup(ctx, req.Group)
	if err == nil {
		err = r.withGroup(ctx, req.Group, func(m *group.Machine, s *step) error { return m.Heartbeat(s, req) })
	}
	if errors.Is(err, kerr.CoordinatorLoadInProgress) {
		// Every session starts afresh after the load.
		err = nil
	}
	return &kmsg.HeartbeatResponse{ErrorCode: coordinator.Code(err)}
}
