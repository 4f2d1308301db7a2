package integration

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	h "github.com/tarn/tarn/integration/internal/harness"
	"github.com/tarn/tarn/internal/batch"
)

// These tests are about partition 0 of a topic, and speak to one broker at a
// time, with none of a client's retries and redirections.

// patientLease keeps a busy machine from causing a failover that a test does not expect.
const patientLease = "--lease=10m"

// sendTo sends a request on a connection of its own, even to a paused broker,
// and returns what waits for the answer.
func sendTo[R kmsg.Response](broker *h.Node, req kmsg.Request) func() (R, error) {
	resp := req.ResponseKind().(R)
	conn, err := net.Dial("tcp", broker.Addr)
	if err != nil {
		return func() (R, error) { return resp, err }
	}
	_, _ = conn.Write(kmsg.NewRequestFormatter().AppendRequest(nil, req, 1)) // a failure shows in the read
	return func() (R, error) {
		defer conn.Close()
		_ = conn.SetReadDeadline(time.Now().Add(h.Patience))
		var header struct{ Size, Correlation int32 }
		if err := binary.Read(conn, binary.BigEndian, &header); err != nil {
			return resp, err
		}
		body := make([]byte, header.Size-4)
		if _, err := io.ReadFull(conn, body); err != nil {
			return resp, err
		}
		return resp, resp.ReadFrom(body)
	}
}

func appendTo(broker *h.Node, topic, value string, opts batch.Options) func() (offset int64, err error) {
	builder := batch.NewBuilder(opts)
	builder.Add(&batch.Record{Timestamp: time.Now().UnixMilli(), Value: []byte(value)})
	wait := sendTo[*kmsg.ProduceResponse](broker, &kmsg.ProduceRequest{
		Version: 8, Acks: -1, TimeoutMillis: int32(h.Patience.Milliseconds()),
		Topics: []kmsg.ProduceRequestTopic{{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: builder.Finish()}}}},
	})
	return func() (int64, error) {
		resp, err := wait()
		if err != nil {
			return 0, err
		}
		p := resp.Topics[0].Partitions[0]
		return p.BaseOffset, kerr.ErrorForCode(p.ErrorCode)
	}
}

func latestOn(broker *h.Node, topic string) func() (int64, error) {
	wait := sendTo[*kmsg.ListOffsetsResponse](broker, &kmsg.ListOffsetsRequest{
		Version: 1, ReplicaID: -1,
		Topics: []kmsg.ListOffsetsRequestTopic{{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Timestamp: -1}}}},
	})
	return func() (int64, error) {
		resp, err := wait()
		if err != nil {
			return 0, err
		}
		p := resp.Topics[0].Partitions[0]
		return p.Offset, kerr.ErrorForCode(p.ErrorCode)
	}
}

// moveTo reassigns the partition, and waits until the broker serves it.
func moveTo(t *testing.T, broker *h.Node, topic string) {
	t.Helper()
	admin := h.Admin(t, broker)
	defer admin.Close()
	h.Eventually(t, fmt.Sprintf("%s on broker %d", topic, broker.ID), func() error {
		results, err := admin.AlterPartitionAssignments(h.Context(t), kadm.AlterPartitionAssignmentsReq{topic: {0: {broker.ID}}})
		if err == nil {
			err = results.Error()
		}
		if err == nil {
			_, err = latestOn(broker, topic)()
		}
		return err
	})
}

func valuesOf(t *testing.T, target h.Target, topic string) (values []string) {
	t.Helper()
	for i, r := range h.ReadTopic(t, target, topic)[0] {
		require.EqualValues(t, i, r.Offset)
		values = append(values, string(r.Value))
	}
	return values
}

func produceValue(t *testing.T, target h.Target, topic, value string) {
	t.Helper()
	h.Produce(t, target, []*kgo.Record{{Topic: topic, Value: []byte(value)}})
}

