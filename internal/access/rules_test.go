package access

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func guardOf(rules *Rules) *Guard {
	g := NewGuard(Config{Enforce: true, SuperUsers: []string{" User:root "}})
	g.Follow(func() *Rules { return rules })
	return g
}

// plainly is Kafka's rule, one ACL at a time.
func plainly(acls []ACL, principal, host string, op Operation, on Resource) (allowed bool) {
	implies := map[Operation]Operation{Read: Describe, Write: Describe, Delete: Describe, Alter: Describe, AlterConfigs: DescribeConfigs}
	for _, a := range acls {
		names := a.Name == on.Name || a.Prefixed && strings.HasPrefix(on.Name, a.Name) || !a.Prefixed && a.Name == "*"
		hosts := a.Host == "*" || a.Host == host || a.Host == "10.0.0.0/24" && strings.HasPrefix(host, "10.0.0.")
		if a.Kind != on.Kind || !names || !hosts || a.Principal != principal && a.Principal != "User:*" {
			continue
		}
		named := a.Operation == op || a.Operation == All
		if a.Deny && named {
			return false
		}
		allowed = allowed || !a.Deny && (named || implies[a.Operation] == op)
	}
	return allowed
}

func TestRulesAgreeWithAPlainSearch(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	// Any name that an ACL below tells apart from others, and one more under each prefix.
	names := []string{"a", "ab", "abc", "b", "*", "a!", "ab!", "abc!", "b!", "*!", "!"}
	for range 300 {
		rules, acls := NewRules(), []ACL{}
		for range 20 {
			acl := ACL{
				Resource: Resource{Topics + Kind(random.IntN(2)), pick(names[:5]...)}, Prefixed: random.IntN(2) == 0,
				Principal: pick("User:ann", "User:bob", "User:*"), Host: pick("*", "*", "10.0.0.1", "10.0.0.0/24", "ann.example"),
				Operation: All + Operation(random.IntN(10)), Deny: random.IntN(4) == 0,
			}
			if len(acls) > 0 && random.IntN(4) == 0 {
				i := random.IntN(len(acls))
				rules.Remove(acls[i])
				acls = slices.Delete(acls, i, i+1)
			} else if !slices.Contains(acls, acl) {
				rules.Add(acl)
				acls = append(acls, acl)
			}
		}
		host := pick("10.0.0.1", "10.0.0.2", "10.0.1.1")
		ann := guardOf(rules).Caller("ann", host)
		for op := Read; op <= AlterConfigs; op++ {
			some := false
			for _, name := range names {
				want := plainly(acls, "User:ann", host, op, Topic(name))
				require.Equal(t, want, ann.May(op, Topic(name)), "%s on %s from %s under %v", op, name, host, acls)
				some = some || want
			}
			require.Equal(t, some, ann.MaySome(op, Topics), "%s from %s under %v", op, host, acls)
		}
	}
}

func TestOnlySuperUsersNeedNoACL(t *testing.T) {
	g := guardOf(nil)
	for name, c := range map[string]Caller{
		"a bare context": From(t.Context()), "a user": g.Caller("ann", "::1"), "a user named as brokers are": g.Caller(peerPrincipal, "::1"),
		"a user named as ACLs name root": g.Caller("User:root", "::1"),
	} {
		require.Error(t, c.Check(Describe, Cluster), name)
		require.False(t, c.MaySome(Write, Topics) || c.IsPeer(), name)
	}
	for _, c := range []Caller{g.Caller("root", "::1"), g.Peer("::1"), NewGuard(Config{}).Caller(Anonymous, "::1")} {
		require.NoError(t, c.Check(Alter, Cluster), c.Principal())
	}
}

func TestAHostMatchesHoweverItIsSpelled(t *testing.T) {
	for acl, caller := range map[string]string{"0:0:0:0:0:0:0:1": "::1", "10.0.0.1": "::ffff:10.0.0.1", "fe80::/64": "fe80::1%eth0"} {
		g := guardOf(NewRules(ACL{Resource: Cluster, Principal: "User:ann", Host: acl, Operation: Alter}))
		require.True(t, g.Caller("ann", caller).May(Alter, Cluster), acl)
	}
}

func TestASubjectIsGovernedByItsTopic(t *testing.T) {
	for subject, topic := range map[string]string{"orders-value": "orders", "orders-key": "orders", "a-key-value": "a-key", "shop.Order": "shop.Order", "-value": "-value"} {
		require.Equal(t, Topic(topic), Subject(subject))
	}
}

func BenchmarkCheck(b *testing.B) {
	for _, n := range []int{10, 100_000} {
		rules := NewRules()
		for i := range n {
			rules.Add(ACL{Resource: Topic(fmt.Sprint("team", i, ".")), Prefixed: true, Principal: fmt.Sprint("User:u", i%1000), Host: "*", Operation: Write})
		}
		c := guardOf(rules).Caller("u7", "10.0.0.1")
		b.Run(fmt.Sprint(n, " ACLs"), func(b *testing.B) {
			for b.Loop() {
				if err := c.Check(Write, Topic("team7.orders")); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
