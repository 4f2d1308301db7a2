package metadata

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tarn/tarn/internal/access"
	"github.com/tarn/tarn/internal/limits"
)

// aclsPrefix + DIGEST holds one ACL. The key follows from the value, so a
// repeated write changes nothing, and no write needs a compare.
const aclsPrefix = root + "acls/"

// aclsPerWrite stays under etcd's limit on the operations of a transaction.
const aclsPerWrite = 100

// ErrTooMany means that the cluster has its limit of ACLs, or of quotas.
var ErrTooMany = errors.New("the limit is reached")

// aclSet is the mirror's ACLs, by digest and arranged for checks.
type aclSet struct {
	all   map[string]access.ACL
	rules *access.Rules
}

func newACLSet() aclSet { return aclSet{map[string]access.ACL{}, access.NewRules()} }

func (s aclSet) set(digest string, value []byte, revision int64) error {
	old, had := s.all[digest]
	if revision == 0 {
		delete(s.all, digest)
	} else {
		var acl access.ACL
		if err := json.Unmarshal(value, &acl); err != nil {
			return err
		}
		if !acl.Kind.Valid() || !acl.Operation.Valid() {
			return fmt.Errorf("unknown ACL: %s on %s", acl.Operation, acl.Kind)
		}
		// Added before the old one goes, or a check between the two could miss a denial.
		s.all[digest] = acl
		s.rules.Add(acl)
	}
	if had {
		s.rules.Remove(old)
	}
	return nil
}

func aclDigest(a access.ACL) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %q %t %q %q %d %t", a.Kind, a.Name, a.Prefixed, a.Principal, a.Host, a.Operation, a.Deny))
	return hex.EncodeToString(sum[:16])
}

// ACLRules returns the ACLs, for a guard to follow.
func (s *Store) ACLRules() *access.Rules {
	s.mirror.mu.RLock()
	defer s.mirror.mu.RUnlock()
	return s.mirror.acls.rules
}

// ACLs returns every ACL, in no order.
func (s *Store) ACLs() []access.ACL {
	s.mirror.mu.RLock()
	defer s.mirror.mu.RUnlock()
	return slices.Collect(maps.Values(s.mirror.acls.all))
}

// CreateACLs stores ACLs. Denials go first, so that neither a moment nor a
// failure between two writes allows more than the whole would.
func (s *Store) CreateACLs(ctx context.Context, acls []access.ACL) error {
	if total := s.countACLsWith(acls); total > limits.ACLs {
		return refusal{ErrTooMany, fmt.Sprintf("the cluster would have %d ACLs, and its limit is %d", total, limits.ACLs)}
	}
	return s.writeACLs(ctx, acls, true, func(key string, acl access.ACL) clientv3.Op { return putJSON(key, acl) })
}

// DeleteACLs removes ACLs, denials last.
func (s *Store) DeleteACLs(ctx context.Context, acls []access.ACL) error {
	return s.writeACLs(ctx, acls, false, func(key string, _ access.ACL) clientv3.Op { return clientv3.OpDelete(key) })
}

// countACLsWith goes by the mirror, so concurrent requests can overshoot by their own size.
func (s *Store) countACLsWith(acls []access.ACL) int {
	fresh := map[string]bool{}
	for _, acl := range acls {
		fresh[aclDigest(acl)] = true
	}
	s.mirror.mu.RLock()
	defer s.mirror.mu.RUnlock()
	maps.DeleteFunc(fresh, func(digest string, _ bool) bool {
		_, known := s.mirror.acls.all[digest]
		return known
	})
	return len(s.mirror.acls.all) + len(fresh)
}

func (s *Store) writeACLs(ctx context.Context, acls []access.ACL, denialsFirst bool, op func(key string, acl access.ACL) clientv3.Op) error {
	var first, last []clientv3.Op
	seen := map[access.ACL]bool{} // etcd refuses a transaction that writes a key twice
	for _, acl := range acls {
		if seen[acl] {
			continue
		}
		seen[acl] = true
		if write := op(aclsPrefix+aclDigest(acl), acl); acl.Deny == denialsFirst {
			first = append(first, write)
		} else {
			last = append(last, write)
		}
	}
	for ops := range slices.Chunk(append(first, last...), aclsPerWrite) {
		if err := s.apply(ctx, "acl", nil, ops...); err != nil {
			return err
		}
	}
	return nil
}
