package integration

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/tarn/tarn/integration/internal/harness"
)

// survive runs a fault on three brokers and three WAL nodes, under idempotent
// load from a client with default settings. No record may fail, and the topic
// and its table must each hold every record once, in order, at the offset that
// was acknowledged.
func survive(t *testing.T, fault func(c *h.Cluster, load *h.Load)) {
	t.Parallel()
	c := h.StartCluster(t, h.ClusterConfig{Brokers: 3, WALNodes: 3})
	h.CreateTopic(t, c, "orders", 6, h.RawTable())
	load := h.StartLoad(t, c, "orders", h.LoadConfig{Rate: 300})
	load.Progress()
	fault(c, load)
	load.Progress()
	load.CheckTopic()
	load.CheckTable(c, "tarn.orders")
}

// waitForCopies waits until every running broker has n WAL nodes keeping up.
func waitForCopies(t *testing.T, c *h.Cluster, n int) {
	t.Helper()
	for _, broker := range c.Running() {
		broker.Eventually(fmt.Sprint(n, " copies"), func() error {
			if got := broker.Metrics().Sum("tarn_wal_writer_copies"); int(got) != n {
				return fmt.Errorf("there are %v", got)
			}
			return nil
		})
	}
}

func TestKilledBrokerLosesNothing(t *testing.T) {
	survive(t, func(c *h.Cluster, load *h.Load) {
		owner := c.Owner("orders", 0)
		owner.Kill()
		load.Progress()
		owner.Start()
	})
}

func TestKillingEachWALNodeInTurnLosesNothing(t *testing.T) {
	survive(t, func(c *h.Cluster, load *h.Load) {
		for _, node := range c.WAL {
			node.Kill()
			load.Progress()
			node.Start()
		}
		waitForCopies(t, c, 3)
	})
}

func TestKilledBrokerAndWALNodeLoseNothing(t *testing.T) {
	survive(t, func(c *h.Cluster, _ *h.Load) {
		owner := c.Owner("orders", 0)
		c.WAL[0].Kill()
		owner.Kill()
	})
}

func TestKillingEveryProcessLosesNothing(t *testing.T) {
	survive(t, func(c *h.Cluster, _ *h.Load) {
		c.Kill()
		c.Start()
	})
}

func TestBrokerPausedPastItsLeaseLosesNothingAndRejoins(t *testing.T) {
	survive(t, func(c *h.Cluster, load *h.Load) {
		paused := c.Owner("orders", 0)
		other := c.Broker(paused.ID%3 + 1)
		owns := func(want bool) func() error {
			return func() error {
				leaders, err := h.Leaders(t, other, "orders")
				if err != nil {
					return err
				}
				owner := false
				for _, id := range leaders {
					owner = owner || id == paused.ID
				}
				if len(leaders) < 6 || owner != want {
					return fmt.Errorf("the owners are %v", leaders)
				}
				return nil
			}
		}
		paused.Pause()
		h.Eventually(t, "the others take over", owns(false))
		// It wakes with produce requests in its sockets, for partitions that it has lost.
		paused.Resume()
		load.Progress()
		h.Eventually(t, "it gets a share again", owns(true))
	})
}

func TestPausedBrokerWhoseChosenIDWasTakenRejoinsWithAnother(t *testing.T) {
	t.Parallel()
	c := h.NewCluster(t, h.ClusterConfig{Brokers: 1, Flags: []string{"--node-id=-1"}})
	c.Start()
	paused := c.Brokers[0]
	witness := c.NewBroker()
	witness.Start()
	paused.Pause()
	witness.WaitFor("recovered a broker")
	c.NewBroker("--node-id=1").Start()
	paused.Resume()
	d := converse(t, witness)
	paused.Eventually("join again", func() error {
		return h.AtLeast(len(d.ask(&kmsg.MetadataRequest{Version: 1}).(*kmsg.MetadataResponse).Brokers), 3)
	})
}

func TestWipedWALDiskLosesNothing(t *testing.T) {
	survive(t, func(c *h.Cluster, load *h.Load) {
		// With the third node away, the newest records are on the disk that is
		// wiped and on one other. Their broker dies before it can flush them.
		owner := c.Owner("orders", 0)
		c.WAL[2].Stop()
		load.Progress()
		owner.Kill()
		c.WAL[0].Wipe()
		c.Start()
	})
}

func TestReplacingEveryBrokerLosesNothing(t *testing.T) {
	survive(t, func(c *h.Cluster, _ *h.Load) {
		old := c.Running()
		for _, broker := range old {
			broker.Kill()
		}
		for _, broker := range old {
			// A new id and nothing of the old but its address, the client's only seed.
			c.NewBroker("--kafka-addr=" + broker.Addr).Addr = broker.Addr
		}
		for _, broker := range c.Brokers[len(old):] {
			broker.Launch()
		}
		for _, broker := range c.Brokers[len(old):] {
			broker.WaitReady()
		}
	})
}
