package integration

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	h "github.com/tarn/tarn/integration/internal/harness"
	"github.com/tarn/tarn/internal/certs/certstest"
)

// guardEtcd gives a cluster's etcd a port with mutual TLS, and the user "tarn".
// It returns that port, and root's client on the other.
func guardEtcd(t *testing.T, etcd *h.Etcd, tls []string, password string) (string, *clientv3.Client) {
	addr, ctx := h.FreeAddr(t), h.Context(t)
	etcd.Args = slices.Concat(etcd.Args, tls, []string{"--tls-addr=" + addr})
	etcd.Kill()
	etcd.Start()
	root, err := clientv3.New(clientv3.Config{Endpoints: []string{etcd.Addr}, Username: "root", Password: "root", Logger: zap.NewNop()})
	require.NoError(t, err)
	t.Cleanup(func() { _ = root.Close() })
	done := func(_ any, err error) { require.NoError(t, err) }
	for user, password := range map[string]string{"root": "root", "tarn": password} {
		done(root.UserAdd(ctx, user, password))
		done(root.RoleAdd(ctx, user))
		done(root.UserGrantRole(ctx, user, user))
	}
	done(root.RoleGrantPermission(ctx, "tarn", "/tarn/", clientv3.GetPrefixRangeEnd("/tarn/"), clientv3.PermissionType(clientv3.PermReadWrite)))
	done(root.AuthEnable(ctx))
	return addr, root
}

// Every hop is secured, and by an authority of its own for clients.
func TestASecuredClusterOutlivesItsCredentials(t *testing.T) {
	t.Parallel()
	inner, passwords, clients := certstest.NewVolume(t), certstest.NewVolume(t), certstest.NewAuthority(t)
	files := inner.SetTLS(certstest.NewAuthority(t).Issue("inner"))
	passwords.Set(map[string]string{"etcd": "first-password"})

	cluster := h.NewCluster(t, h.ClusterConfig{Brokers: 2, WALNodes: 3, Flags: h.LoginFlags(t)})
	etcd, root := guardEtcd(t, cluster.Etcd, h.TLSFlags("--tls", files), "first-password")
	toEtcd := append(h.TLSFlags("--etcd", files), "--etcd=https://"+etcd, "--etcd-user=tarn", "--etcd-password-file="+passwords.Path("etcd"))
	for _, node := range slices.Concat(cluster.WAL, cluster.Brokers) {
		node.SetFlags(slices.Concat(toEtcd, h.TLSFlags("--wal", files))...)
	}
	var outside h.At
	for i, broker := range cluster.Brokers {
		outside = append(outside, h.FreeAddr(t))
		own := clients.Issue("broker")
		broker.SetFlags("--superuser=admin;CN=ops,O=Tests", fmt.Sprintf("--listener=outside=SSL://%s?cert=%s&key=%s&client-ca=%s", outside[i], own.Cert, own.Key, own.CA))
	}
	cluster.Start()
	byPassword, byCertificate := h.As(cluster, h.SuperUser), h.With(outside, kgo.DialTLSConfig(clients.Client(clients.Issue("ops"))))

	h.CreateTopic(t, byCertificate, "events", 4, nil)
	h.Eventually(t, "a share for each broker", func() error {
		leaders, err := h.Leaders(t, byCertificate, "events")
		if err == nil && leaders[0] == leaders[1] && leaders[1] == leaders[2] && leaders[2] == leaders[3] {
			err = fmt.Errorf("the owners are %v", leaders)
		}
		return err
	})
	requireAddressesOf(t, byCertificate, outside)
	requireAddressesOf(t, byPassword, cluster.Seeds())

	// The coordinator and the owners must call each other.
	transact := func(target h.Target) {
		producer := h.Client(t, target, h.Eager(), kgo.TransactionalID("billing"), kgo.RecordPartitioner(kgo.ManualPartitioner()))
		defer producer.Close()
		require.NoError(t, producer.BeginTransaction())
		for p := range int32(4) {
			require.NoError(t, producer.ProduceSync(h.Context(t), &kgo.Record{Topic: "events", Partition: p, Value: []byte("paid")}).FirstErr())
		}
		require.NoError(t, producer.EndTransaction(h.Context(t), kgo.TryCommit))
	}
	transact(byCertificate)
	h.Eventually(t, "the markers", func() error { return h.AtLeast(len(committed(t, byPassword, "events")), 4) })

	token := "Bearer " + tokenFrom(t, http.DefaultClient, cluster.Broker(1), h.SuperUser)
	require.Equal(t, http.StatusOK, statusWith(t, http.DefaultClient, cluster.Broker(2).URL()+"/subjects", token))

	// Only the broker that is killed, and etcd, start again: the others must reload.
	h.CreateTopic(t, byPassword, "load", 4, nil)
	load := h.StartLoad(t, byCertificate, "load", h.LoadConfig{Options: []kgo.Opt{h.Eager()}})
	load.Progress()
	inner.SetTLS(certstest.NewAuthority(t).Issue("renewed"))
	passwords.Set(map[string]string{"etcd": "second-password"})
	_, err := root.UserChangePassword(h.Context(t), "tarn", "second-password")
	require.NoError(t, err)
	_, err = root.Put(h.Context(t), "/tarn/secret", "another secret, long enough")
	require.NoError(t, err)
	cluster.Etcd.Kill()
	cluster.Broker(2).Kill()
	cluster.Start()
	load.Progress()
	load.CheckTopic()
	transact(byPassword)
	require.Equal(t, http.StatusUnauthorized, statusWith(t, http.DefaultClient, cluster.Broker(1).URL()+"/subjects", token))

	wal := func(flags []string, args ...string) (int, string) {
		p := h.Spawn(t, "tarn wal", h.Command{Path: h.Binary(t), Args: slices.Concat([]string{"wal"}, args, toEtcd, flags)})
		return p.Wait(), p.Log()
	}
	_, status := wal(h.TLSFlags("--wal", files), "status")
	require.Regexp(t, `(?s)( up\n.*){3}`, status)
	stranger := clients.Issue("ops")
	stranger.CA = files.CA
	for _, flags := range [][]string{nil, h.TLSFlags("--wal", stranger)} {
		exit, said := wal(flags, "retire", "--lost", cluster.WAL[0].Addr)
		require.Equal(t, 1, exit)
		require.Contains(t, said, "cannot tell whether")
	}
	require.Contains(t, cluster.WAL[0].Log(), "refusing a connection")
	for _, node := range slices.Concat(cluster.WAL, cluster.Brokers) {
		require.NotRegexp(t, "first-password|second-password|another secret", node.Log())
	}
}

