package integration

import (
	"crypto/tls"
	"testing"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/tarn/tarn/integration/internal/harness"
	"github.com/tarn/tarn/internal/certs"
	"github.com/tarn/tarn/internal/certs/certstest"
)

func TestEtcdMemberOnAnEmptyDiskTakesItsPlaceAgain(t *testing.T) {
	t.Parallel()
	ca := certstest.NewAuthority(t)
	files := ca.Issue("etcd")
	members := harness.NewEtcdMembers(t, 3, "--etcd-ca="+ca.File, "--etcd-cert="+files.Cert, "--etcd-key="+files.Key)
	first, wiped, late := members[0], members[1], members[2]

	first.Launch()
	first.WaitFor("waits for the others")
	first.Stop()
	for _, m := range members {
		m.Launch()
	}
	for _, m := range members {
		m.WaitReady()
	}

	client, err := clientv3.New(clientv3.Config{Endpoints: []string{wiped.Addr}, TLS: ca.Client(files), Logger: zap.NewNop()})
	require.NoError(t, err)
	defer client.Close()
	_, err = client.Put(harness.Context(t), "key", "value")
	require.NoError(t, err)

	stranger, err := tls.Dial("tcp", wiped.Addr, ca.Client(certs.Files{}))
	if err == nil { // TLS 1.3 refuses a client after its handshake
		defer stranger.Close()
		_, err = stranger.Read(make([]byte, 1))
	}
	require.ErrorContains(t, err, "certificate required")

	// While the others are away, an empty member must not start under its old id.
	first.Stop()
	late.Stop()
	wiped.Wipe()
	wiped.Launch()
	wiped.WaitFor("may hold the cluster's data")
	first.Launch()
	late.Start()
	wiped.WaitReady()
	require.Contains(t, wiped.Log(), "joins as a new one")
	require.NotContains(t, late.Log(), "joins as a new one")

	// There is a quorum now only if the new member counts.
	late.Kill()
	harness.Eventually(t, "a quorum read", func() error {
		got, err := client.Get(harness.Context(t), "key")
		if err == nil {
			require.Equal(t, "value", string(got.Kvs[0].Value))
		}
		return err
	})
	list, err := client.MemberList(harness.Context(t))
	require.NoError(t, err)
	require.Len(t, list.Members, 3)
}

func TestTwoEmptyEtcdMembersFoundNoSecondCluster(t *testing.T) {
	t.Parallel()
	members := harness.NewEtcdMembers(t, 3)
	survivor, wiped := members[0], members[1:]
	for _, m := range members {
		m.Launch()
	}
	for _, m := range members {
		m.WaitReady()
	}

	survivor.Kill()
	for _, m := range wiped {
		m.Wipe()
	}
	for _, m := range wiped {
		m.Launch()
		m.WaitFor("may hold the cluster's data")
	}
	survivor.Launch()
	for _, m := range wiped {
		m.WaitFor("the cluster has run before")
		require.Error(t, m.Ready())
	}
	require.ErrorContains(t, survivor.Ready(), "waiting for a quorum")

	// This is how a restore gets its empty etcd.
	survivor.Wipe()
	survivor.Start()
}

func TestEtcdMemberRefusesBadFlagsByName(t *testing.T) {
	t.Parallel()
	for flag, cause := range map[string]string{
		"--data-dir= ":             "--data-dir is required",
		"--advertise=127.0.0.1:1":  "is not among --peers",
		"--peers=nowhere":          `--peers: "nowhere" is not HOST:PORT`,
		"--etcd=":                  "--etcd is required with --peers",
		"--etcd-cert=missing-file": "go together",
	} {
		member := harness.NewEtcdMembers(t, 3, flag)[0]
		member.Launch()
		require.Equal(t, 1, member.Wait(), flag)
		require.Contains(t, member.Log(), cause)
	}
}
