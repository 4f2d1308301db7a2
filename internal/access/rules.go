package access

import (
	"iter"
	"net/netip"
	"slices"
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

// Rules is a set of ACLs, arranged so that the cost of a check does not grow
// with the ACLs of other principals or resources. It never changes. Nil is empty.
type Rules struct {
	patterns map[holder]*patterns
}

type holder struct {
	principal string
	kind      Kind
}

type patterns struct {
	literal, prefixed map[string][]grant
	// lengths are those of the prefixes, in order.
	lengths []int
}

// grant is what one ACL says of the callers from some hosts.
type grant struct {
	anyHost     bool
	hosts       netip.Prefix
	allow, deny Operations
}

// NewRules arranges ACLs.
func NewRules(acls iter.Seq[ACL]) *Rules {
	r := &Rules{patterns: map[holder]*patterns{}}
	for acl := range acls {
		h := holder{acl.Principal, acl.Kind}
		p := r.patterns[h]
		if p == nil {
			p = &patterns{literal: map[string][]grant{}, prefixed: map[string][]grant{}}
			r.patterns[h] = p
		}
		names := p.literal
		if acl.Prefixed {
			names = p.prefixed
			if i, found := slices.BinarySearch(p.lengths, len(acl.Name)); !found {
				p.lengths = slices.Insert(p.lengths, i, len(acl.Name))
			}
		}
		names[acl.Name] = append(names[acl.Name], acl.grant())
	}
	return r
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
	if r == nil {
		return [2]*patterns{}
	}
	return [2]*patterns{r.patterns[holder{principal, kind}], r.patterns[holder{everyone, kind}]}
}

// allowed returns what some ACL allows and none denies: on the named resource,
// or with family on names that start with its name and have no ACL of their own.
func (r *Rules) allowed(principal string, from netip.Addr, on Resource, family bool) Operations {
	v := verdict{from: from}
	for _, p := range r.held(principal, on.Kind) {
		if p == nil {
			continue
		}
		v.addFamily(p, on.Name)
		if !family {
			v.add(p.literal[on.Name])
		}
	}
	return v.allow &^ v.deny
}

// allowsSome reports whether the operation is allowed on any name at all.
func (r *Rules) allowsSome(principal string, from netip.Addr, op Operation, kind Kind) bool {
	for _, p := range r.held(principal, kind) {
		if p == nil {
			continue
		}
		for name := range p.literal {
			if name == Wildcard {
				name = ""
			}
			if r.allowed(principal, from, Resource{kind, name}, name == "").Has(op) {
				return true
			}
		}
		for prefix := range p.prefixed {
			if r.allowed(principal, from, Resource{kind, prefix}, true).Has(op) {
				return true
			}
		}
	}
	return false
}
