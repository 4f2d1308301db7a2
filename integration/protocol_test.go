package integration

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	h "github.com/tarn/tarn/integration/internal/harness"
	"github.com/tarn/tarn/internal/batch"
)

// dialogue sends requests in exactly the versions that they name, on one connection.
type dialogue struct {
	*testing.T
	conn net.Conn
}

func converse(t *testing.T, node *h.Node) dialogue {
	conn, err := net.Dial("tcp", node.Addr)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(2*time.Minute)))
	return dialogue{t, conn}
}

// exchange returns the response's body. It is for versions without tagged headers.
func (d dialogue) exchange(req kmsg.Request) []byte {
	_, err := d.conn.Write(kmsg.NewRequestFormatter().AppendRequest(nil, req, 1))
	require.NoError(d, err)
	var size int32
	require.NoError(d, binary.Read(d.conn, binary.BigEndian, &size))
	frame := make([]byte, size)
	_, err = io.ReadFull(d.conn, frame)
	require.NoError(d, err)
	return frame[4:]
}

func (d dialogue) ask(req kmsg.Request) kmsg.Response {
	resp := req.ResponseKind()
	require.NoError(d, resp.ReadFrom(d.exchange(req)))
	return resp
}

func (d dialogue) produce(topic string, partition int32, records []byte) kmsg.ProduceResponseTopicPartition {
	return d.ask(&kmsg.ProduceRequest{Version: 8, Acks: -1, TimeoutMillis: 60_000, Topics: []kmsg.ProduceRequestTopic{{
		Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: records}},
	}}}).(*kmsg.ProduceResponse).Topics[0].Partitions[0]
}

func fetchOf(topic string, maxBytes int32, partitions ...int32) *kmsg.FetchRequest {
	req := &kmsg.FetchRequest{Version: 11, ReplicaID: -1, MaxBytes: maxBytes, SessionEpoch: -1, Topics: []kmsg.FetchRequestTopic{{Topic: topic}}}
	for _, p := range partitions {
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, kmsg.FetchRequestTopicPartition{Partition: p, CurrentLeaderEpoch: -1, PartitionMaxBytes: maxBytes})
	}
	return req
}

func batchAt(timestamp int64, codec batch.Codec) batch.Batch {
	b := batch.NewBuilder(batch.Options{Codec: codec})
	b.Add(&batch.Record{Timestamp: timestamp, Value: bytes.Repeat([]byte("value "), 50)})
	return b.Finish()
}

func TestATailDoesNotStarveAPartitionInTheBucket(t *testing.T) {
	t.Parallel()
	node := h.Dev(t, "--flush-interval=1h")
	write := func(d dialogue, partition int32) {
		require.Zero(t, d.produce("turns", partition, batchAt(time.Now().UnixMilli(), batch.Codec(0))).ErrorCode)
	}
	h.CreateTopic(t, node, "turns", 2, nil)
	h.EndOffsets(t, node, "turns")
	write(converse(t, node), 0)
	node.Stop() // which leaves partition 0 in the bucket alone
	node.Start()
	h.EndOffsets(t, node, "turns")
	d := converse(t, node)
	write(d, 1)

	for _, maxBytes := range []int32{-1, 0, 1} {
		for first := range int32(2) {
			served := d.ask(fetchOf("turns", maxBytes, first, 1-first)).(*kmsg.FetchResponse).Topics[0].Partitions
			require.NotEmpty(t, served[0].RecordBatches, "partition %d is first, with a limit of %d", first, maxBytes)
			require.Empty(t, served[1].RecordBatches)
		}
	}
	for _, p := range d.ask(fetchOf("turns", 1<<20, 0, 1)).(*kmsg.FetchResponse).Topics[0].Partitions {
		require.NotEmpty(t, p.RecordBatches)
	}
}