func etcdClient(t *testing.T, c *h.Cluster) *clientv3.Client {
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{c.Etcd.Addr}, Logger: zap.NewNop()})
	require.NoError(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// compactEtcd drops all of etcd's history, so that no broken watch can resume.
func compactEtcd(t *testing.T, c *h.Cluster) {
	client := etcdClient(t, c)
	resp, err := client.Put(h.Context(t), "/another-user", "")
	require.NoError(t, err)
	_, err = client.Compact(h.Context(t), resp.Header.Revision, clientv3.WithCompactPhysical())
	require.NoError(t, err)
}

// inBackground repeats step until the returned function is called, which
// reports the error that ended it sooner, if any.
func inBackground(t *testing.T, step func() error) (stop func() error) {
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error, 1)
	go func() {
		var err error
		for ; err == nil && ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
			err = step()
		}
		result <- err
	}()
	return func() error {
		cancel()
		return <-result
	}
}

func TestProducingToEveryBrokerDuringMovesGivesOneValueAnOffset(t *testing.T) {
	t.Parallel()
	c := h.StartCluster(t, h.ClusterConfig{Brokers: 3, WALNodes: 3})
	h.CreateTopic(t, c, "t", 1, nil)

	acked := make([]map[int64]string, len(c.Brokers))
	var stops []func() error
	for i, broker := range c.Brokers {
		acked[i] = map[int64]string{}
		sent := 0
		stops = append(stops, inBackground(t, func() error {
			sent++
			value := fmt.Sprint(broker.ID, "/", sent)
			if offset, err := appendTo(broker, "t", value, batch.Options{})(); err == nil {
				if other, taken := acked[i][offset]; taken {
					return fmt.Errorf("offset %d was given to %s and to %s", offset, other, value)
				}
				acked[i][offset] = value
			}
			return nil
		}))
	}
	for round := range 6 {
		moveTo(t, c.Brokers[round%3], "t")
		end := h.EndOffsets(t, c, "t")[0]
		h.Eventually(t, "writes to the new owner", func() error {
			if now := h.EndOffsets(t, c, "t")[0]; now < end+3 {
				return fmt.Errorf("the end is %d", now)
			}
			return nil
		})
	}
	for _, stop := range stops {
		require.NoError(t, stop())
	}

	values := valuesOf(t, c, "t")
	for _, byOffset := range acked {
		require.NotEmpty(t, byOffset)
		for offset, value := range byOffset {
			require.Less(t, offset, int64(len(values)))
			require.Equal(t, value, values[offset], "offset %d", offset)
		}
	}
}

func TestLastFiveBatchesSentAgainGetTheirFirstOffsets(t *testing.T) {
	t.Parallel()
	c := h.StartCluster(t, h.ClusterConfig{Brokers: 2, WALNodes: 3, Flags: []string{patientLease}})
	h.CreateTopic(t, c, "t", 1, nil)
	producer, epoch, err := h.Client(t, c).ProducerID(h.Context(t))
	require.NoError(t, err)
	require.GreaterOrEqual(t, producer, int64(0))
	send := func(broker *h.Node, sequence int32) func() (int64, error) {
		return appendTo(broker, "t", fmt.Sprint(sequence), batch.Options{Idempotent: true, ProducerID: producer, ProducerEpoch: epoch, BaseSequence: sequence})
	}
	sendFive := func(first int32) {
		t.Helper()
		for sequence := first; sequence < first+5; sequence++ {
			var offset int64
			h.Eventually(t, "an owner", func() (err error) {
				if offset, err = send(c.Owner("t", 0), sequence)(); errors.As(err, new(*kerr.Error)) && !kerr.IsRetriable(err) {
					require.NoError(t, err)
				}
				return err
			})
			require.EqualValues(t, sequence, offset)
		}
	}

	// With no quorum, the first copy is still in flight when the second comes.
	first := c.Brokers[0]
	moveTo(t, first, "t")
	c.WAL[0].Pause()
	c.WAL[1].Pause()
	copies := []func() (int64, error){send(first, 0), send(first, 0)}
	h.Eventually(t, "the first copy", func() error {
		if first.Metrics().Sum("tarn_wal_writer_bytes_total") == 0 {
			return io.ErrNoProgress
		}
		return nil
	})
	copies = append(copies, send(first, 0))
	c.WAL[0].Resume()
	c.WAL[1].Resume()
	for _, wait := range copies {
		offset, err := wait()
		require.NoError(t, err)
		require.Zero(t, offset)
	}

	sendFive(0)
	moveTo(t, c.Brokers[1], "t")
	sendFive(0)

	sendFive(5)
	c.Brokers[1].Kill()
	c.Brokers[1].Start()
	sendFive(5)
	require.Equal(t, []string{"0", "1", "2", "3", "4", "5", "6", "7", "8", "9"}, valuesOf(t, c, "t"))
}

