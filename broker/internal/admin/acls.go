package admin

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"strings"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/internal/access"
	"github.com/tarn/tarn/internal/limits"
)

// MirrorMaker and UIs take this code to mean that there are no ACLs to copy or
// show. They would take a missing API for a fault.
var errNoAuthorizer = refuse(kerr.SecurityDisabled, "ACLs apply only once authentication is on")

// DescribeACLs lists the ACLs that pass a filter, by resource.
func (a *Admin) DescribeACLs(ctx context.Context, req *kmsg.DescribeACLsRequest) *kmsg.DescribeACLsResponse {
	resp := req.ResponseKind().(*kmsg.DescribeACLsResponse)
	filter := aclFilter{
		ResourceType: req.ResourceType, ResourceName: req.ResourceName, ResourcePatternType: req.ResourcePatternType,
		Principal: req.Principal, Host: req.Host, Operation: req.Operation, PermissionType: req.PermissionType,
	}
	if resp.ErrorCode, resp.ErrorMessage = outcome(cmp.Or(a.enforcing(), filter.check())); resp.ErrorCode != 0 {
		return resp
	}
	a.refresh(ctx)
	resp.ErrorMessage = new("") // as Kafka sends it
	var last access.ACL
	for _, acl := range filter.apply(a.Store.ACLs()) {
		if acl.Resource != last.Resource || acl.Prefixed != last.Prefixed {
			resp.Resources = append(resp.Resources, kmsg.DescribeACLsResponseResource{
				ResourceType: kmsg.ACLResourceType(acl.Kind), ResourceName: acl.Name, ResourcePatternType: patternOf(acl),
			})
		}
		last = acl
		on := &resp.Resources[len(resp.Resources)-1]
		on.ACLs = append(on.ACLs, kmsg.DescribeACLsResponseResourceACL{
			Principal: acl.Principal, Host: acl.Host, Operation: kmsg.ACLOperation(acl.Operation), PermissionType: permissionOf(acl),
		})
	}
	return resp
}

// CreateACLs stores those of the ACLs that are valid. One that exists already is no error.
func (a *Admin) CreateACLs(ctx context.Context, req *kmsg.CreateACLsRequest) *kmsg.CreateACLsResponse {
	ctx, cancel := within(ctx, untimedMillis)
	defer cancel()
	var valid []access.ACL
	errs := make([]error, len(req.Creations))
	for i, c := range req.Creations {
		acl, err := parseACL(c)
		if errs[i] = cmp.Or(a.enforcing(), err); errs[i] == nil {
			valid = append(valid, acl)
		}
	}
	stored := a.changeACLs(ctx, "create", valid, a.Store.CreateACLs)
	resp := req.ResponseKind().(*kmsg.CreateACLsResponse)
	resp.Results = make([]kmsg.CreateACLsResponseResult, len(errs))
	for i, err := range errs {
		if err = cmp.Or(err, stored); err == nil {
			resp.Results[i].ErrorMessage = new("") // as Kafka sends it
		} else {
			resp.Results[i].ErrorCode, resp.Results[i].ErrorMessage = outcome(err)
		}
	}
	return resp
}

// DeleteACLs removes the ACLs that pass each filter, and lists them.
func (a *Admin) DeleteACLs(ctx context.Context, req *kmsg.DeleteACLsRequest) *kmsg.DeleteACLsResponse {
	ctx, cancel := within(ctx, untimedMillis)
	defer cancel()
	// A stale mirror would leave a right in place and report success.
	failed := cmp.Or(a.enforcing(), a.Store.Sync(ctx))
	all, matches := a.Store.ACLs(), make([][]access.ACL, len(req.Filters))
	var doomed []access.ACL
	for i, f := range req.Filters {
		if failed = cmp.Or(failed, ctx.Err()); failed == nil && aclFilter(f).check() == nil && len(doomed) <= limits.ACLsPerRequest {
			matches[i] = aclFilter(f).apply(all)
			doomed = append(doomed, matches[i]...)
		}
	}
	if failed == nil {
		failed = a.changeACLs(ctx, "delete", doomed, a.Store.DeleteACLs)
	}

	resp := req.ResponseKind().(*kmsg.DeleteACLsResponse)
	resp.Results = make([]kmsg.DeleteACLsResponseResult, len(req.Filters))
	for i, f := range req.Filters {
		result := &resp.Results[i]
		if result.ErrorCode, result.ErrorMessage = outcome(cmp.Or(failed, aclFilter(f).check())); result.ErrorCode != 0 {
			continue
		}
		for _, acl := range matches[i] {
			result.MatchingACLs = append(result.MatchingACLs, kmsg.DeleteACLsResponseResultMatchingACL{
				ResourceType: kmsg.ACLResourceType(acl.Kind), ResourceName: acl.Name, ResourcePatternType: patternOf(acl),
				Principal: acl.Principal, Host: acl.Host, Operation: kmsg.ACLOperation(acl.Operation), PermissionType: permissionOf(acl),
			})
		}
	}
	return resp
}

