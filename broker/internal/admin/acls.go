package admin

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// MirrorMaker and UIs take this code to mean that there are no ACLs to copy or
// show. They would take a missing API for a fault.
var errNoAuthorizer = refuse(kerr.SecurityDisabled, "no authorizer is configured")

// DescribeACLs answers as a Kafka broker with no authorizer does.
func (*Admin) DescribeACLs(_ context.Context, req *kmsg.DescribeACLsRequest) *kmsg.DescribeACLsResponse {
	resp := req.ResponseKind().(*kmsg.DescribeACLsResponse)
	resp.ErrorCode, resp.ErrorMessage = outcome(errNoAuthorizer)
	return resp
}

// CreateACLs answers as a Kafka broker with no authorizer does.
func (*Admin) CreateACLs(_ context.Context, req *kmsg.CreateACLsRequest) *kmsg.CreateACLsResponse {
	resp := req.ResponseKind().(*kmsg.CreateACLsResponse)
	code, message := outcome(errNoAuthorizer)
	for range req.Creations {
		resp.Results = append(resp.Results, kmsg.CreateACLsResponseResult{ErrorCode: code, ErrorMessage: message})
	}
	return resp
}

// DeleteACLs answers as a Kafka broker with no authorizer does.
func (*Admin) DeleteACLs(_ context.Context, req *kmsg.DeleteACLsRequest) *kmsg.DeleteACLsResponse {
	resp := req.ResponseKind().(*kmsg.DeleteACLsResponse)
	code, message := outcome(errNoAuthorizer)
	for range req.Filters {
		resp.Results = append(resp.Results, kmsg.DeleteACLsResponseResult{ErrorCode: code, ErrorMessage: message})
	}
	return resp
}
