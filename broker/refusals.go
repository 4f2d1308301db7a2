package broker

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/broker/internal/admin"
	"github.com/tarn/tarn/broker/internal/kafkanet"
	"github.com/tarn/tarn/broker/internal/permit"
	"github.com/tarn/tarn/internal/access"
)

// begin starts a request, if the caller gets past what the API needs on the cluster.
func (a api) begin(r *run, c *call, req kmsg.Request) func() kafkanet.Reply {
	ctx, err := permit.Admit(c.Context, a.needsOf(access.From(c), req))
	if err != nil {
		resp := refuseWhole(req, err)
		return func() kafkanet.Reply { return kafkanet.Reply{Body: resp, Close: resp == nil} }
	}
	c.Context = ctx
	return a.serve(r, c, req)
}

// needsOf knows the APIs that brokers and clients both send.
func (a api) needsOf(caller access.Caller, req kmsg.Request) permit.Needs {
	switch {
	case a.key == kmsg.AddPartitionsToTxn && req.GetVersion() >= 4,
		a.key == kmsg.OffsetForLeaderEpoch && caller.May(access.ClusterAction, access.Cluster):
		return permit.Needs{Cluster: access.ClusterAction}
	case a.key == kmsg.WriteTxnMarkers && caller.May(access.Alter, access.Cluster): // an operator aborts a hanging transaction
		return permit.Needs{Cluster: access.Alter}
	}
	return a.needs
}

// refuseWhole answers a request that lacks a right on the cluster, with the
// error wherever Kafka puts it. It returns nil for an API that it does not know.
func refuseWhole(request kmsg.Request, err error) kmsg.Response {
	code, message, response := kerr.ClusterAuthorizationFailed.Code, new(err.Error()), request.ResponseKind()
	switch resp := response.(type) {
	case *kmsg.AddPartitionsToTxnResponse:
		resp.ErrorCode = code
	case *kmsg.DescribeLogDirsResponse:
		resp.ErrorCode = code
	case *kmsg.ListConfigResourcesResponse:
		resp.ErrorCode = code
	case *kmsg.DescribeACLsResponse:
		resp.ErrorCode, resp.ErrorMessage = code, message
	case *kmsg.DescribeClientQuotasResponse:
		resp.ErrorCode, resp.ErrorMessage = code, message
	case *kmsg.CreateACLsResponse:
		for range request.(*kmsg.CreateACLsRequest).Creations {
			resp.Results = append(resp.Results, kmsg.CreateACLsResponseResult{ErrorCode: code, ErrorMessage: message})
		}
	case *kmsg.DeleteACLsResponse:
		for range request.(*kmsg.DeleteACLsRequest).Filters {
			resp.Results = append(resp.Results, kmsg.DeleteACLsResponseResult{ErrorCode: code, ErrorMessage: message})
		}
	case *kmsg.AlterClientQuotasResponse:
		for _, e := range request.(*kmsg.AlterClientQuotasRequest).Entries {
			resp.Entries = append(resp.Entries, admin.QuotaResult(e, code, message))
		}
	case *kmsg.DescribeUserSCRAMCredentialsResponse:
		resp.ErrorCode, resp.ErrorMessage = code, message
		for range request.(*kmsg.DescribeUserSCRAMCredentialsRequest).Users {
			resp.Results = append(resp.Results, kmsg.DescribeUserSCRAMCredentialsResponseResult{ErrorCode: code, ErrorMessage: message})
		}
	case *kmsg.AlterUserSCRAMCredentialsResponse:
		for _, user := range alteredUsers(request.(*kmsg.AlterUserSCRAMCredentialsRequest)) {
			resp.Results = append(resp.Results, kmsg.AlterUserSCRAMCredentialsResponseResult{User: user, ErrorCode: code, ErrorMessage: message})
		}
	case *kmsg.WriteTxnMarkersResponse:
		return answerMarkers(request.(*kmsg.WriteTxnMarkersRequest), func() int16 { return code })
	case *kmsg.ElectLeadersResponse:
		resp.ErrorCode = code
		for _, t := range request.(*kmsg.ElectLeadersRequest).Topics {
			topic := kmsg.ElectLeadersResponseTopic{Topic: t.Topic}
			for _, index := range t.Partitions {
				topic.Partitions = append(topic.Partitions, kmsg.ElectLeadersResponseTopicPartition{Partition: index, ErrorCode: code})
			}
			resp.Topics = append(resp.Topics, topic)
		}
	case *kmsg.AlterPartitionAssignmentsResponse:
		resp.ErrorCode, resp.ErrorMessage = code, message
		for _, t := range request.(*kmsg.AlterPartitionAssignmentsRequest).Topics {
			topic := kmsg.AlterPartitionAssignmentsResponseTopic{Topic: t.Topic}
			for _, p := range t.Partitions {
				topic.Partitions = append(topic.Partitions, kmsg.AlterPartitionAssignmentsResponseTopicPartition{Partition: p.Partition, ErrorCode: code})
			}
			resp.Topics = append(resp.Topics, topic)
		}
	case *kmsg.ListPartitionReassignmentsResponse:
		resp.ErrorCode, resp.ErrorMessage = code, message
		for _, t := range request.(*kmsg.ListPartitionReassignmentsRequest).Topics {
			topic := kmsg.ListPartitionReassignmentsResponseTopic{Topic: t.Topic}
			for _, index := range t.Partitions {
				topic.Partitions = append(topic.Partitions, kmsg.ListPartitionReassignmentsResponseTopicPartition{Partition: index})
			}
			resp.Topics = append(resp.Topics, topic)
		}
	default:
		return nil
	}
	return response
}

func alteredUsers(req *kmsg.AlterUserSCRAMCredentialsRequest) (users []string) {
	for _, d := range req.Deletions {
		users = append(users, d.Name)
	}
	for _, u := range req.Upsertions {
		users = append(users, u.Name)
	}
	slices.Sort(users)
	return slices.Compact(users)
}
