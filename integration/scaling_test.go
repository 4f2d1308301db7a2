package integration

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	h "github.com/tarn/tarn/integration/internal/harness"
)

// waitForShare waits until a broker owns n partitions.
func waitForShare(broker *h.Node, n int) {
	broker.Eventually(fmt.Sprint("a share of ", n), func() error {
		if owned := int(broker.Metrics().Sum("tarn_partitions_owned")); owned != n {
			return fmt.Errorf("broker %d owns %d", broker.ID, owned)
		}
		return nil
	})
}

func TestRollingRestartHandsEverythingOver(t *testing.T) {
	t.Parallel()
	// With this lease, nothing that is left behind would be taken over in time.
	c := h.StartCluster(t, h.ClusterConfig{Brokers: 3, WALNodes: 3, Flags: []string{patientLease}})
	h.CreateTopic(t, c, "orders", 6, h.RawTable())
	load := h.StartLoad(t, c, "orders", h.LoadConfig{Rate: 300})
	for i, broker := range c.Brokers {
		load.Progress()
		broker.Stop()
		require.NotContains(t, broker.Log(), "before the handover is complete")
		load.Progress()
		broker.Start()
		waitForShare(broker, 2)
		c.WAL[i].Restart()
	}
	load.Progress()
	load.CheckTopic()
	load.CheckTable(c, "tarn.orders")
	for _, broker := range c.Brokers {
		require.NotContains(t, broker.Log(), "recovered a broker")
	}
}

func TestNewBrokerTakesItsShareWithoutReadingRetainedData(t *testing.T) {
	t.Parallel()
	const partitions, records, size = 12, 240, 32 << 10
	c := h.StartCluster(t, h.ClusterConfig{Brokers: 2, WALNodes: 3, Flags: []string{patientLease, "--upkeep-interval=1h"}})
	h.CreateTopic(t, c, "orders", partitions, nil)
	random := rand.NewChaCha8([32]byte{})
	var all []*kgo.Record
	for i := range int32(records) {
		all = append(all, &kgo.Record{Topic: "orders", Partition: i % partitions, Value: make([]byte, size)})
		_, _ = random.Read(all[i].Value) // it never fails
	}
	h.Produce(t, c, all)
	h.Eventually(t, "a flush", func() error {
		if unflushed := c.Metrics().Sum("tarn_unflushed_bytes"); unflushed > 0 {
			return fmt.Errorf("%v bytes wait", unflushed)
		}
		return nil
	})
	traffic := func() float64 { return c.Metrics().Sum("tarn_bucket_bytes_total") }
	before := traffic()
	require.Greater(t, before, float64(records*size))
	owners, err := h.Leaders(t, c, "orders")
	require.NoError(t, err)

	added := c.NewBroker()
	added.Start()
	for _, broker := range c.Brokers {
		waitForShare(broker, partitions/3)
	}
	require.Less(t, traffic()-before, float64(size), "less than one record was read or written")
	after, err := h.Leaders(t, added, "orders")
	require.NoError(t, err)
	for partition, owner := range after {
		require.Contains(t, []int32{owners[partition], added.ID}, owner, "nothing else moves")
	}
	for _, read := range h.ReadTopic(t, c, "orders") {
		require.Len(t, read, records/partitions)
	}
}
