package integration

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	h "github.com/tarn/tarn/integration/internal/harness"
	"github.com/tarn/tarn/internal/batch"
)

// transactor is a transactional producer that sends single requests, so that a
// test can repeat, delay and omit them. A copy of one is its zombie.
type transactor struct {
	t      *testing.T
	target h.Target
	client *kgo.Client
	old    bool // from before KIP-890

	// name is its transactional id, its topic and its group.
	name      string
	id        int64
	epoch     int16
	sequences [4]int32
}

// inBothFlows runs a test with the requests of KIP-890 and with those before it.
func inBothFlows(t *testing.T, target h.Target, name string, test func(*testing.T, *transactor)) {
	for _, flow := range []string{"old", "kip890"} {
		t.Run(name+"/"+flow, func(t *testing.T) {
			test(t, newTransactor(t, target, name+"-"+flow, flow == "old"))
		})
	}
}

func newTransactor(t *testing.T, target h.Target, name string, old bool) *transactor {
	x := &transactor{t: t, target: target, name: name, old: old}
	versions := kversion.Stable()
	if old {
		versions = kversion.V3_0_0()
	}
	x.client = h.Client(t, target, h.Eager(), kgo.MaxVersions(versions), kgo.RequestRetries(0))
	h.CreateTopic(t, target, name, len(x.sequences), nil)
	x.init(10 * time.Minute)
	return x
}

// settle repeats a request until it has an answer that a client would not retry.
func (x *transactor) settle(what string, send func() (code int16, err error)) (outcome error) {
	x.t.Helper()
	h.Eventually(x.t, what, func() error {
		code, err := send()
		if err != nil {
			// The client holds on to a coordinator until its broker leaves the metadata.
			x.client.ForceMetadataRefresh()
		}
		if outcome = kerr.ErrorForCode(code); err == nil && (kerr.IsRetriable(outcome) || errors.Is(outcome, kerr.ConcurrentTransactions)) {
			return outcome
		}
		return err
	})
	return outcome
}

func (x *transactor) init(timeout time.Duration) {
	x.t.Helper()
	require.NoError(x.t, x.settle("InitProducerId", func() (int16, error) {
		req := kmsg.NewPtrInitProducerIDRequest()
		req.TransactionalID, req.TransactionTimeoutMillis = &x.name, int32(timeout.Milliseconds())
		resp, err := req.RequestWith(h.Context(x.t), x.client)
		if err != nil {
			return 0, err
		}
		x.id, x.epoch, x.sequences = resp.ProducerID, resp.ProducerEpoch, [4]int32{}
		return resp.ErrorCode, nil
	}))
}

// write adds a record to the transaction, which must work.
func (x *transactor) write(partition int32, value string) {
	x.t.Helper()
	x.add(partition)
	require.NoError(x.t, x.produce(partition, value))
}

// add announces a partition, in the flow that needs it.
func (x *transactor) add(partition int32) {
	x.t.Helper()
	if x.old {
		require.NoError(x.t, x.settle("AddPartitionsToTxn", func() (int16, error) {
			resp, err := (&kmsg.AddPartitionsToTxnRequest{
				TransactionalID: x.name, ProducerID: x.id, ProducerEpoch: x.epoch,
				Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: x.name, Partitions: []int32{partition}}},
			}).RequestWith(h.Context(x.t), x.client)
			if err != nil {
				return 0, err
			}
			return resp.Topics[0].Partitions[0].ErrorCode, nil
		}))
	}
}

func (x *transactor) produce(partition int32, value string) error {
	x.t.Helper()
	builder := batch.NewBuilder(batch.Options{Transactional: true, ProducerID: x.id, ProducerEpoch: x.epoch, BaseSequence: x.sequences[partition]})
	builder.Add(&batch.Record{Timestamp: time.Now().UnixMilli(), Value: []byte(value)})
	records := builder.Finish()
	err := x.settle("Produce", func() (int16, error) {
		metadata, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &x.name}}}).RequestWith(h.Context(x.t), x.client)
		if err != nil {
			return 0, err
		}
		topic := metadata.Topics[0]
		i := slices.IndexFunc(topic.Partitions, func(p kmsg.MetadataResponseTopicPartition) bool { return p.Partition == partition && p.Leader >= 0 })
		if i < 0 {
			return 0, fmt.Errorf("partition %d has no owner", partition)
		}
		resp, err := (&kmsg.ProduceRequest{TransactionID: &x.name, Acks: -1, Topics: []kmsg.ProduceRequestTopic{{
			Topic: x.name, TopicID: topic.TopicID, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: records}},
		}}}).RequestWith(h.Context(x.t), x.client.Broker(int(topic.Partitions[i].Leader)))
		if err != nil {
			return 0, err
		}
		return resp.Topics[0].Partitions[0].ErrorCode, nil
	})
	if err == nil {
		x.sequences[partition]++
	}
	return err
}

