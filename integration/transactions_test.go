package integration

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	h "github.com/tarn/tarn/integration/internal/harness"
)

func TestTransactions(t *testing.T) {
	t.Parallel()
	dev := h.Dev(t)

	inBothFlows(t, dev, "open-at-offset-0", func(t *testing.T, x *transactor) {
		x.write(0, "inside")
		h.Produce(t, dev, []*kgo.Record{{Topic: x.name, Value: []byte("after")}, {Topic: x.name, Partition: 1, Value: []byte("beside")}})
		stable, err := h.Admin(t, dev).ListCommittedOffsets(h.Context(t), x.name)
		require.NoError(t, err)
		require.Zero(t, stable[x.name][0].Offset)

		// Both partitions come in one fetch, so the second shows what the first withheld.
		reader := h.Client(t, dev, kgo.ConsumeTopics(x.name), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
		seen := h.Poll(t, reader, 1)
		require.Len(t, seen, 1)
		require.Equal(t, "beside", string(seen[0].Value))

		require.NoError(t, x.end(true))
		require.Equal(t, "inside", string(h.Poll(t, reader, 2)[0].Value))
	})

	inBothFlows(t, dev, "end-sent-twice", func(t *testing.T, x *transactor) {
		x.write(0, "aborted")
		require.NoError(t, x.end(false))
		x.write(0, "a")
		x.write(1, "b")
		repeated, reversed := *x, *x
		require.NoError(t, x.end(true))
		require.NoError(t, repeated.end(true))
		require.Equal(t, x.epoch, repeated.epoch)
		require.ErrorIs(t, reversed.end(false), kerr.InvalidTxnState)
		x.requireCommitted("a", "b")
	})

	inBothFlows(t, dev, "late-writes", func(t *testing.T, x *transactor) {
		x.write(0, "aborted")
		x.stage(1)
		late := *x
		require.NoError(t, x.end(false))
		x.awaitState("CompleteAbort")

		// Accepted, any of these would open a transaction that nothing ends.
		want := kerr.InvalidProducerEpoch
		if x.old {
			want = kerr.InvalidTxnState
		}
		require.ErrorIs(t, late.produce(0, "late"), want)
		require.ErrorIs(t, late.produce(1, "late"), want)
		require.ErrorIs(t, late.commitOffset(2), want)
		x.requireCommitted()
		x.awaitOffset(-1, nil)
	})

	inBothFlows(t, dev, "new-instance", func(t *testing.T, x *transactor) {
		x.write(0, "zombie")
		zombie := *x
		x.init(time.Minute)
		require.ErrorIs(t, zombie.produce(0, "zombie"), kerr.InvalidProducerEpoch)
		require.ErrorIs(t, zombie.end(true), kerr.ProducerFenced)
		x.write(0, "heir")
		require.NoError(t, x.end(true))
		x.requireCommitted("heir")
	})

	inBothFlows(t, dev, "timeout", func(t *testing.T, x *transactor) {
		x.init(200 * time.Millisecond)
		// Whether the write beats the timeout or not, it must never be seen.
		x.add(0)
		_ = x.produce(0, "abandoned")
		x.awaitState("CompleteAbort")
		require.Error(t, x.end(true))
		x.requireCommitted()
	})

	inBothFlows(t, dev, "offsets", func(t *testing.T, x *transactor) {
		x.stage(5)
		x.awaitOffset(-1, kerr.UnstableOffsetCommit)
		require.NoError(t, x.end(true))
		x.awaitOffset(5, nil)
		x.stage(6)
		require.NoError(t, x.end(false))
		x.awaitOffset(5, nil)
	})

	t.Run("a delayed EndTxn cannot end the next transaction", func(t *testing.T) {
		x := newTransactor(t, dev, "delayed", false)
		x.write(0, "first")
		delayed := *x
		require.NoError(t, x.end(true))
		x.write(0, "second")
		require.ErrorIs(t, delayed.end(true), kerr.ProducerFenced)
		require.NoError(t, x.end(false))
		x.requireCommitted("first")
	})

	t.Run("no writes", func(t *testing.T) {
		x := newTransactor(t, dev, "unwritten", false)
		require.NoError(t, x.end(false))

		x = newTransactor(t, dev, "added", true)
		x.add(0)
		require.NoError(t, x.end(true))
		x.awaitState("CompleteCommit")
		x.requireCommitted()
	})

	t.Run("an administrator aborts", func(t *testing.T) {
		x, admin := newTransactor(t, dev, "hung", true), h.Admin(t, dev)
		x.write(2, "stuck")
		listed, err := admin.ListTransactions(h.Context(t), []int64{x.id}, []string{"Ongoing"})
		require.NoError(t, err)
		require.Equal(t, []string{x.name}, listed.TransactionalIDs())

		partition := kadm.TopicsSet{x.name: {2: {}}}
		described, err := admin.DescribeProducers(h.Context(t), partition)
		require.NoError(t, err)
		producer := described[x.name].Partitions[2].ActiveProducers[x.id]
		require.Equal(t, x.id, producer.ProducerID)
		require.Zero(t, producer.CurrentTxnStartOffset)

		written, err := admin.WriteTxnMarkers(h.Context(t), kadm.TxnMarkers{
			ProducerID: x.id, ProducerEpoch: producer.ProducerEpoch, CoordinatorEpoch: producer.CoordinatorEpoch, Topics: partition,
		})
		require.NoError(t, err)
		require.NoError(t, written[x.id].Topics[x.name].Partitions[2].Err)
		x.requireCommitted()
	})

	t.Run("kill -9 inside a transaction", func(t *testing.T) {
		x := newTransactor(t, dev, "killed", false)
		x.write(0, "before")
		x.stage(7)
		dev.Kill()
		dev.Start()
		x.awaitOffset(-1, kerr.UnstableOffsetCommit)
		x.write(0, "after")
		require.NoError(t, x.end(true))
		x.requireCommitted("before", "after")
		x.awaitOffset(7, nil)
	})
}

func TestTransactionsOutliveTheirCoordinator(t *testing.T) {
	t.Parallel()
	cluster := h.StartCluster(t, h.ClusterConfig{Brokers: 3, WALNodes: 3})
	old, current := newTransactor(t, cluster, "old", true), newTransactor(t, cluster, "kip890", false)
	killCoordinator := func(x *transactor) *h.Node {
		var id int32
		h.Eventually(t, "a coordinator", func() error {
			found := h.Admin(t, cluster).FindTxnCoordinators(h.Context(t), x.name)[x.name]
			id = found.NodeID
			return found.Err
		})
		cluster.Broker(id).Kill()
		return cluster.Broker(id)
	}
	fill := func(x *transactor, offset int64) {
		for partition := range int32(4) {
			x.write(partition, fmt.Sprint(offset))
		}
		x.stage(offset)
	}

	// One coordinator dies before it hears EndTxn.
	fill(old, 1)
	fill(current, 1)
	dead := killCoordinator(old)
	require.NoError(t, old.end(true))
	dead.Start()

	// The other dies after its answer, which the producer may not have got.
	unanswered := *current
	require.NoError(t, current.end(true))
	killCoordinator(current)
	require.NoError(t, unanswered.end(true))

	for _, x := range []*transactor{old, current} {
		fill(x, 2)
		require.NoError(t, x.end(false))
		x.requireCommitted("1", "1", "1", "1")
		x.awaitOffset(1, nil)
	}
}

func TestOwnershipReturnsInsideATransaction(t *testing.T) {
	t.Parallel()
	cluster := h.StartCluster(t, h.ClusterConfig{Brokers: 2, WALNodes: 3})
	a, b := cluster.Brokers[0], cluster.Brokers[1]
	commits := map[*transactor]bool{}
	for i := range 4 {
		commits[newTransactor(t, cluster, fmt.Sprint("returning-", i), i < 2)] = i%2 == 0
	}
	writeAll := func(value string, offset int64) {
		for x := range commits {
			x.write(0, value)
			x.stage(offset)
		}
	}

	// With one broker up at a time, it owns every partition and coordinator.
	b.Stop()
	writeAll("a", 1)
	b.Start()
	a.Stop()
	writeAll("b", 2)
	a.Start()
	b.Stop()
	writeAll("a again", 3)

	for x, commit := range commits {
		require.NoError(t, x.end(commit))
		if commit {
			x.requireCommitted("a", "b", "a again")
			x.awaitOffset(3, nil)
		} else {
			x.requireCommitted()
			x.awaitOffset(-1, nil)
		}
	}
}

func TestOnlyCommittedRecordsReachATable(t *testing.T) {
	t.Parallel()
	dev := h.Dev(t)
	h.CreateTopic(t, dev, "ledger", 1, h.RawTable())
	producer := h.Client(t, dev, kgo.TransactionalID("ledger"), kgo.DefaultProduceTopic("ledger"))
	for i := range 5 {
		require.NoError(t, producer.BeginTransaction())
		require.NoError(t, producer.ProduceSync(h.Context(t), kgo.StringRecord(fmt.Sprint(i))).FirstErr())
		require.NoError(t, producer.EndTransaction(h.Context(t), i%2 == 0))
	}
	var values []string
	for _, row := range h.WaitRows(t, dev, "tarn.ledger", 3) {
		values = append(values, string(row.Value))
	}
	require.Equal(t, []string{"0", "2", "4"}, values)
	require.Equal(t, values, committed(t, dev, "ledger"))
}
