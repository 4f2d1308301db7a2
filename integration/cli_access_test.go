package integration

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/tarn/tarn/integration/internal/harness"
	"github.com/tarn/tarn/internal/api"
	"github.com/tarn/tarn/internal/certs"
	"github.com/tarn/tarn/internal/certs/certstest"
)

// Brokers may do everything to each other, so a request that lost its user on the way would show too much.
func TestAPIKeepsItsCallerFromBrokerToBroker(t *testing.T) {
	t.Parallel()
	authority := certstest.NewAuthority(t)
	trust := authority.Client(certs.Files{})
	cluster := h.NewCluster(t, h.ClusterConfig{Brokers: 2, Flags: h.LoginFlags(t)})
	for _, broker := range cluster.Brokers {
		broker.ServeTLS(authority.Issue("broker"), trust)
	}
	cluster.Start()
	kafka := h.With(cluster, kgo.DialTLSConfig(trust))
	anyone := h.NewCLI(t, cluster.URL()).Env("TARN_CA_FILE=" + authority.File)
	root := anyone.Env("TARN_USER="+h.SuperUser, "TARN_PASSWORD="+h.Password(h.SuperUser))

	schema := filepath.Join(t.TempDir(), "secret.avsc")
	require.NoError(t, os.WriteFile(schema, []byte(`{"type": "enum", "name": "E", "symbols": ["classified"]}`), 0o600))
	h.CreateTopic(t, h.As(kafka, h.SuperUser), "hers", 2, nil)
	h.CreateTopic(t, h.As(kafka, h.SuperUser), "secret", 1, nil)
	root.Run("topic", "produce", "secret", "--schema="+schema, `"classified"`)
	root.Run("topic", "consume", "secret", "--group=shared")
	h.AddUser(t, kafka, "ann")
	admin := h.Admin(t, h.As(kafka, h.SuperUser))
	// These ACLs hold for one host only, which must travel too.
	_, err := admin.CreateACLs(h.Context(t), kadm.NewACLs().Allow("User:ann").AllowHosts("127.0.0.1").Topics("hers").Groups("shared").
		ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpRead, kadm.OpWrite))
	require.NoError(t, err)

	password := filepath.Join(t.TempDir(), "password")
	require.NoError(t, os.WriteFile(password, []byte(h.Password("ann")+"\r\n"), 0o600))
	for _, broker := range cluster.Brokers {
		ann := anyone.Env("TARN_SERVER="+broker.HTTP, "TARN_USER=ann", "TARN_PASSWORD_FILE="+password)
		require.NotContains(t, ann.Await(0, []string{"topic", "list"}, "hers"), "secret")
		for _, partition := range []string{"--partition=0", "--partition=1"} {
			ann.Stdin("\x00\x00\x00\x00\x01\x00").Run("topic", "produce", "hers", partition)
		}
		read := ann.Try("topic", "consume", "hers", "--group=shared")
		require.Equal(t, "\x00\x00\x00\x00\x01\x00\n\x00\x00\x00\x00\x01\x00\n", read.Out)
		require.Contains(t, read.Err, "any subject that has schema 1", "a record does not open another topic's schema")

		client, err := api.NewClient(api.ClientConfig{Server: broker.URL(), User: "ann", Password: h.Password("ann"), TLS: trust})
		require.NoError(t, err)
		var group api.GroupDetail
		require.NoError(t, client.Get(h.Context(t), api.Path("groups", "shared"), &group))
		require.Equal(t, []api.TopicLag{{Topic: "hers", Lag: new(int64)}}, group.Topics)

		var token struct {
			Token string `json:"access_token"`
		}
		resp, err := h.HTTPS(trust).PostForm(broker.URL()+"/iceberg/v1/oauth/tokens",
			url.Values{"grant_type": {"client_credentials"}, "client_id": {"ann"}, "client_secret": {h.Password("ann")}})
		require.NoError(t, err)
		require.NoError(t, errors.Join(json.NewDecoder(resp.Body).Decode(&token), resp.Body.Close()))
		anyone.Env("TARN_TOKEN="+token.Token+"\n").Refuses(1, "User:ann is not allowed Read on Topic:secret", "topic", "consume", "secret")
	}
	require.Contains(t, root.Run("topic", "consume", "hers", "-n1"), "classified")
	h.Eventually(t, "the lag on both topics", func() error {
		series := 0
		for _, broker := range cluster.Brokers {
			resp, err := h.HTTPS(trust).Get(broker.URL() + "/metrics")
			require.NoError(t, err)
			text, err := io.ReadAll(resp.Body)
			require.NoError(t, errors.Join(err, resp.Body.Close()))
			series += bytes.Count(text, []byte(`tarn_group_lag_records{group="shared"`))
		}
		return h.AtLeast(series, 2)
	})

	anyone.Refuses(1, "asks who you are", "status")
	root.Env("TARN_PASSWORD=wrong").Refuses(1, "refused the login", "status")
	root.Env("TARN_CA_FILE=").Refuses(1, "--ca-file", "status")
	root.Refuses(1, "use https://", "status", "--server=http://"+cluster.Broker(1).HTTP)
	reply, err := h.Client(t, h.As(kafka, h.SuperUser)).Broker(1).Request(h.Context(t), new(kmsg.EnvelopeRequest))
	require.NoError(t, err)
	require.Equal(t, kerr.ClusterAuthorizationFailed.Code, reply.(*kmsg.EnvelopeResponse).ErrorCode, "no user may speak for another")
}
