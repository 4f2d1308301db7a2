package broker

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/broker/internal/coordinator"
	"github.com/tarn/tarn/broker/internal/group"
)

func (r *run) syncGroup(ctx context.Context, req *kmsg.SyncGroupRequest) *kmsg.SyncGroupResponse {
	if req.Version >= 5 && (req.ProtocolType == nil || req.Protocol == nil) {
		return group.SyncError(kerr.InconsistentGroupProtocol)
	}
	if err := permitNamedGroup(ctx, req.Group); err != nil {
		return group.SyncError(err)
	}
	resp, err := coordinator.Ask(ctx, r.groups, r.groupShard(req.Group), func(m *group.Machine, s *step, reply coordinator.Reply[*kmsg.SyncGroupResponse]) {
		m.Sync(s, req, reply)
	})(ctx)
	if errors.Is(err, kerr.CoordinatorLoadInProgress) {
		// Old clients take that code as fatal here.
		err = kerr.RebalanceInProgress
	}
	if err != nil {
		return group.SyncError(err)
	}
	return resp
}