func TestLatestOffsetNeverFallsThroughFlushesMovesAndFailover(t *testing.T) {
	t.Parallel()
	c := h.StartCluster(t, h.ClusterConfig{Brokers: 2, WALNodes: 3, Flags: []string{"--flush-interval=100ms"}})
	h.CreateTopic(t, c, "t", 1, nil)
	load := h.StartLoad(t, c, "t", h.LoadConfig{Rate: 300, Options: []kgo.Opt{h.Eager()}})

	var highest int64
	stop := inBackground(t, func() error {
		for _, broker := range c.Brokers {
			if acks := load.Acks(); len(acks) > 0 {
				highest = max(highest, acks[len(acks)-1].Offset+1)
			}
			latest, err := latestOn(broker, "t")()
			if refusal, ok := errors.AsType[*kerr.Error](err); ok && !refusal.Retriable {
				return refusal
			}
			if err == nil && latest < highest {
				return fmt.Errorf("broker %d says %d, after %d was seen", broker.ID, latest, highest)
			}
			highest = max(highest, latest)
		}
		return nil
	})
	for round := range 4 {
		moveTo(t, c.Brokers[round%2], "t")
		load.Progress()
	}
	c.Brokers[1].Kill()
	c.Brokers[1].Start()
	load.Progress()
	require.NoError(t, stop())
	load.CheckTopic()
}

func TestLeaderEpochsShowNoTruncationAfterMoves(t *testing.T) {
	t.Parallel()
	c := h.StartCluster(t, h.ClusterConfig{Brokers: 2, WALNodes: 3, Flags: []string{patientLease}})
	h.CreateTopic(t, c, "t", 1, nil)
	consumer := h.Client(t, c, h.Eager(), kgo.ConsumeTopics("t"), kgo.FetchMaxWait(200*time.Millisecond))

	// The consumer checks its position after each move, and reports any truncation.
	for spell, writes := range []int{2, 0, 3, 1, 0} {
		moveTo(t, c.Brokers[spell%2], "t")
		for range writes {
			produceValue(t, c, "t", "v")
		}
		require.Len(t, h.Poll(t, consumer, writes), writes)
	}

	records := h.ReadTopic(t, c, "t")[0]
	require.Less(t, records[1].LeaderEpoch+1, records[2].LeaderEpoch, "a spell with no writes has an epoch too")
	admin := h.Admin(t, c)
	for epoch := records[0].LeaderEpoch; epoch <= records[5].LeaderEpoch+1; epoch++ {
		var want int64
		for _, r := range records {
			if r.LeaderEpoch <= epoch {
				want = r.Offset + 1
			}
		}
		ends, err := admin.OffsetForLeaderEpoch(h.Context(t), kadm.OffsetForLeaderEpochRequest{"t": {0: epoch}})
		require.NoError(t, err)
		require.NoError(t, ends["t"][0].Err)
		require.Equal(t, want, ends["t"][0].EndOffset, "epoch %d", epoch)
		require.LessOrEqual(t, ends["t"][0].LeaderEpoch, epoch)
	}
}