// stage adds an offset for partition 0 to the transaction, which must work.
func (x *transactor) stage(offset int64) {
	x.t.Helper()
	if x.old {
		require.NoError(x.t, x.settle("AddOffsetsToTxn", func() (int16, error) {
			resp, err := (&kmsg.AddOffsetsToTxnRequest{TransactionalID: x.name, ProducerID: x.id, ProducerEpoch: x.epoch, Group: x.name}).RequestWith(h.Context(x.t), x.client)
			if err != nil {
				return 0, err
			}
			return resp.ErrorCode, nil
		}))
	}
	require.NoError(x.t, x.commitOffset(offset))
}

func (x *transactor) commitOffset(offset int64) error {
	x.t.Helper()
	return x.settle("TxnOffsetCommit", func() (int16, error) {
		topics, err := h.Admin(x.t, x.target).ListTopics(h.Context(x.t), x.name)
		if err != nil {
			return 0, err
		}
		resp, err := (&kmsg.TxnOffsetCommitRequest{
			TransactionalID: x.name, Group: x.name, ProducerID: x.id, ProducerEpoch: x.epoch, Generation: -1,
			Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: x.name, TopicID: topics[x.name].ID, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset}}}},
		}).RequestWith(h.Context(x.t), x.client)
		if err != nil {
			return 0, err
		}
		return resp.Topics[0].Partitions[0].ErrorCode, nil
	})
}

func (x *transactor) end(commit bool) error {
	x.t.Helper()
	return x.settle("EndTxn", func() (int16, error) {
		resp, err := (&kmsg.EndTxnRequest{TransactionalID: x.name, ProducerID: x.id, ProducerEpoch: x.epoch, Commit: commit}).RequestWith(h.Context(x.t), x.client)
		if err != nil {
			return 0, err
		}
		if resp.ErrorCode == 0 && !x.old {
			x.id, x.epoch, x.sequences = resp.ProducerID, resp.ProducerEpoch, [4]int32{}
		}
		return resp.ErrorCode, nil
	})
}

func (x *transactor) awaitState(state string) {
	x.t.Helper()
	admin := h.Admin(x.t, x.target)
	h.Eventually(x.t, "the transaction to be "+state, func() error {
		described, err := admin.DescribeTransactions(h.Context(x.t), x.name)
		if got := described[x.name]; err == nil && got.State != state {
			err = fmt.Errorf("it is %q (%v)", got.State, got.Err)
		}
		return err
	})
}

// awaitOffset waits until a fetch of stable offsets gives an offset or an error.
func (x *transactor) awaitOffset(want int64, wantErr error) {
	x.t.Helper()
	client := h.Client(x.t, x.target, h.Eager(), kgo.MaxVersions(kversion.V3_0_0()))
	h.Eventually(x.t, "the group's offset", func() error {
		resp, err := (&kmsg.OffsetFetchRequest{Group: x.name, RequireStable: true, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: x.name, Partitions: []int32{0}}}}).RequestWith(h.Context(x.t), client)
		if err == nil {
			err = kerr.ErrorForCode(resp.ErrorCode)
		}
		if err != nil {
			return err
		}
		if got := resp.Topics[0].Partitions[0]; got.Offset != want || !errors.Is(kerr.ErrorForCode(got.ErrorCode), wantErr) {
			return fmt.Errorf("it is %d, with error code %d", got.Offset, got.ErrorCode)
		}
		return nil
	})
}

// committed waits until no transaction is open, and returns what a
// read_committed consumer sees, in order of partition and offset.
func committed(t *testing.T, target h.Target, topic string) (values []string) {
	t.Helper()
	admin := h.Admin(t, target)
	ends := h.EndOffsets(t, target, topic)
	h.Eventually(t, "every transaction to end", func() error {
		stable, err := admin.ListCommittedOffsets(h.Context(t), topic)
		for partition, end := range ends {
			err = errors.Join(err, h.AtLeast(stable[topic][partition].Offset, end))
		}
		return err
	})
	records := h.ReadTopic(t, target, topic, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	for partition := range int32(len(ends)) {
		for _, r := range records[partition] {
			values = append(values, string(r.Value))
		}
	}
	return values
}

func (x *transactor) requireCommitted(values ...string) {
	x.t.Helper()
	require.Equal(x.t, values, committed(x.t, x.target, x.name))
}
