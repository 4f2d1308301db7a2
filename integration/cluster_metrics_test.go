package integration

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarn/tarn/integration/internal/harness"
)

func TestMetricsAndLogsTellTheClustersState(t *testing.T) {
	t.Parallel()
	// The long lease keeps an overloaded machine from causing a failover, which is rightly logged.
	cluster := harness.StartCluster(t, harness.ClusterConfig{
		Brokers: 2, WALNodes: 3, Flags: []string{"--log-format=json", "--lease=30s"}, WALFlags: []string{"--log-format=json"},
	})
	harness.CreateTopic(t, cluster, "events", 4, harness.RawTable())
	load := harness.StartLoad(t, cluster, "events", harness.LoadConfig{Rate: 100, Options: []kgo.Opt{harness.Eager()}})
	load.Progress()
	broker := cluster.Brokers[0]

	// A rolling restart of brokers is no trouble.
	nodes := slices.Concat(cluster.Brokers, cluster.WAL)
	var started []int
	for _, n := range nodes {
		started = append(started, len(n.Log()))
	}
	for _, b := range cluster.Brokers {
		b.Stop()
		b.Start()
		load.Progress()
	}
	for i, n := range nodes {
		for line := range strings.Lines(n.Log()[started[i]:]) {
			var entry struct{ Level string }
			require.NoError(t, json.Unmarshal([]byte(line), &entry), line)
			require.Equal(t, "info", entry.Level, line)
		}
	}

	harness.Eventually(t, "partitions to be shared", func() error {
		return errors.Join(
			harness.AtLeast(cluster.Brokers[1].Metrics().Sum("tarn_partitions_owned"), 2),
			harness.AtLeast(broker.Metrics().Sum("tarn_cluster_partitions", "state=online"), 4),
			harness.AtLeast(broker.Metrics().Sum("tarn_etcd_up"), 1))
	})
	metrics := broker.Metrics()
	require.EqualValues(t, 2, metrics.Sum("tarn_cluster_brokers"))
	require.EqualValues(t, 3, metrics.Sum("tarn_cluster_wal_copies"))
	require.EqualValues(t, 2<<30, metrics.Sum("tarn_etcd_quota_bytes"))
	require.Positive(t, metrics.Sum("tarn_etcd_used_bytes"))

	cluster.Etcd.Pause()
	harness.Eventually(t, "records to wait for their flush", func() error {
		return harness.AtLeast(broker.Metrics().Sum("tarn_unflushed_age_seconds"), 1)
	})
	require.Zero(t, broker.Metrics().Sum("tarn_etcd_up"))
	cluster.Etcd.Resume()
	load.CheckTopic()

	// One WAL node is in the broker's zone, and two are not.
	harness.Eventually(t, "a last flush", func() error {
		m := broker.Metrics()
		written := m.Sum("tarn_wal_writer_bytes_total")
		same, other := m.Sum("tarn_wal_writer_sent_bytes_total", "zone=same"), m.Sum("tarn_wal_writer_sent_bytes_total", "zone=other")
		return errors.Join(
			harness.AtMost(m.Sum("tarn_unflushed_age_seconds"), 0), harness.AtLeast(written, 1),
			harness.AtLeast(same, written/2), harness.AtLeast(other, 1.5*same), harness.AtMost(other, 3*same))
	})
}
