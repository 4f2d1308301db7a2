package integration

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	h "github.com/tarn/tarn/integration/internal/harness"
)

// relay copies the topic "in" to "out" in transactions, and counts what it
// commits. Like an application, it starts afresh after any error.
func relay(ctx context.Context, seeds []string, id string, copied *atomic.Int64) {
	for ctx.Err() == nil {
		session, err := kgo.NewGroupTransactSession(
			kgo.SeedBrokers(seeds...), kgo.WithContext(ctx), h.Eager(), kgo.TransactionalID(id), kgo.DefaultProduceTopic("out"),
			kgo.ConsumerGroup("relay"), kgo.InstanceID(id), kgo.ConsumeTopics("in"), kgo.HeartbeatInterval(200*time.Millisecond),
		)
		if err != nil {
			panic(err) // the options are constant
		}
		for err == nil && ctx.Err() == nil {
			records := session.PollRecords(ctx, 20).Records()
			if err = session.Begin(); err != nil {
				break
			}
			var copies []*kgo.Record
			for _, r := range records {
				copies = append(copies, kgo.SliceRecord(r.Value))
			}
			var done bool
			if done, err = session.End(ctx, session.ProduceSync(ctx, copies...).FirstErr() == nil); done {
				copied.Add(int64(len(copies)))
			}
		}
		session.Close()
	}
}

func TestExactlyOnceThroughBrokerDeaths(t *testing.T) {
	t.Parallel()
	cluster := h.StartCluster(t, h.ClusterConfig{Brokers: 3, WALNodes: 3})
	h.CreateTopic(t, cluster, "in", 6, nil)
	h.CreateTopic(t, cluster, "out", 6, nil)

	var (
		relays sync.WaitGroup
		copied atomic.Int64
		sent   []string
		seeds  = cluster.Seeds()
	)
	ctx, stop := context.WithCancel(t.Context())
	defer relays.Wait()
	defer stop()
	for _, id := range []string{"relay-1", "relay-2"} {
		relays.Go(func() { relay(ctx, seeds, id, &copied) })
	}

	// Each broker in turn dies with transactions in flight.
	for _, broker := range cluster.Brokers {
		before := copied.Load()
		records := make([]*kgo.Record, 600)
		for i := range records {
			sent = append(sent, strconv.Itoa(len(sent)))
			records[i] = &kgo.Record{Topic: "in", Partition: int32(i % 6), Value: []byte(sent[len(sent)-1])}
		}
		h.Produce(t, cluster, records)
		h.Eventually(t, "a commit", func() error { return h.AtLeast(copied.Load(), before+1) })
		broker.Kill()
		broker.Start()
	}

	admin := h.Admin(t, cluster)
	h.Eventually(t, "the relays to catch up", func() error {
		offsets, err := admin.FetchOffsets(h.Context(t), "relay")
		if err != nil {
			return err
		}
		total := 0
		for _, offset := range offsets["in"] {
			total += int(offset.At)
		}
		return h.AtLeast(total, len(sent))
	})
	require.Equal(t, slices.Sorted(slices.Values(sent)), slices.Sorted(slices.Values(committed(t, cluster, "out"))))
}
