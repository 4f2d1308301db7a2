package access

import (
	"net/netip"
	"slices"
	"sync"
)

// Wildcard is the literal name that matches every resource of a kind, and the host that matches every host.
const Wildcard = "*"

// everyone is the principal that matches every caller.
const everyone = userPrefix + Wildcard

// ACL allows or denies one operation.
type ACL struct {
	Resource
	// Prefixed makes the name match every name that starts with it.
	Prefixed bool `json:"prefixed,omitempty"`
	// Principal is "User:NAME", or "User:*".
	Principal string `json:"principal"`
	// Host is an IP address, a range such as 10.0.0.0/8, or "*".
	Host      string    `json:"host"`
	Operation Operation `json:"operation"`
	Deny      bool      `json:"deny,omitempty"`
}

// Rules is a set of ACLs, arranged so that the cost of a check or of a change
// does not grow with the ACLs of other principals or resources. Nil is empty.
type Rules struct {
	mu       sync.RWMutex
	patterns map[holder]*patterns
}

type holder struct {
	principal string
	kind      Kind
}

type patterns struct {
	literal, prefixed map[string][]grant
	// lengths holds, in order, that of every prefix, and perhaps of some that were removed.
	lengths []int
}

// grant is what one ACL says of the callers from some hosts.
type grant struct {
	anyHost     bool
	hosts       netip.Prefix
	allow, deny Operations
}

// NewRules arranges ACLs.
func NewRules(acls ...ACL) *Rules {
	r := &Rules{patterns: map[holder]*patterns{}}
	for _, acl := range acls {
		r.Add(acl)
	}
	return r
}

// Add adds an ACL that is not in the set.
func (r *Rules) Add(acl ACL) {
	r.mu.Lock()
	defer r.mu.Unlock()
	h := holder{acl.Principal, acl.Kind}
	p := r.patterns[h]
	if p == nil {
		p = &patterns{literal: map[string][]grant{}, prefixed: map[string][]grant{}}
		r.patterns[h] = p
	}
	if i, found := slices.BinarySearch(p.lengths, len(acl.Name)); acl.Prefixed && !found {
		p.lengths = slices.Insert(p.lengths, i, len(acl.Name))
	}
	names := p.names(acl.Prefixed)
	names[acl.Name] = append(names[acl.Name], acl.grant())
}

// Remove removes an ACL that is in the set.
func (r *Rules) Remove(acl ACL) {
	r.mu.Lock()
	defer r.mu.Unlock()
	h := holder{acl.Principal, acl.Kind}
	p := r.patterns[h]
	names := p.names(acl.Prefixed)
	i := slices.Index(names[acl.Name], acl.grant())
	if names[acl.Name] = slices.Delete(names[acl.Name], i, i+1); len(names[acl.Name]) == 0 {
		delete(names, acl.Name)
	}
	if len(p.literal)+len(p.prefixed) == 0 {
		delete(r.patterns, h)
	}
}

func (p *patterns) names(prefixed bool) map[string][]grant {
	if prefixed {
		return p.prefixed
	}
	return p.literal
}

func (a ACL) grant() grant {
	g := grant{anyHost: a.Host == Wildcard}
	// Anything else, such as a host's name, matches nobody, as in Kafka.
	if addr := parseHost(a.Host); addr.IsValid() {
		g.hosts = netip.PrefixFrom(addr, addr.BitLen())
	} else {
		g.hosts, _ = netip.ParsePrefix(a.Host)
	}
	named := Operations(1) << a.Operation
	if a.Operation == All {
		named = everything
	}
	// Only an ACL that allows implies other operations.
	switch {
	case a.Deny:
		g.deny = named
	case a.Operation == Read, a.Operation == Write, a.Operation == Delete, a.Operation == Alter:
		g.allow = named | 1<<Describe
	case a.Operation == AlterConfigs:
		g.allow = named | 1<<DescribeConfigs
	default:
		g.allow = named
	}
	return g
}

func parseHost(host string) netip.Addr {
	addr, _ := netip.ParseAddr(host)
	return addr.Unmap().WithZone("")
}

// verdict sums up the ACLs that apply to a caller from one host.
type verdict struct {
	from        netip.Addr
	allow, deny Operations
}

func (v *verdict) add(grants []grant) {
	for _, g := range grants {
		if g.anyHost || g.hosts.Contains(v.from) {
			v.allow |= g.allow
			v.deny |= g.deny
		}
	}
}

// addFamily adds the ACLs that cover every name that starts with prefix.
func (v *verdict) addFamily(p *patterns, prefix string) {
	v.add(p.literal[Wildcard])
	for _, n := range p.lengths {
		if n > len(prefix) {
			break
		}
		v.add(p.prefixed[prefix[:n]])
	}
}

func (r *Rules) held(principal string, kind Kind) [2]*patterns {
	return [2]*patterns{r.patterns[holder{principal, kind}], r.patterns[holder{everyone, kind}]}
}

// allowed returns what some ACL allows on a resource, and none denies.
func (r *Rules) allowed(principal string, from netip.Addr, on Resource) Operations {
	if r == nil {
		return 0
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	return judge(r.held(principal, on.Kind), from, on.Name, false)
}

// judge sums up the ACLs on a name, or with family those on all the names that start with it.
func judge(held [2]*patterns, from netip.Addr, name string, family bool) Operations {
	v := verdict{from: from}
	for _, p := range held {
		if p == nil {
			continue
		}
		if v.addFamily(p, name); !family {
			v.add(p.literal[name])
		}
	}
	return v.allow &^ v.deny
}

// allowsSome reports whether the operation is allowed on any name at all.
func (r *Rules) allowsSome(principal string, from netip.Addr, op Operation, kind Kind) bool {
	if r == nil {
		return false
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	held := r.held(principal, kind)
	for _, p := range held {
		if p == nil {
			continue
		}
		for name := range p.literal {
			if judge(held, from, name, name == Wildcard).Has(op) {
				return true
			}
		}
		for prefix := range p.prefixed {
			if judge(held, from, prefix, true).Has(op) {
				return true
			}
		}
	}
	return false
}
