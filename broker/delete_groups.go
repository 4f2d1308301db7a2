package broker

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/broker/internal/coordinator"
	"github.com/tarn/tarn/broker/internal/group"
	"github.com/tarn/tarn/internal/access"
)

func (r *run) deleteGroups(ctx context.Context, req *kmsg.DeleteGroupsRequest) *kmsg.DeleteGroupsResponse {
	resp := kmsg.NewPtrDeleteGroupsResponse()
	seen := map[string]bool{}
	for _, id := range req.Groups {
		if seen[id] {
			continue
		}
		seen[id] = true
		err := r.withGroup(ctx, id, func(m *group.Machine, s *step) error { return m.Delete(s, id) })
		if err == nil {
			access.From(ctx).Changed(access.Group(id), "delete")
		}
		resp.Groups = append(resp.Groups, kmsg.DeleteGroupsResponseGroup{Group: id, ErrorCode: coordinator.Code(err)})
	}
	return resp
}
