package admin

import (
	"cmp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/internal/access"
)

// aclFilter selects ACLs. A null text, like the value ANY, passes all.
type aclFilter kmsg.DeleteACLsRequestFilter

func (f aclFilter) check() error {
	known := (f.ResourceType == kmsg.ACLResourceTypeAny || access.Kind(f.ResourceType).Valid()) &&
		(f.Operation == kmsg.ACLOperationAny || access.Operation(f.Operation).Valid()) &&
		f.ResourcePatternType >= kmsg.ACLResourcePatternTypeAny && f.ResourcePatternType <= kmsg.ACLResourcePatternTypePrefixed &&
		f.PermissionType >= kmsg.ACLPermissionTypeAny && f.PermissionType <= kmsg.ACLPermissionTypeAllow
	if !known {
		return refuse(kerr.InvalidRequest, "the filter has an unknown resource type, pattern type, operation or permission")
	}
	return nil
}

// apply returns the ACLs that pass, with those of one pattern together.
func (f aclFilter) apply(all []access.ACL) (passed []access.ACL) {
	for _, acl := range all {
		if f.passesEntry(acl) && f.passesPattern(acl) {
			passed = append(passed, acl)
		}
	}
	slices.SortFunc(passed, func(a, b access.ACL) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name), cmp.Compare(patternOf(a), patternOf(b)),
			cmp.Compare(a.Principal, b.Principal), cmp.Compare(a.Host, b.Host), cmp.Compare(a.Operation, b.Operation), cmp.Compare(permissionOf(a), permissionOf(b)))
	})
	return passed
}

func (f aclFilter) passesEntry(acl access.ACL) bool {
	return (f.Principal == nil || *f.Principal == acl.Principal) && (f.Host == nil || *f.Host == acl.Host) &&
		(f.Operation == kmsg.ACLOperationAny || access.Operation(f.Operation) == acl.Operation) &&
		(f.PermissionType == kmsg.ACLPermissionTypeAny || f.PermissionType == permissionOf(acl))
}

// passesPattern takes MATCH to ask for the ACLs that bear on a name, whatever their own.
func (f aclFilter) passesPattern(acl access.ACL) bool {
	matching := f.ResourcePatternType == kmsg.ACLResourcePatternTypeMatch
	switch {
	case f.ResourceType != kmsg.ACLResourceTypeAny && access.Kind(f.ResourceType) != acl.Kind:
		return false
	case !matching && f.ResourcePatternType != kmsg.ACLResourcePatternTypeAny && f.ResourcePatternType != patternOf(acl):
		return false
	case f.ResourceName == nil || *f.ResourceName == acl.Name:
		return true
	case acl.Prefixed:
		return matching && strings.HasPrefix(*f.ResourceName, acl.Name)
	}
	return matching && acl.Name == access.Wildcard
}
