package admin

import (
	"context"
	"maps"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// ListConfigResources names what DescribeConfigs can describe.
func (a *Admin) ListConfigResources(ctx context.Context, req *kmsg.ListConfigResourcesRequest) *kmsg.ListConfigResourcesResponse {
	resp := req.ResponseKind().(*kmsg.ListConfigResourcesResponse)
	if req.Version == 0 {
		return resp // it lists subscriptions to client metrics, and there are none
	}
	a.refresh(ctx)
	names := map[kmsg.ConfigResourceType][]string{
		kmsg.ConfigResourceTypeGroupConfig:   a.Store.ConfiguredGroups(),
		kmsg.ConfigResourceTypeBrokerLogger:  nil,
		kmsg.ConfigResourceTypeClientMetrics: nil,
		kmsg.ConfigResourceTypeTopic:         nil,
		kmsg.ConfigResourceTypeBroker:        nil,
	}
	for _, t := range a.liveTopics() {
		names[kmsg.ConfigResourceTypeTopic] = append(names[kmsg.ConfigResourceTypeTopic], t.Name)
	}
	for node := range a.brokers() {
		names[kmsg.ConfigResourceTypeBroker] = append(names[kmsg.ConfigResourceTypeBroker], strconv.Itoa(int(node)))
	}
	for _, kind := range req.ResourceTypes {
		if _, known := names[kmsg.ConfigResourceType(kind)]; !known {
			resp.ErrorCode = kerr.UnsupportedVersion.Code
			return resp
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(names)) {
		if len(req.ResourceTypes) == 0 || slices.Contains(req.ResourceTypes, int8(kind)) {
			for _, name := range slices.Sorted(slices.Values(names[kind])) {
				resp.ConfigResources = append(resp.ConfigResources, kmsg.ListConfigResourcesResponseConfigResource{Name: name, Type: int8(kind)})
			}
		}
	}
	return resp
}