// requireAddressesOf checks every kind of reply that names a broker.
func requireAddressesOf(t *testing.T, target h.Target, want []string) {
	ctx, client := h.Context(t), h.Client(t, target, h.Eager())
	defer client.Close()
	check := func(id int32, host string, port int32) { require.Equal(t, want[id-1], fmt.Sprint(host, ":", port)) }

	metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, client)
	require.NoError(t, err)
	described, err := kmsg.NewPtrDescribeClusterRequest().RequestWith(ctx, client)
	require.NoError(t, err)
	for i := range want {
		check(metadata.Brokers[i].NodeID, metadata.Brokers[i].Host, metadata.Brokers[i].Port)
		check(described.Brokers[i].NodeID, described.Brokers[i].Host, described.Brokers[i].Port)
	}
	h.Eventually(t, "a coordinator", func() error {
		found, err := (&kmsg.FindCoordinatorRequest{CoordinatorType: 1, CoordinatorKeys: []string{"billing"}}).RequestWith(ctx, client)
		require.NoError(t, err)
		c := found.Coordinators[0]
		if c.ErrorCode == 0 {
			check(c.NodeID, c.Host, c.Port)
		}
		return kerr.ErrorForCode(c.ErrorCode)
	})

	events := metadata.Topics[slices.IndexFunc(metadata.Topics, func(t kmsg.MetadataResponseTopic) bool { return *t.Topic == "events" })]
	fetch := fetchOf("events", 1000, 0, 1, 2, 3)
	fetch.Topics[0].TopicID, fetch.ReplicaState.ID = events.TopicID, -1
	h.Eventually(t, "a hint of another owner", func() error {
		fetched, err := fetch.RequestWith(ctx, client.Broker(1))
		require.NoError(t, err)
		for _, b := range fetched.Brokers {
			check(b.NodeID, b.Host, b.Port)
		}
		return h.AtLeast(len(fetched.Brokers), 1)
	})
}
