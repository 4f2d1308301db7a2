package integration

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	h "github.com/tarn/tarn/integration/internal/harness"
)

func TestObjectDurabilitySkipsTheWALAndCanChangeUnderLoad(t *testing.T) {
	t.Parallel()
	// No flush comes by age, so only the topic's own writes can bring one.
	dev := h.Dev(t, "--flush-interval=1h")
	h.CreateTopic(t, dev, "cheap", 3, h.Configs{"tarn.durability": "object"})
	admin, load := h.Admin(t, dev), h.StartLoad(t, dev, "cheap", h.LoadConfig{Options: []kgo.Opt{h.Eager()}})
	load.Progress()
	require.Zero(t, dev.Metrics().Sum("tarn_wal_writer_bytes_total"))
	require.Positive(t, dev.Bucket().Bytes("segments/"))

	for _, durability := range []string{"wal", "object", "wal", "object"} {
		results, err := admin.AlterTopicConfigs(h.Context(t), []kadm.AlterConfig{{Name: "tarn.durability", Value: &durability}}, "cheap")
		require.NoError(t, err)
		require.NoError(t, results[0].Err)
		load.Progress()
	}
	require.Positive(t, dev.Metrics().Sum("tarn_wal_writer_bytes_total"))
	dev.Kill()
	dev.Start()
	load.Progress()
	load.CheckTopic()
}

func TestClusterWithNoWALLosesNothingWithItsBroker(t *testing.T) {
	t.Parallel()
	cluster := h.StartCluster(t, h.ClusterConfig{Brokers: 2, Flags: []string{"--lease=2s"}})
	h.CreateTopic(t, cluster, "events", 4, h.RawTable())
	load := h.StartLoad(t, cluster, "events", h.LoadConfig{Options: []kgo.Opt{h.Eager()}})
	load.Progress()
	dead := cluster.Owner("events", 0)
	dead.Kill()
	load.Progress()
	load.CheckTopic()
	load.CheckTable(cluster, "tarn.events")

	dead.SetFlags("--wal=on")
	dead.Launch()
	require.NotZero(t, dead.Wait())
	require.Contains(t, dead.Log(), "cannot change")
}
