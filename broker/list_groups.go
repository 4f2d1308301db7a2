package broker

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/broker/internal/coordinator"
	"github.com/tarn/tarn/broker/internal/group"
)

func (r *run) listGroups(ctx context.Context, req *kmsg.ListGroupsRequest) *kmsg.ListGroupsResponse {
	resp := kmsg.NewPtrListGroupsResponse()
	err := r.groups.Each(ctx, func(m *group.Machine, _ *step) { resp.Groups = append(resp.Groups, m.List(req)...) })
	if err != nil {
		return &kmsg.ListGroupsResponse{ErrorCode: coordinator.Code(err)}
	}
	return resp
}
