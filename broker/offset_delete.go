package broker

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/broker/internal/coordinator"
	"github.com/tarn/tarn/broker/internal/group"
)

func (r *run) offsetDelete(ctx context.Context, req *kmsg.OffsetDeleteRequest) *kmsg.OffsetDeleteResponse {
	if req.Group == "" {
		return &kmsg.OffsetDeleteResponse{ErrorCode: kerr.InvalidGroupID.Code}
	}
	resp := kmsg.NewPtrOffsetDeleteResponse()
	err := r.withGroup(ctx, req.Group, func(m *group.Machine, s *step) (err error) {
		resp.Topics, err = m.DeleteOffsets(s, req)
		return err
	})
	if err != nil {
		return &kmsg.OffsetDeleteResponse{ErrorCode: coordinator.Code(err)}
	}
	return resp
}
