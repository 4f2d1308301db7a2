//go:build interop

package differential

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/integration/internal/harness"
	"github.com/tarn/tarn/integration/internal/rights"
)

var everyVersion = flag.Bool("every-version", false, "try the rights of every version of an API, not only the oldest and the newest")

// secureKafka is a Kafka with the same super user as harness.LoginFlags, and the
// address of its listener for logins. Its other listeners have ANONYMOUS, who may do everything.
func secureKafka(t *testing.T) string {
	secure := harness.FreeAddr(t)
	harness.StartKafka(t, harness.KafkaConfig{Listeners: []string{"SASL_PLAINTEXT://" + secure}, Properties: []string{
		"listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT",
		"sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256",
		fmt.Sprintf(`listener.name.sasl_plaintext.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_%s="%s";`, harness.SuperUser, harness.Password(harness.SuperUser)),
		"listener.name.sasl_plaintext.scram-sha-256.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;",
		"connection.failed.authentication.delay.ms=0",
		"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"super.users=User:ANONYMOUS;User:" + harness.SuperUser,
		"auto.create.topics.enable=true",
		"broker.session.timeout.ms=120000",
		"group.consumer.assignment.interval.ms=0",
		"group.consumer.assignor.offload.enable=false",
		"controller.quorum.append.linger.ms=0",
	}})
	return secure
}

func TestACLsMatchApacheKafka(t *testing.T) {
	t.Parallel()
	brokers := [2]string{secureKafka(t), harness.Dev(t, append(harness.LoginFlags(t), "--sasl=plain,scram-sha-256", "--auto-create-topics=true", "--lease=2m")...).Addr}
	began := time.Now()
	// agree plays to Kafka and to Tarn, and fails at any difference in the replies.
	agree := func(t *testing.T, play func(addr string) []rights.Exchange) (compared int) {
		var transcripts [2][]exchange
		for i, addr := range brokers {
			for _, e := range play(addr) {
				masked := exchange{label: e.Label, reply: &node{value: "hangs up"}}
				if e.Reply != nil {
					masked.api, masked.version = kmsg.Key(e.Reply.Key()), e.Reply.GetVersion()
					masked.reply = newMask(script{space: e.Space, began: began}, addr).message(e.Reply)
				}
				transcripts[i] = append(transcripts[i], masked)
			}
		}
		var differences report
		differences.add(slices.DeleteFunc(compare(transcripts[0], transcripts[1]), readListed(t).explains))
		if len(differences.lines) > 0 {
			t.Errorf("these differences are not in docs/compatibility.md:\n%s", &differences)
		}
		return len(transcripts[0])
	}

	t.Run("random ACLs", func(t *testing.T) { agree(t, func(addr string) []rights.Exchange { return randomACLs(t, addr) }) })
	t.Run("managing ACLs", func(t *testing.T) { agree(t, func(addr string) []rights.Exchange { return manageACLs(t, addr) }) })

	for _, addr := range brokers {
		rights.Prepare(t, addr)
	}
	kafka, tarn := rights.Versions(t, brokers[0]), rights.Versions(t, brokers[1])
	var compared atomic.Int64
	t.Run("row", func(t *testing.T) {
		for number, row := range rights.Rows() {
			versions := slices.DeleteFunc(tarn.Of(row), func(v int16) bool { return !slices.Contains(kafka.Of(row), v) })
			if row.TarnOnly {
				continue
			}
			require.NotEmpty(t, versions, "Kafka serves no version of the row %s", row)
			if !*everyVersion {
				versions = rights.Ends(versions)
			}
			t.Run(row.String(), func(t *testing.T) {
				t.Parallel()
				for _, v := range versions {
					compared.Add(int64(agree(t, func(addr string) []rights.Exchange { return rights.Play(t, addr, number, v) })))
				}
			})
		}
	})
	t.Logf("compared %d replies", compared.Load())
}

