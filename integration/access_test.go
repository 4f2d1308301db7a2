package integration

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/integration/internal/harness"
	"github.com/tarn/tarn/integration/internal/rights"
)

func TestACLsHoldAcrossBrokers(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, harness.ClusterConfig{Brokers: 2, Flags: harness.LoginFlags(t)})
	root := kadm.NewClient(harness.Client(t, harness.As(cluster, harness.SuperUser), harness.Eager()))
	topic := func(t *testing.T, name string, partitions int32) (owner string) {
		_, err := root.CreateTopic(harness.Context(t), partitions, -1, nil, name)
		require.NoError(t, err)
		harness.Produce(t, harness.As(cluster, harness.SuperUser), []*kgo.Record{{Topic: name, Value: []byte("first")}})
		described, err := root.Metadata(harness.Context(t), name)
		require.NoError(t, err)
		i := slices.IndexFunc(described.Brokers, func(b kadm.BrokerDetail) bool { return b.NodeID == described.Topics[name].Partitions[0].Leader })
		return fmt.Sprint(described.Brokers[i].Host, ":", described.Brokers[i].Port)
	}
	// user makes a user with rights on the names that start with its own.
	user := func(t *testing.T, name string, has ...rights.Right) {
		u := rights.User{Name: name}
		for _, right := range has {
			u.ACLs = append(u.ACLs, right.Allow(name, name))
		}
		for _, addr := range cluster.Seeds() {
			rights.Enrol(t, addr, u)
		}
	}

	t.Run("a transaction spans brokers with no right on the cluster", func(t *testing.T) {
		topic(t, "billing", 4)
		user(t, "billing", rights.Topic(rights.Write), rights.Transaction(rights.Write))
		client := harness.Client(t, harness.As(cluster, "billing"), kgo.TransactionalID("billing-1"), kgo.RecordPartitioner(kgo.ManualPartitioner()), harness.Eager())
		require.NoError(t, client.BeginTransaction())
		for p := range int32(4) {
			require.NoError(t, client.ProduceSync(harness.Context(t), &kgo.Record{Topic: "billing", Partition: p}).FirstErr())
		}
		require.NoError(t, client.EndTransaction(harness.Context(t), kgo.TryCommit))
		harness.Poll(t, harness.Client(t, harness.As(cluster, harness.SuperUser), kgo.ConsumeTopics("billing"), kgo.FetchIsolationLevel(kgo.ReadCommitted())), 5)
	})

	t.Run("a denial on any broker reaches an open fetch session", func(t *testing.T) {
		owner := topic(t, "reader", 1)
		user(t, "reader", rights.Topic(rights.Read))
		c, req := rights.Login(t, owner, "reader"), rights.Fetch("reader", [16]byte{})
		req.SessionEpoch = 0
		req.SessionID, req.Topics = c.Must(req).(*kmsg.FetchResponse).SessionID, nil
		require.NotZero(t, req.SessionID)
		other := cluster.Seeds()[1-slices.Index(cluster.Seeds(), owner)]
		rights.Login(t, other, harness.SuperUser).Must(&kmsg.CreateACLsRequest{Version: 3, Creations: []rights.ACL{rights.Topic(rights.Read).Deny("*", "reader")}})
		harness.Eventually(t, "the refusal", func() error {
			req.SessionEpoch++
			if errs := rights.Errors(c.Send(req)); !slices.Equal(errs, []*kerr.Error{kerr.TopicAuthorizationFailed}) {
				return fmt.Errorf("the errors are %v", errs)
			}
			return nil
		})
	})

	t.Run("a regular expression matches what its member may see, also on a new coordinator", func(t *testing.T) {
		topic(t, "seer-logs", 1)
		topic(t, "secret-logs", 1)
		user(t, "seer", rights.Topic(rights.Read), rights.Group(rights.Read))
		found := rights.Login(t, cluster.Seeds()[0], "seer").Must(&kmsg.FindCoordinatorRequest{CoordinatorKey: "seer"}).(*kmsg.FindCoordinatorResponse)
		first, second := cluster.Brokers[found.NodeID-1], cluster.Brokers[2-found.NodeID]
		beat := &kmsg.ConsumerGroupHeartbeatRequest{
			Version: 1, Group: "seer", MemberID: "one", RebalanceTimeoutMillis: 60_000, SubscribedTopicRegex: new(".*-logs"), Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
		}
		awaitTopics := func(coordinator *harness.Node, n int) {
			c := rights.Login(t, coordinator.Addr, "seer")
			harness.Eventually(t, "the assignment", func() error {
				resp := c.Must(beat).(*kmsg.ConsumerGroupHeartbeatResponse)
				beat.MemberEpoch = resp.MemberEpoch
				require.LessOrEqual(t, len(resp.Assignment.Topics), n)
				return harness.AtLeast(len(resp.Assignment.Topics), n)
			})
		}
		awaitTopics(first, 1)
		epoch := beat.MemberEpoch
		first.Stop()
		awaitTopics(second, 1)
		require.Equal(t, epoch, beat.MemberEpoch, "the new coordinator found other matches")
		rights.Enrol(t, second.Addr, rights.User{Name: "seer", ACLs: []rights.ACL{rights.Topic(rights.Describe).Allow("seer", "secret")}})
		awaitTopics(second, 2)
	})
}

