package rights

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/integration/internal/harness"
)

// Stage makes what one request acts on.
type Stage struct {
	root    *Conn
	space   string
	take    int
	version int16
}

// Name returns a name that the row's ACLs cover, and that nothing else uses.
func (s *Stage) Name(name string) string { return fmt.Sprint(s.space, s.take, name) }

const timeout = 60_000

// topic has one partition.
type topic struct {
	name string
	id   [16]byte
}

func createTopic(name string, configs ...kmsg.CreateTopicsRequestTopicConfig) *kmsg.CreateTopicsRequest {
	return &kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: timeout, Topics: []kmsg.CreateTopicsRequestTopic{
		{Topic: name, NumPartitions: 1, ReplicationFactor: 1, Configs: configs},
	}}
}

func (s *Stage) topic() topic {
	made := s.root.Must(createTopic(s.Name("topic"))).(*kmsg.CreateTopicsResponse).Topics[0]
	t := topic{made.Topic, made.TopicID}
	s.root.Must(t.latest())
	return t
}

func (s *Stage) absent() topic { return topic{name: s.Name("absent")} }

func (t topic) latest() *kmsg.ListOffsetsRequest {
	return &kmsg.ListOffsetsRequest{Version: 7, ReplicaID: -1, TimeoutMillis: timeout, Topics: []kmsg.ListOffsetsRequestTopic{
		{Topic: t.name, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{CurrentLeaderEpoch: -1, Timestamp: -1}}},
	}}
}

// Produce writes one batch to the first partition of a topic.
func Produce(name string, id [16]byte, batch []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Version: 11, Acks: -1, TimeoutMillis: timeout, Topics: []kmsg.ProduceRequestTopic{
		{Topic: name, TopicID: id, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch}}},
	}}
}

// Fetch reads the first partition of a topic from its start.
func Fetch(name string, id [16]byte) *kmsg.FetchRequest {
	req, p := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
	p.PartitionMaxBytes = 1 << 20
	req.Version, req.Topics = 12, []kmsg.FetchRequestTopic{{Topic: name, TopicID: id, Partitions: []kmsg.FetchRequestTopicPartition{p}}}
	return req
}

func (t topic) produce() *kmsg.ProduceRequest {
	return Produce(t.name, t.id, harness.RawBatch(1, func(*kmsg.RecordBatch) {}))
}

func (s *Stage) commit(t topic) *kmsg.OffsetCommitRequest {
	return &kmsg.OffsetCommitRequest{Version: 8, Group: s.Name("group"), Generation: -1, RetentionTimeMillis: -1, Topics: []kmsg.OffsetCommitRequestTopic{
		{Topic: t.name, TopicID: t.id, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: 1, Timestamp: -1, LeaderEpoch: -1}}},
	}}
}

// group makes a group with an offset, and no member.
func (s *Stage) group() (string, topic) {
	t := s.topic()
	s.root.Must(s.commit(t))
	return s.Name("group"), t
}

func (s *Stage) subscribe(topics ...string) *kmsg.ConsumerGroupHeartbeatRequest {
	return &kmsg.ConsumerGroupHeartbeatRequest{
		Version: 1, Group: s.Name("group"), MemberID: s.Name("member"), RebalanceTimeoutMillis: timeout,
		SubscribedTopicNames: topics, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}
}

// assign gives the group a member that has the topic. Kafka's coordinator can
// learn of a new topic a moment after its broker, and assigns nothing until then.
// Another group does the waiting, which would show in this one's epochs.
func (s *Stage) assign(t topic) {
	for range 100 {
		probe := s.subscribe(t.name)
		probe.Group = s.Name("probe")
		joined := s.root.Must(probe).(*kmsg.ConsumerGroupHeartbeatResponse)
		if joined.Assignment != nil && len(joined.Assignment.Topics) > 0 {
			break
		}
		time.Sleep(50 * time.Millisecond)
	}
	s.root.Must(s.subscribe(t.name))
}

type producer struct {
	txn   string
	id    int64
	epoch int16
}

func initProducer(txn *string) *kmsg.InitProducerIDRequest {
	return &kmsg.InitProducerIDRequest{Version: 4, TransactionalID: txn, TransactionTimeoutMillis: 10 * timeout, ProducerID: -1, ProducerEpoch: -1}
}

func (s *Stage) producer() producer {
	txn := s.Name("txn")
	resp := s.root.Must(initProducer(&txn)).(*kmsg.InitProducerIDResponse)
	return producer{txn, resp.ProducerID, resp.ProducerEpoch}
}

// add is in the forms of both clients and brokers.
func (p producer) add(t topic) *kmsg.AddPartitionsToTxnRequest {
	return &kmsg.AddPartitionsToTxnRequest{
		Version: 3, TransactionalID: p.txn, ProducerID: p.id, ProducerEpoch: p.epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: t.name, Partitions: []int32{0}}},
		Transactions: []kmsg.AddPartitionsToTxnRequestTransaction{{
			TransactionalID: p.txn, ProducerID: p.id, ProducerEpoch: p.epoch,
			Topics: []kmsg.AddPartitionsToTxnRequestTransactionTopic{{Topic: t.name, Partitions: []int32{0}}},
		}},
	}
}

func (p producer) addGroup(group string) *kmsg.AddOffsetsToTxnRequest {
	return &kmsg.AddOffsetsToTxnRequest{Version: 3, TransactionalID: p.txn, ProducerID: p.id, ProducerEpoch: p.epoch, Group: group}
}

// transaction opens one on a new topic.
func (s *Stage) transaction() (producer, topic) {
	p, t := s.producer(), s.topic()
	s.root.Must(p.add(t))
	return p, t
}

// acl makes an ACL that governs nothing in use, and waits until it is listed.
func (s *Stage) acl() *kmsg.DescribeACLsRequest {
	s.root.Must(&kmsg.CreateACLsRequest{Version: 3, Creations: []ACL{Topic(Read).Allow("other", s.Name("topic"))}})
	find := &kmsg.DescribeACLsRequest{
		Version: 3, ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: new(s.Name("topic")), ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}
	harness.Eventually(s.root.t, "the ACL", func() error {
		return harness.AtLeast(len(s.root.Must(find).(*kmsg.DescribeACLsResponse).Resources), 1)
	})
	return find
}