// randomACLs gives users ACLs of every shape, and asks what each may then do.
func randomACLs(t *testing.T, addr string) (played []rights.Exchange) {
	const space = "r-"
	random := rand.New(rand.NewPCG(*seed, 0))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	names := []string{space + "a", space + "ab", space + "abc", space + "b"}
	users := make([]rights.User, 60)
	for i := range users {
		u := &users[i]
		u.Name = fmt.Sprint("random", i)
		for range 1 + random.IntN(12) {
			op := kmsg.ACLOperationAll + kmsg.ACLOperation(random.IntN(11))
			if random.IntN(3) == 0 {
				op = rights.Write
			}
			right := []rights.Right{rights.Topic(op), rights.Topic(op), rights.Topic(op), rights.Cluster(op)}[random.IntN(4)]
			acl := right.Allow(u.Name, pick(append(names, "*")...))
			if random.IntN(2) == 0 {
				acl.ResourcePatternType = kmsg.ACLResourcePatternTypeLiteral
			}
			if random.IntN(4) == 0 {
				acl.PermissionType = kmsg.ACLPermissionTypeDeny
			}
			acl.Host = pick("*", "*", "*", "127.0.0.1", "127.0.0.0/8", "192.0.2.1", "192.0.2.0/24", "localhost")
			u.ACLs = append(u.ACLs, acl)
		}
	}
	users[0].ACLs = append(users[0].ACLs, rights.Topic(rights.Describe).Allow("*", names[1]), rights.Topic(rights.Alter).Deny("*", names[2]))
	rights.Enrol(t, addr, users...)

	ask := &kmsg.MetadataRequest{Version: 10, IncludeClusterAuthorizedOperations: true, IncludeTopicAuthorizedOperations: true}
	for _, name := range append(names, space+"abcd", "elsewhere") {
		ask.Topics = append(ask.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	for _, u := range users {
		c := rights.Login(t, addr, u.Name)
		create := &kmsg.MetadataRequest{Version: 12, AllowAutoTopicCreation: true, Topics: []kmsg.MetadataRequestTopic{{Topic: new(space + "abc" + u.Name)}}}
		made := c.Ask(create).(*kmsg.MetadataResponse)
		// Kafka makes the topic after it has answered, so only a refusal can be compared.
		made.Topics = slices.DeleteFunc(made.Topics, func(t kmsg.MetadataResponseTopic) bool { return t.ErrorCode != kerr.TopicAuthorizationFailed.Code })
		for _, resp := range []kmsg.Response{made, c.Ask(ask), c.Ask(&kmsg.InitProducerIDRequest{Version: 4, ProducerID: -1, ProducerEpoch: -1})} {
			played = append(played, rights.Exchange{Label: fmt.Sprint(u.ACLs), Space: space, Reply: resp})
		}
		_ = c.Close()
	}
	return played
}

// manageACLs creates good and bad ACLs, and finds and deletes them by every kind of filter.
func manageACLs(t *testing.T, addr string) (played []rights.Exchange) {
	const space, user = "m-", "managed"
	root := rights.Login(t, addr, harness.SuperUser)
	send := func(label string, req kmsg.Request) {
		req.SetVersion(3)
		resp := root.Ask(req)
		sortACLs(resp)
		played = append(played, rights.Exchange{Label: label, Space: space, Reply: resp})
	}
	edited := func(edit func(*rights.ACL)) rights.ACL {
		acl := rights.Topic(rights.Read).Allow(user, space+"orders")
		edit(&acl)
		return acl
	}
	send("good and bad", &kmsg.CreateACLsRequest{Creations: []rights.ACL{
		edited(func(*rights.ACL) {}),
		edited(func(*rights.ACL) {}),
		edited(func(a *rights.ACL) { a.ResourcePatternType = kmsg.ACLResourcePatternTypeLiteral }),
		edited(func(a *rights.ACL) { a.ResourceName, a.Host = space, "192.0.2.1" }),
		edited(func(a *rights.ACL) { a.ResourceType = kmsg.ACLResourceTypeUser }),
		rights.Topic(rights.Write).Deny(user, "*"), rights.Group(kmsg.ACLOperationAll).Allow(user, space), rights.Cluster(rights.Alter).Allow(user, ""),
		edited(func(a *rights.ACL) { a.ResourceName = "" }),
		edited(func(a *rights.ACL) { a.ResourceType = kmsg.ACLResourceTypeCluster }),
		edited(func(a *rights.ACL) { a.Principal = user }),
		edited(func(a *rights.ACL) { a.Host = "" }),
		edited(func(a *rights.ACL) { a.Host = "192.0.2.0/33" }),
	}})
	rights.Enrol(t, addr, rights.User{Name: user}) // by which Kafka has applied them

	all := kmsg.DeleteACLsRequestFilter{
		ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny, Principal: new("User:" + user),
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}
	var filters []kmsg.DeleteACLsRequestFilter
	for pattern := kmsg.ACLResourcePatternTypeAny; pattern <= kmsg.ACLResourcePatternTypePrefixed; pattern++ {
		for _, name := range []*string{new(space + "orders"), new(space + "orders-eu"), new("*"), nil} {
			f := all
			f.ResourcePatternType, f.ResourceName = pattern, name
			filters = append(filters, f)
		}
	}
	for _, edit := range []func(*kmsg.DeleteACLsRequestFilter){
		func(f *kmsg.DeleteACLsRequestFilter) { f.ResourceType = kmsg.ACLResourceTypeGroup },
		func(f *kmsg.DeleteACLsRequestFilter) { f.Host = new("*") },
		func(f *kmsg.DeleteACLsRequestFilter) { f.Operation = rights.Read },
		func(f *kmsg.DeleteACLsRequestFilter) { f.PermissionType = kmsg.ACLPermissionTypeDeny },
	} {
		f := all
		edit(&f)
		filters = append(filters, f)
	}
	for i, f := range filters {
		send(fmt.Sprint("filter ", i), &kmsg.DescribeACLsRequest{
			ResourceType: f.ResourceType, ResourceName: f.ResourceName, ResourcePatternType: f.ResourcePatternType,
			Principal: f.Principal, Host: f.Host, Operation: f.Operation, PermissionType: f.PermissionType,
		})
	}
	send("some", &kmsg.DeleteACLsRequest{Filters: filters[4:6]})
	send("the rest", &kmsg.DeleteACLsRequest{Filters: []kmsg.DeleteACLsRequestFilter{all}})
	return played
}

// sortACLs orders the lists whose elements have no key of their own.
func sortACLs(resp kmsg.Response) {
	switch resp := resp.(type) {
	case *kmsg.DescribeACLsResponse:
		for _, r := range resp.Resources {
			sortByText(r.ACLs)
		}
		sortByText(resp.Resources)
	case *kmsg.DeleteACLsResponse:
		for _, r := range resp.Results {
			for i := range r.MatchingACLs {
				r.MatchingACLs[i].ErrorMessage = nil
			}
			sortByText(r.MatchingACLs)
		}
	}
}