func TestQuotasSettingsAndAudit(t *testing.T) {
	t.Parallel()
	auditLog := filepath.Join(t.TempDir(), "audit.log")
	dev := harness.Dev(t, append(harness.LoginFlags(t), "--audit-log="+auditLog)...)
	rights.Enrol(t, dev.Addr, rights.User{Name: "shop", ACLs: []rights.ACL{rights.Topic(kmsg.ACLOperationAll).Allow("shop", "shop")}})
	root := kadm.NewClient(harness.Client(t, harness.As(dev, harness.SuperUser), harness.Eager()))
	shop := kadm.NewClient(harness.Client(t, harness.As(dev, "shop"), harness.Eager()))
	_, err := shop.CreateTopic(harness.Context(t), 1, -1, nil, "shop-orders")
	require.NoError(t, err)

	t.Run("table settings reach only what their setter may", func(t *testing.T) {
		set := func(as *kadm.Client, key, value string) kadm.AlterConfigsResponse {
			results, err := as.AlterTopicConfigs(harness.Context(t), []kadm.AlterConfig{{Name: key, Value: &value}}, "shop-orders")
			require.NoError(t, err)
			return results[0]
		}
		for key, values := range map[string][2]string{"tarn.table.name": {"tarn.payroll", "shop.orders"}, "tarn.table.subject": {"payroll-value", "shop-carts-value"}} {
			refused := set(shop, key, values[0])
			require.ErrorIs(t, refused.Err, kerr.TopicAuthorizationFailed)
			require.Contains(t, refused.ErrMessage, key+": User:shop is not allowed")
			_, err := shop.CreateTopic(harness.Context(t), 1, -1, map[string]*string{key: &values[0]}, "shop-other")
			require.ErrorIs(t, err, kerr.TopicAuthorizationFailed)
			require.NoError(t, set(shop, key, values[1]).Err)
			require.NoError(t, set(root, key, values[0]).Err)
			require.NoError(t, set(shop, "retention.ms", "100000000").Err, "what another has set may stay")
		}
	})

	t.Run("a client past its quota is told to wait, and made to", func(t *testing.T) {
		const rate = 100_000
		results, err := root.AlterClientQuotas(harness.Context(t), []kadm.AlterClientQuotaEntry{{
			Entity: kadm.ClientQuotaEntity{{Type: "user", Name: new("shop")}, {Type: "client-id"}},
			Ops:    []kadm.AlterClientQuotaOp{{Key: "producer_byte_rate", Value: rate}, {Key: "consumer_byte_rate", Value: rate}},
		}})
		require.NoError(t, cmp.Or(err, results[0].Err))
		produce := func(bytes int) kmsg.Request {
			return rights.Produce("shop-orders", [16]byte{}, harness.RawBatch(bytes, func(*kmsg.RecordBatch) {}))
		}
		throttle := func(resp kmsg.Response) time.Duration {
			millis, _ := resp.(kmsg.ThrottleResponse).Throttle()
			return time.Duration(millis) * time.Millisecond
		}
		require.Zero(t, throttle(rights.Login(t, dev.Addr, harness.SuperUser).Must(produce(9*rate))), "another user has no quota")

		c, began := rights.Login(t, dev.Addr, "shop"), time.Now()
		for range 3 {
			c.Must(produce(rate * 3 / 4))
		}
		c.Must(&kmsg.MetadataRequest{})
		require.Greater(t, time.Since(began), 1200*time.Millisecond, "2.25 s of bytes, less 1 s saved up")

		// Each connection is muted once it has read, and the third finds the debt too deep.
		var sizes []int
		for range 3 {
			resp := rights.Login(t, dev.Addr, "shop").Must(rights.Fetch("shop-orders", [16]byte{})).(*kmsg.FetchResponse)
			require.Greater(t, throttle(resp), 5*time.Second)
			sizes = append(sizes, len(resp.Topics))
		}
		require.Equal(t, 1, sizes[0])
		require.Contains(t, sizes, 0)
		other := rights.Login(t, dev.Addr, "shop")
		other.ClientID = "another"
		require.Len(t, other.Must(rights.Fetch("shop-orders", [16]byte{})).(*kmsg.FetchResponse).Topics, 1, "each client id has the default to itself")
	})

	t.Run("the audit log has logins, refusals and changes, and outlives a rotation", func(t *testing.T) {
		require.NoError(t, os.Rename(auditLog, auditLog+".1"))
		web := &scene{t: t, dev: dev}
		web.call("shop", http.MethodPost, "/subjects/shop-orders-value/versions", `{"schema": "\"int\""}`)
		web.call("shop", http.MethodDelete, "/subjects/shop-orders-value", "")
		web.call("shop", http.MethodDelete, "/subjects/payroll-value", "")
		web.call("intruder", http.MethodGet, "/subjects", "")

		before, err := os.ReadFile(auditLog + ".1")
		require.NoError(t, err)
		after, err := os.ReadFile(auditLog)
		require.NoError(t, err)
		for _, want := range []string{
			`"login","principal":"User:shop","host":"127.0.0.1".*"mechanism":"SCRAM-SHA-256"`,
			`"change","principal":"User:admin".*"CreateACLs","resource":"Topic:shop","detail":"create ACL: ALLOW All to User:shop from \*, PREFIXED"`,
			`"change","principal":"User:shop".*"CreateTopics","resource":"Topic:shop-orders"`,
			`"change","principal":"User:shop".*"detail":"set retention.ms=100000000"`,
			`"change","principal":"User:admin".*"AlterClientQuotas".*producer_byte_rate=100000`,
			`"refusal","principal":"User:shop".*"operation":"Create","resource":"Topic:tarn.payroll"`,
		} {
			assert.Regexp(t, want, string(before))
		}
		for _, want := range []string{
			`"change","principal":"User:shop".*"resource":"Topic:shop-orders","detail":"register schema 1 `,
			`"change","principal":"User:shop".*"request":"DELETE /subjects/shop-orders-value"`,
			`"refusal","principal":"User:shop".*"operation":"Delete","resource":"Topic:payroll"`,
			`"login-failed".*"claimed":"intruder"`,
		} {
			assert.Regexp(t, want, string(after))
		}
		assert.NotContains(t, string(before)+string(after), harness.Password(""))
	})

	t.Run("ACLs and quotas outlive a restart", func(t *testing.T) {
		dev.Restart()
		c := rights.Login(t, dev.Addr, "shop")
		require.Equal(t, []*kerr.Error{kerr.TopicAuthorizationFailed}, rights.Errors(c.Ask(rights.Fetch("payroll", [16]byte{}))))
		require.Positive(t, c.Must(rights.Fetch("shop-orders", [16]byte{})).(*kmsg.FetchResponse).ThrottleMillis)
	})
}