func TestProtocolEdges(t *testing.T) {
	t.Parallel()
	node := h.Dev(t, "--flush-interval=20ms", "--upkeep-interval=100ms")
	edge := func(name string, test func(d dialogue, topic string)) {
		t.Run(name, func(t *testing.T) {
			h.CreateTopic(t, node, name, 2, nil)
			h.EndOffsets(t, node, name)
			test(converse(t, node), name)
		})
	}

	edge("newer-ApiVersions-gets-our-range-and-the-connection-stays", func(d dialogue, _ string) {
		old := kmsg.NewPtrApiVersionsResponse()
		require.NoError(d, old.ReadFrom(d.exchange(&kmsg.ApiVersionsRequest{Version: 99})))
		require.Equal(d, kerr.UnsupportedVersion.Code, old.ErrorCode)
		require.Len(d, old.ApiKeys, 1)
		again := d.ask(&kmsg.ApiVersionsRequest{Version: old.ApiKeys[0].MaxVersion, ClientSoftwareName: "a", ClientSoftwareVersion: "1"}).(*kmsg.ApiVersionsResponse)
		require.Zero(d, again.ErrorCode)
		require.Equal(d, kmsg.ApiVersionsResponseApiKey{ApiKey: 0, MinVersion: 0, MaxVersion: 13}, again.ApiKeys[0], "or librdkafka stops compressing")
	})

	edge("batches-stay-as-they-were-compressed", func(d dialogue, topic string) {
		var sent []byte
		for codec := batch.Codec(0); codec <= batch.Zstd; codec++ {
			b := batchAt(time.Now().UnixMilli(), codec)
			b.SetBaseOffset(d.produce(topic, 0, b).BaseOffset)
			sent = append(sent, b...)
		}
		require.Equal(d, sent, d.ask(fetchOf(topic, 1<<20, 0)).(*kmsg.FetchResponse).Topics[0].Partitions[0].RecordBatches)
	})

	edge("records-are-never-null", func(d dialogue, topic string) {
		for _, req := range []*kmsg.FetchRequest{fetchOf(topic, 1<<20, 0), fetchOf(topic, 1<<20, 7), fetchOf("unknown", 1<<20, 0)} {
			require.True(d, bytes.HasSuffix(d.exchange(req), []byte{0xff, 0xff, 0xff, 0xff, 0, 0, 0, 0}), "no preferred replica, and records of length 0")
		}
	})

	edge("an-empty-topic-list-means-all-only-in-v0", func(d dialogue, _ string) {
		none := []kmsg.MetadataRequestTopic{}
		require.NotEmpty(d, d.ask(&kmsg.MetadataRequest{Version: 0, Topics: none}).(*kmsg.MetadataResponse).Topics)
		require.Empty(d, d.ask(&kmsg.MetadataRequest{Version: 1, Topics: none}).(*kmsg.MetadataResponse).Topics)
	})

	edge("a-batch-without-its-largest-timestamp-is-repaired", func(d dialogue, topic string) {
		now := time.Now().UnixMilli()
		b := batchAt(now, batch.Codec(0))
		binary.BigEndian.PutUint64(b[35:], ^uint64(0))
		binary.BigEndian.PutUint32(b[17:], crc32.Checksum(b[21:], crc32.MakeTable(crc32.Castagnoli)))
		require.Zero(d, d.produce(topic, 0, b).ErrorCode)
		// Retention has had its turn once it drops a record from 1970 beside it.
		require.Zero(d, d.produce(topic, 1, batchAt(1, batch.Codec(0))).ErrorCode)
		h.Eventually(d, "retention", func() error { return h.AtLeast(h.StartOffsets(d, node, topic)[1], 1) })

		found, err := h.Admin(d, node).ListOffsetsAfterMilli(h.Context(d), now, topic)
		require.NoError(d, err)
		require.Equal(d, [2]int64{0, now}, [2]int64{found[topic][0].Offset, found[topic][0].Timestamp})
	})

	edge("a-failed-produce-has-offset-minus-one-and-its-own-code", func(d dialogue, topic string) {
		good := batchAt(time.Now().UnixMilli(), batch.Codec(0))
		damaged := bytes.Clone(good)
		damaged[len(damaged)-2]++
		for want, reply := range map[*kerr.Error]kmsg.ProduceResponseTopicPartition{
			kerr.UnknownTopicOrPartition: d.produce(topic, 7, good),
			kerr.CorruptMessage:          d.produce(topic, 0, damaged),
			kerr.InvalidRecord:           d.produce(topic, 0, append(bytes.Clone(good), good...)),
		} {
			require.Equal(d, want, kerr.TypedErrorForCode(reply.ErrorCode))
			require.EqualValues(d, -1, reply.BaseOffset)
		}
	})

	edge("limits-below-a-batch-starve-no-partition", func(d dialogue, topic string) {
		for i := range int32(6) {
			require.Zero(d, d.produce(topic, i%2, batchAt(time.Now().UnixMilli(), batch.Codec(0))).ErrorCode)
		}
		req := fetchOf(topic, 1, 0, 1)
		req.SessionEpoch = 0
		for turn := range int32(6) {
			resp := d.ask(req).(*kmsg.FetchResponse)
			served := resp.Topics[0].Partitions[0]
			b, rest, err := batch.Next(served.RecordBatches)
			require.NoError(d, err)
			require.Empty(d, rest)
			require.Equal(d, [2]int64{int64(turn % 2), int64(turn / 2)}, [2]int64{int64(served.Partition), b.BaseOffset()})
			req = fetchOf(topic, 1, served.Partition)
			req.SessionID, req.SessionEpoch, req.Topics[0].Partitions[0].FetchOffset = resp.SessionID, turn+1, b.LastOffset()+1
		}
	})

	edge("the-oldest-versions-work", func(d dialogue, topic string) {
		versions := kversion.V0_11_0()
		for _, key := range []kmsg.Key{kmsg.FindCoordinator, kmsg.JoinGroup, kmsg.SyncGroup, kmsg.Heartbeat, kmsg.LeaveGroup} {
			versions.SetMaxKeyVersion(key.Int16(), 0)
		}
		h.Produce(d, node, []*kgo.Record{{Topic: topic, Value: []byte("old")}}, kgo.MaxVersions(versions))
		member := h.Client(d, node, h.Eager(), kgo.MaxVersions(versions), kgo.ConsumerGroup(topic), kgo.ConsumeTopics(topic))
		records := h.Poll(d, member, 1)
		require.Equal(d, "old", string(records[0].Value))
		require.NoError(d, member.CommitRecords(h.Context(d), records...))
	})

	edge("what-Connect-and-consoles-expect-is-there", func(d dialogue, topic string) {
		admin, ctx, name := h.Admin(d, node), h.Context(d), topic+"-3"
		_, err := admin.CreateTopic(ctx, 1, 3, map[string]*string{"min.insync.replicas": kadm.StringPtr("2"), "segment.bytes": kadm.StringPtr("52428800")}, name)
		require.NoError(d, err)
		configs, err := admin.DescribeTopicConfigs(ctx, name)
		require.NoError(d, err)
		var reported []string
		for _, c := range configs[0].Configs {
			reported = append(reported, fmt.Sprint(c.Key, "=", c.MaybeValue()))
		}
		require.Subset(d, reported, []string{"min.insync.replicas=2", "segment.bytes=52428800", "cleanup.policy=delete", "tarn.table.freshness.ms=5000"})

		dirs, err := admin.DescribeBrokerLogDirs(ctx, 1, nil)
		require.NoError(d, err)
		require.Len(d, dirs.Sorted()[0].Topics[topic], 2)
		require.NoError(d, admin.FindGroupCoordinators(ctx, "some-group").Error())
		topics, err := admin.ListTopicsWithInternal(ctx)
		require.NoError(d, err)
		require.True(d, topics["__consumer_offsets"].IsInternal)
	})
}