func TestBrokerThatNeverHeardOfItsFenceChangesNothingAndRejoins(t *testing.T) {
	t.Parallel()
	c := h.NewCluster(t, h.ClusterConfig{Brokers: 1, WALNodes: 3})
	network := h.NewProxy(t, c.Etcd.Addr)
	survivor, zombie := c.Brokers[0], c.NewBroker("--etcd="+network.Addr)
	c.Start()
	topics := []string{"wal", "object"}
	for _, topic := range topics {
		h.CreateTopic(t, c, topic, 1, h.Configs{"tarn.durability": topic})
		moveTo(t, zombie, topic)
		produceValue(t, c, topic, "before")
	}

	zombie.Pause()
	network.Freeze()
	var late []func() (int64, error)
	for _, topic := range topics {
		survivor.Eventually("the survivor owns "+topic, func() error {
			_, err := latestOn(survivor, topic)()
			return err
		})
		produceValue(t, survivor, topic, "during")
		// Pinned, so that the zombie's next run cannot come to own what it is asked about.
		moveTo(t, survivor, topic)
		late = append(late, appendTo(zombie, topic, "late", batch.Options{}), latestOn(zombie, topic))
	}
	deletion := sendTo[*kmsg.DeleteRecordsResponse](zombie, &kmsg.DeleteRecordsRequest{
		Topics: []kmsg.DeleteRecordsRequestTopic{{Topic: "wal", Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: 1}}}},
	})
	compactEtcd(t, c)

	// Only the WAL's seal can tell it. Then what it sent to etcd arrives, late.
	zombie.Resume()
	zombie.WaitFor("sealed")
	network.Up()
	for i, wait := range late {
		_, err := wait()
		require.Error(t, err, "late request %d", i)
	}
	if resp, err := deletion(); err == nil {
		require.NotZero(t, resp.Topics[0].Partitions[0].ErrorCode)
	}

	for _, topic := range topics {
		moveTo(t, zombie, topic)
		produceValue(t, c, topic, "after")
		require.Equal(t, []string{"before", "during", "after"}, valuesOf(t, c, topic))
	}
}

func TestLastWriteBeforeAndAfterAFullRestartIsReadableAtOnce(t *testing.T) {
	t.Parallel()
	c := h.StartCluster(t, h.ClusterConfig{Brokers: 2, WALNodes: 3, Flags: []string{"--flush-interval=1h"}})
	h.CreateTopic(t, c, "t", 1, nil)
	produceValue(t, c, "t", "before")
	c.Kill()
	c.Start()
	require.Equal(t, []string{"before"}, valuesOf(t, c, "t"))
	produceValue(t, c, "t", "after")
	require.Equal(t, []string{"before", "after"}, valuesOf(t, c, "t"))
}

func TestRevokedLeasesAndACompactedWatchLoseNothing(t *testing.T) {
	t.Parallel()
	c := h.NewCluster(t, h.ClusterConfig{Brokers: 2, WALNodes: 3})
	network := h.NewProxy(t, c.Etcd.Addr)
	deaf := c.NewBroker("--etcd="+network.Addr, "--lease=5m")
	c.Start()
	h.CreateTopic(t, c, "orders", 6, nil)
	load := h.StartLoad(t, c, "orders", h.LoadConfig{Rate: 300, Options: []kgo.Opt{h.Eager()}})

	etcd := etcdClient(t, c)
	for range 3 {
		load.Progress()
		leases, err := etcd.Leases(h.Context(t))
		require.NoError(t, err)
		for _, lease := range leases.Leases {
			_, _ = etcd.Revoke(h.Context(t), lease.ID) // it may have run out meanwhile
		}
	}
	moveTo(t, deaf, "orders")

	network.Down()
	create := kmsg.CreateTopicsRequest{Version: 4, TimeoutMillis: 30_000, Topics: []kmsg.CreateTopicsRequestTopic{{Topic: "missed", NumPartitions: 1, ReplicationFactor: -1}}}
	created, err := sendTo[*kmsg.CreateTopicsResponse](c.Brokers[0], &create)()
	require.NoError(t, err)
	require.Zero(t, created.Topics[0].ErrorCode)
	compactEtcd(t, c)
	network.Up()
	moveTo(t, deaf, "missed")

	load.Progress()
	load.CheckTopic()
	require.Len(t, c.Running(), 3)
}
