package integration

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	h "github.com/tarn/tarn/integration/internal/harness"
)

func walCommand(t *testing.T, c *h.Cluster, args ...string) string {
	t.Helper()
	return h.Run(t, h.Command{Path: h.Binary(t), Args: append([]string{"wal", "--etcd=" + c.Etcd.Addr}, args...)})
}

func TestWALNodeIsAddedAndAnotherRetiredUnderLoad(t *testing.T) {
	t.Parallel()
	c := h.StartCluster(t, h.ClusterConfig{Brokers: 1, WALNodes: 3})
	h.CreateTopic(t, c, "orders", 2, nil)
	load := h.StartLoad(t, c, "orders", h.LoadConfig{Rate: 300})
	load.Progress()

	old := c.WAL[0]
	c.NewWALNode().Start()
	require.Contains(t, walCommand(t, c, "retire", old.Addr), "is retired")
	old.Wipe()
	require.NotContains(t, walCommand(t, c, "status"), old.Addr)
	var status struct{ Nodes []struct{ State string } }
	require.NoError(t, json.Unmarshal([]byte(walCommand(t, c, "status", "--json")), &status))
	require.Equal(t, []struct{ State string }{{"up"}, {"up"}, {"up"}}, status.Nodes)

	// The retired node is not missed, even with one more away.
	c.WAL[1].Kill()
	load.Progress()
	load.CheckTopic()
}

func TestWALNodesRestartWhileEtcdIsDown(t *testing.T) {
	t.Parallel()
	c := h.StartCluster(t, h.ClusterConfig{Brokers: 1, WALNodes: 3})
	h.CreateTopic(t, c, "orders", 2, nil)
	load := h.StartLoad(t, c, "orders", h.LoadConfig{Rate: 300})
	load.Progress()
	waitForCopies(t, c, 3)

	c.Etcd.Kill()
	for _, node := range c.WAL {
		node.Kill()
		load.Progress()
		node.Launch()
	}
	c.Brokers[0].Kill()
	c.Start()
	load.Progress()
	load.CheckTopic()
}

func TestTwoLostWALDisksWaitForTheOperator(t *testing.T) {
	t.Parallel()
	c := h.StartCluster(t, h.ClusterConfig{Brokers: 1, WALNodes: 3})
	broker := c.Brokers[0]
	h.CreateTopic(t, c, "orders", 1, nil)
	waitForCopies(t, c, 3)
	h.Produce(t, c, []*kgo.Record{{Topic: "orders", Value: []byte("before")}})

	broker.Kill()
	for _, node := range c.WAL[:2] {
		node.Wipe()
		node.Launch()
	}
	broker.Launch()
	walCommand(t, c, "accept-loss", lostWriter(broker))

	c.Start()
	h.Produce(t, c, []*kgo.Record{{Topic: "orders", Value: []byte("after")}})
	records := h.ReadTopic(t, c, "orders")[0]
	require.Equal(t, "after", string(records[len(records)-1].Value))
}

func TestDevThatLostItsWALWaitsForTheOperator(t *testing.T) {
	t.Parallel()
	dev := h.Dev(t, "--flush-interval=1h")
	h.CreateTopic(t, dev, "orders", 1, nil)
	produceValue(t, dev, "orders", "flushed")
	dev.Restart()
	produceValue(t, dev, "orders", "lost")
	dev.Kill()
	require.NoError(t, os.RemoveAll(filepath.Join(dev.DataDir, "wal")))

	dev.Launch()
	writer := lostWriter(dev)
	dev.Kill()
	h.Run(t, h.Command{Path: h.Binary(t), Args: []string{"wal", "accept-loss", writer, "--dev-dir", dev.DataDir}})
	dev.Start()
	produceValue(t, dev, "orders", "after")
	require.Equal(t, []string{"flushed", "after"}, valuesOf(t, dev, "orders"))
}

// lostWriter waits for a broker's log to name the operator's command, and returns its argument.
func lostWriter(broker *h.Node) string {
	broker.WaitFor("tarn wal accept-loss")
	return regexp.MustCompile(`accept-loss (\d+)`).FindStringSubmatch(broker.Log())[1]
}