func (a *Admin) enforcing() error {
	if !a.EnforcesACLs {
		return errNoAuthorizer
	}
	return nil
}

func (a *Admin) changeACLs(ctx context.Context, verb string, acls []access.ACL, store func(context.Context, []access.ACL) error) error {
	if len(acls) > limits.ACLsPerRequest {
		return refuse(kerr.PolicyViolation, "one request can %s at most %d ACLs", verb, limits.ACLsPerRequest)
	}
	err := store(ctx, acls)
	for _, acl := range acls {
		audit(ctx, err, acl.Resource, "%s ACL: %s %s to %s from %s, %s", verb, permissionOf(acl), acl.Operation, acl.Principal, acl.Host, patternOf(acl))
	}
	return err
}

func parseACL(c kmsg.CreateACLsRequestCreation) (access.ACL, error) {
	acl := access.ACL{
		Resource: access.Resource{Kind: access.Kind(c.ResourceType), Name: c.ResourceName}, Prefixed: c.ResourcePatternType == kmsg.ACLResourcePatternTypePrefixed,
		Principal: c.Principal, Host: c.Host, Operation: access.Operation(c.Operation), Deny: c.PermissionType == kmsg.ACLPermissionTypeDeny,
	}
	var fault string
	switch _, badRange := netip.ParsePrefix(acl.Host); {
	case !acl.Kind.Valid():
		fault = fmt.Sprintf("an ACL cannot have the resource type %s", c.ResourceType)
	case patternOf(acl) != c.ResourcePatternType:
		fault = fmt.Sprintf("an ACL's pattern is LITERAL or PREFIXED, not %s", c.ResourcePatternType)
	case !acl.Operation.Valid():
		fault = fmt.Sprintf("an ACL cannot have the operation %s", c.Operation)
	case permissionOf(acl) != c.PermissionType:
		fault = fmt.Sprintf("an ACL's permission is ALLOW or DENY, not %s", c.PermissionType)
	case max(len(acl.Name), len(acl.Principal), len(acl.Host)) > limits.ACLNameBytes:
		fault = fmt.Sprintf("an ACL's resource name, principal and host can have at most %d bytes each", limits.ACLNameBytes)
	case !utf8.ValidString(acl.Name) || !utf8.ValidString(acl.Principal) || !utf8.ValidString(acl.Host):
		fault = "an ACL's resource name, principal and host must be UTF-8"
	case acl.Name == "" || acl.Host == "":
		fault = "an ACL needs a resource name and a host; * stands for any"
	case acl.Kind == access.Clusters && acl.Resource != access.Cluster:
		fault = "the cluster's resource name is " + access.Cluster.Name
	case !strings.Contains(acl.Principal, ":"):
		fault = fmt.Sprintf("a principal has a type, as in %q", "User:"+acl.Principal)
	case strings.Contains(acl.Host, "/") && badRange != nil:
		fault = fmt.Sprintf("the host %q is not a range such as 10.0.0.0/8", acl.Host)
	default:
		return acl, nil
	}
	return acl, refusal{kerr.InvalidRequest, fault}
}

func patternOf(acl access.ACL) kmsg.ACLResourcePatternType {
	if acl.Prefixed {
		return kmsg.ACLResourcePatternTypePrefixed
	}
	return kmsg.ACLResourcePatternTypeLiteral
}

func permissionOf(acl access.ACL) kmsg.ACLPermissionType {
	if acl.Deny {
		return kmsg.ACLPermissionTypeDeny
	}
	return kmsg.ACLPermissionTypeAllow
}
