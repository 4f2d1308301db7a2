package integration

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/tarn/tarn/integration/internal/harness"
	"github.com/tarn/tarn/internal/batch"
	"github.com/tarn/tarn/internal/budget"
	"github.com/tarn/tarn/internal/limits"
)

const outageMemory = 64 * limits.MiB

// outageFlags give a broker little memory, and background jobs that keep running into the outage.
var outageFlags = append([]string{fmt.Sprint("--memory=", outageMemory)}, briskUpkeep...)

// rideOutOutage has the only broker take writes during an outage until it pushes
// back, serve them meanwhile, and have them all in the bucket afterwards.
func rideOutOutage(t *testing.T, broker *h.Node, begin, end func()) {
	const recordSize = 256 * limits.KiB
	h.CreateTopic(t, broker, "steady", 1, nil)
	client := h.Client(t, broker, kgo.ProduceRequestTimeout(time.Second), kgo.RequestTimeoutOverhead(time.Minute))
	topics, err := h.Admin(t, broker).ListTopics(h.Context(t), "steady")
	require.NoError(t, err)
	var acked []*kgo.Record
	// A plain request, since a producer would hide the push back by trying again.
	produce := func() error {
		record := &kgo.Record{Value: bytes.Repeat([]byte{byte(len(acked))}, recordSize)}
		builder := batch.NewBuilder(batch.Options{})
		builder.Add(&batch.Record{Timestamp: time.Now().UnixMilli(), Value: record.Value})
		req := &kmsg.ProduceRequest{Acks: -1, TimeoutMillis: 1000, Topics: []kmsg.ProduceRequestTopic{{
			Topic: "steady", TopicID: topics["steady"].ID, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: builder.Finish()}},
		}}}
		resp, err := req.RequestWith(h.Context(t), client.SeedBrokers()[0])
		require.NoError(t, err)
		result := resp.Topics[0].Partitions[0]
		if record.Offset = result.BaseOffset; result.ErrorCode == 0 {
			acked = append(acked, record)
		}
		return kerr.ErrorForCode(result.ErrorCode)
	}
	h.Eventually(t, "a first write", produce)

	begin()
	bound := float64(budget.Divide(outageMemory).Tail)
	for err = nil; err == nil || broker.Metrics().Sum("tarn_unflushed_bytes") < bound*3/4; err = produce() {
		require.True(t, err == nil || kerr.IsRetriable(err), err)
		require.LessOrEqual(t, float64((len(acked)-1)*recordSize), bound)
		require.NoError(t, h.Context(t).Err())
	}
	require.ErrorIs(t, err, kerr.RequestTimedOut)
	last := acked[len(acked)-1]
	tail := h.Client(t, broker, kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{"steady": {0: kgo.NewOffset().At(last.Offset)}}))
	require.Equal(t, last.Value, h.Poll(t, tail, 1)[0].Value)
	tail.Close()

	end()
	h.Eventually(t, "writes to resume", produce)
	broker.Restart()
	// A write that timed out on a slow machine may be there too.
	stored := h.ReadTopic(t, broker, "steady")[0]
	for _, r := range acked {
		require.True(t, bytes.Equal(r.Value, stored[r.Offset].Value), "offset %d", r.Offset)
	}
}

func TestBucketOutageFillsMemoryThenPushesBack(t *testing.T) {
	t.Parallel()
	dev := h.Dev(t, outageFlags...)
	dir := dev.Bucket().Dir
	rideOutOutage(t, dev,
		func() { require.NoError(t, os.Rename(dir, dir+".away")) },
		func() { require.NoError(t, os.Rename(dir+".away", dir)) })
}

func TestEtcdOutageFillsMemoryThenPushesBack(t *testing.T) {
	t.Parallel()
	cluster := h.StartCluster(t, h.ClusterConfig{Brokers: 1, WALNodes: 3, Flags: append([]string{"--lease=2s"}, outageFlags...)})
	broker := cluster.Brokers[0]
	rideOutOutage(t, broker, cluster.Etcd.Kill, func() {
		broker.WaitFor("cannot record a flush") // a call has timed out, which takes longer than the lease
		cluster.Etcd.Start()
	})
}

func TestBucketAndEtcdThatDoNotMatchAreRefusedUntouched(t *testing.T) {
	t.Parallel()
	bucket := h.FolderBucket(t)
	dev := h.DevOn(t, bucket, briskUpkeep...)
	h.CreateTopic(t, dev, "precious", 1, nil)
	records := writeSegment(t, dev, "precious", 10, time.Now())
	dev.Stop()
	objects := bucket.Objects("")

	emptyEtcd := h.NewDev(t, bucket, briskUpkeep...)
	emptyEtcd.Launch()
	require.NotZero(t, emptyEtcd.Wait())
	require.Contains(t, emptyEtcd.Log(), "belongs to cluster")
	require.Equal(t, objects, bucket.Objects(""))

	emptyBucket := h.FolderBucket(t)
	dev.SetFlags(emptyBucket.Flags()...)
	dev.Launch()
	require.NotZero(t, dev.Wait())
	require.Contains(t, dev.Log(), "whose data is not in "+emptyBucket.URL)
	require.Empty(t, emptyBucket.Objects(""))

	dev.SetFlags(bucket.Flags()...)
	dev.Start()
	requireLog(t, dev, "precious", records)
}

func TestDataFolderMayHaveAnyName(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "my data 100%")
	h.Dev(t, "--data-dir="+dir)
	require.FileExists(t, filepath.Join(dir, "bucket", "cluster.json"))
}

func TestThousandsOfPartitionsFitAStockEtcd(t *testing.T) {
	t.Parallel()
	const partitions = 3000
	cluster := h.StartCluster(t, h.ClusterConfig{Brokers: 2, Flags: []string{"--upkeep-interval=1s", "--gc-grace=1s", "--table-worker=false"}})
	h.CreateTopic(t, cluster, "wide", partitions, nil)
	records := make([]*kgo.Record, partitions)
	for p := range records {
		records[p] = &kgo.Record{Topic: "wide", Partition: int32(p), Value: fmt.Append(nil, p)}
	}
	h.Produce(t, cluster, records)

	cluster.Brokers[0].Stop()
	stored := h.ReadTopic(t, cluster, "wide")
	for _, want := range records {
		require.Len(t, stored[want.Partition], 1)
		require.Equal(t, want.Value, stored[want.Partition][0].Value)
	}

	_, err := h.Admin(t, cluster).DeleteTopic(h.Context(t), "wide")
	require.NoError(t, err)
	h.Eventually(t, "the partitions' keys to go", func() error {
		return h.AtMost(cluster.Etcd.Metrics().Sum("etcd_debugging_mvcc_keys_total"), 100)
	})
	h.Eventually(t, "their segments to go", func() error { return h.AtMost(cluster.Bucket().Bytes("segments/"), 0) })
}
