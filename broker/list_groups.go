package broker

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/broker/internal/coordinator"
	"github.com/tarn/tarn/broker/internal/group"
	"github.com/tarn/tarn/broker/internal/permit"
	"github.com/tarn/tarn/internal/access"
)

func (r *run) listGroups(ctx context.Context, req *kmsg.ListGroupsRequest) *kmsg.ListGroupsResponse {
	resp := kmsg.NewPtrListGroupsResponse()
	err := r.groups.Each(ctx, func(m *group.Machine, _ *step) { resp.Groups = append(resp.Groups, m.List(req)...) })
	if err != nil {
		return &kmsg.ListGroupsResponse{ErrorCode: coordinator.Code(err)}
	}
	if !permit.Sees(ctx, access.Cluster) {
		resp.Groups = slices.DeleteFunc(resp.Groups, func(g kmsg.ListGroupsResponseGroup) bool { return !permit.Sees(ctx, access.Group(g.Group)) })
	}
	return resp
}
