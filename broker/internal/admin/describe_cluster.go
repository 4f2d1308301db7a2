package admin

import (
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/broker/internal/permit"
	"github.com/tarn/tarn/broker/internal/reach"
	"github.com/tarn/tarn/internal/access"
)

// Kafka's endpoint types.
const (
	brokerEndpoint     = 1
	controllerEndpoint = 2
)

// DescribeCluster lists the running brokers. Each calls itself the controller, as each can do that work.
func (a *Admin) DescribeCluster(ctx context.Context, req *kmsg.DescribeClusterRequest) *kmsg.DescribeClusterResponse {
	resp := req.ResponseKind().(*kmsg.DescribeClusterResponse)
	if req.Version >= 1 && req.EndpointType != brokerEndpoint {
		kind := kerr.UnsupportedEndpointType
		if req.EndpointType == controllerEndpoint {
			kind = kerr.MismatchedEndpointType
		}
		resp.ErrorCode, resp.ErrorMessage = outcome(refuse(kind, "Tarn has only broker endpoints, not type %d", req.EndpointType))
		return resp
	}
	resp.ClusterID, resp.ControllerID = a.Store.Cluster().ID, a.Self.NodeID
	if req.IncludeClusterAuthorizedOperations {
		resp.ClusterAuthorizedOperations = permit.Operations(ctx, access.Cluster)
	}
	running := a.brokers()
	for _, node := range slices.Sorted(maps.Keys(running)) {
		w, reached := reach.Broker(ctx, running[node].Identity)
		if !reached {
			continue
		}
		broker := kmsg.DescribeClusterResponseBroker{NodeID: node, Host: w.Host, Port: w.Port}
		if w.Zone != "" {
			broker.Rack = &w.Zone
		}
		resp.Brokers = append(resp.Brokers, broker)
	}
	return resp
}
