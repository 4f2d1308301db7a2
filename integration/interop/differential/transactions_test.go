//go:build interop

package differential

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func (s *session) transactor(name string) producer {
	return s.initProducer("a new transactional id", producer{new(s.name(name)), -1, -1})
}

func (p producer) write(b *batch, sequence int32, t topic, partition int32) *kmsg.ProduceRequest {
	return with(b.from(p, sequence).to(t, partition), func(r *kmsg.ProduceRequest) { r.TransactionID = p.txn })
}

func (p producer) add(t topic, partitions ...int32) *kmsg.AddPartitionsToTxnRequest {
	return &kmsg.AddPartitionsToTxnRequest{
		TransactionalID: *p.txn, ProducerID: p.id, ProducerEpoch: p.epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: t.name, Partitions: partitions}},
		Transactions: []kmsg.AddPartitionsToTxnRequestTransaction{{
			TransactionalID: *p.txn, ProducerID: p.id, ProducerEpoch: p.epoch,
			Topics: []kmsg.AddPartitionsToTxnRequestTransactionTopic{{Topic: t.name, Partitions: partitions}},
		}},
	}
}

func (p producer) addGroup(group string) *kmsg.AddOffsetsToTxnRequest {
	return &kmsg.AddOffsetsToTxnRequest{TransactionalID: *p.txn, ProducerID: p.id, ProducerEpoch: p.epoch, Group: group}
}

func (p producer) commitOffset(m member, t topic, partition int32, offset int64) *kmsg.TxnOffsetCommitRequest {
	return &kmsg.TxnOffsetCommitRequest{
		TransactionalID: *p.txn, ProducerID: p.id, ProducerEpoch: p.epoch, Group: m.group, MemberID: m.id, Generation: m.generation,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: t.name, TopicID: t.id, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{
			{Partition: partition, Offset: offset, LeaderEpoch: -1},
		}}},
	}
}

func (p producer) describe() *kmsg.DescribeTransactionsRequest {
	return &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{*p.txn}}
}

func describeProducers(t topic, partitions ...int32) *kmsg.DescribeProducersRequest {
	return &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: t.name, Partitions: partitions}}}
}

func stableOffsets(group string, t topic) *kmsg.OffsetFetchRequest {
	return with(fetchOffsets(group, t, 0), func(r *kmsg.OffsetFetchRequest) { r.RequireStable = true })
}

// end sends EndTxn, waits for the markers, and returns the producer as it goes on.
func (s *session) end(label string, p producer, commit bool) producer {
	r := s.send(label, &kmsg.EndTxnRequest{TransactionalID: *p.txn, ProducerID: p.id, ProducerEpoch: p.epoch, Commit: commit}).(*kmsg.EndTxnResponse)
	s.until("the markers", func() bool {
		return !strings.HasPrefix(s.ask(p.describe()).(*kmsg.DescribeTransactionsResponse).TransactionStates[0].State, "Prepare")
	})
	if r.ErrorCode == 0 && r.Version >= 5 {
		p.id, p.epoch = r.ProducerID, r.ProducerEpoch
	}
	return p
}

// olderFlow keeps to the versions from before KIP-890.
func (s *session) olderFlow() {
	s.atMost(kmsg.Produce, 11)
	s.atMost(kmsg.EndTxn, 4)
	s.atMost(kmsg.TxnOffsetCommit, 4)
}

func olderTransactions(s *session) {
	s.olderFlow()
	t, tool := s.topic("t", 2), outsider(s.name("g"))
	for label, ms := range []int32{0, 900_001} {
		s.send([]string{"no timeout", "too long a timeout"}[label],
			&kmsg.InitProducerIDRequest{TransactionalID: new(s.name("bad")), TransactionTimeoutMillis: ms, ProducerID: -1, ProducerEpoch: -1})
	}
	s.initProducer("an empty transactional id", producer{new(""), -1, -1})
	p := s.transactor("p")
	unknown, impostor := producer{new(s.name("absent")), p.id, 0}, producer{p.txn, p.id + 1<<40, 0}
	for i, bad := range []producer{unknown, impostor, p.at(3)} {
		label := []string{"an unknown transactional id", "another producer id", "a wrong epoch"}[i]
		s.send(label, bad.add(t, 0))
		s.send(label, bad.addGroup(tool.group))
		s.send(label, bad.write(s.batch(0), 0, t, 0))
		s.send(label, bad.commitOffset(tool, t, 0, 1))
		s.end(label, bad, true)
	}
	s.end("a commit of nothing", p, true)
	s.end("an abort of nothing", p, false)
	s.send("a partition that has not joined", p.write(s.batch(0), 0, t, 0))
	s.send("a group that has not joined", p.commitOffset(tool, t, 0, 1))
	s.send("a known and an unknown partition", p.add(t, 0, 2))
	s.send("an unknown topic", p.add(s.absent(), 0))

	s.send("two partitions", p.add(t, 0, 1))
	s.send("a partition again", p.add(t, 0))
	s.send("in a transaction", p.write(s.batch(0, 1), 0, t, 0))
	s.send("outside its own transaction", s.batch(2).from(producer{nil, p.id, p.epoch}, 2).to(t, 0))
	s.send("behind an open transaction", s.batch(3).to(t, 0))
	s.send("a group", p.addGroup(tool.group))
	s.send("an offset", p.commitOffset(tool, t, 0, 2))
	s.send("an unknown partition", p.commitOffset(tool, t, 2, 2))
	s.send("an unknown member", p.commitOffset(tool.called(s.name("stranger")).at(4), t, 0, 2))
	s.observe("an open transaction", p, t, tool.group)
	s.end("a commit", p, true)
	s.end("a commit again", p, true)
	s.end("an abort after a commit", p, false)
	s.send("after the end", p.write(s.batch(4), 2, t, 0))
	s.observe("a committed transaction", p, t, tool.group)

	s.ask(p.add(t, 0))
	s.send("in a second transaction", p.write(s.batch(5), 2, t, 0))
	s.ask(p.addGroup(tool.group))
	s.send("an offset", p.commitOffset(tool, t, 0, 9))
	next := s.initProducer("a successor, in mid-transaction", producer{p.txn, -1, -1})
	s.send("a fenced producer", p.write(s.batch(6), 3, t, 0))
	s.send("a fenced producer", p.add(t, 1))
	s.send("a fenced producer", p.addGroup(tool.group))
	s.send("a fenced producer", p.commitOffset(tool, t, 0, 10))
	s.end("a fenced producer", p, true)
	s.observe("a fenced transaction", p, t, tool.group)
	if s.since(kmsg.InitProducerID, 3) {
		s.initProducer("a fenced producer", p)
		s.initProducer("its own epoch", next)
		s.initProducer("its own epoch again", next)
		s.initProducer("an id without an epoch", next.at(-1))
	}
}

// observe records what readers and operators see of a transaction.
func (s *session) observe(label string, p producer, t topic, group string) {
	s.send(label, fetchCommitted(t, 0, 0))
	s.send(label+", read_uncommitted", fetchFrom(t, 0, 0))
	s.send(label, with(listOffset(t, 0, -1), func(r *kmsg.ListOffsetsRequest) { r.IsolationLevel = 1 }))
	s.send(label, stableOffsets(group, t))
	s.send(label+", unstable", fetchOffsets(group, t, 0))
	s.send(label, p.describe())
	s.send(label, describeProducers(t, 0, 1))
}

func newerTransactions(s *session) {
	if !s.since(kmsg.TxnOffsetCommit, 5) {
		return
	}
	t, tool, p := s.topic("t", 2), outsider(s.name("g")), s.transactor("p")
	s.end("a commit of nothing", p, true)
	p = s.end("an abort of nothing", p, false)
	s.send("a first write in mid-sequence", p.write(s.batch(0), 4, t, 0))
	s.send("a first write", p.write(s.batch(0, 1), 0, t, 0))
	s.send("a retry in a transaction", p.write(s.batch(0, 1), 0, t, 0))
	s.send("a wrong epoch", p.at(p.epoch+1).write(s.batch(0), 0, t, 1))
	s.send("an offset", p.commitOffset(tool, t, 0, 2))
	s.send("an unknown topic", p.commitOffset(tool, s.absent(), 0, 2))
	s.send("an unknown member", p.commitOffset(tool.called(s.name("stranger")).at(4), t, 0, 2))
	s.observe("an open transaction", p, t, tool.group)

	old := p
	p = s.end("a commit", old, true)
	s.end("a commit again", old, true)
	s.end("an abort after a commit", old, false)
	s.send("after the end", old.write(s.batch(2), 2, t, 0))
	s.send("after the end, to another partition", old.write(s.batch(2), 0, t, 1))
	s.send("after the end", old.commitOffset(tool, t, 0, 3))
	s.observe("a committed transaction", p, t, tool.group)

	s.send("in a second transaction", p.write(s.batch(3), 0, t, 0))
	s.send("an offset", p.commitOffset(tool, t, 0, 9))
	s.end("a late commit, in the next transaction", old, true)
	p = s.end("an abort", p, false)
	s.observe("an aborted transaction", p, t, tool.group)
	s.send("after an abort's marker", fetchCommitted(t, 0, 5))

	s.send("in a third transaction", p.write(s.batch(4), 0, t, 0))
	s.initProducer("a successor, in mid-transaction", producer{p.txn, -1, -1})
	s.send("a fenced producer", p.write(s.batch(5), 1, t, 0))
	s.end("a fenced producer", p, true)
	s.observe("a fenced transaction", p, t, tool.group)
}

func transactionAdmin(s *session) {
	t, open, idle := s.topic("t", 1), s.transactor("open"), s.transactor("idle")
	s.ask(open.write(s.batch(0), 0, t, 0))
	list := func(label string, change func(*kmsg.ListTransactionsRequest)) {
		s.send(label, with(kmsg.NewPtrListTransactionsRequest(), change))
	}
	list("all", func(*kmsg.ListTransactionsRequest) {})
	list("by state", func(r *kmsg.ListTransactionsRequest) { r.StateFilters = []string{"Ongoing", "nonsense"} })
	list("by producer", func(r *kmsg.ListTransactionsRequest) { r.ProducerIDFilters = []int64{idle.id} })
	list("by duration", func(r *kmsg.ListTransactionsRequest) {
		r.StateFilters, r.DurationFilterMillis = []string{"Ongoing"}, 3_600_000
	})
	list("by pattern", func(r *kmsg.ListTransactionsRequest) { r.TransactionalIDPattern = new(".*-op.*") })
	list("by a pattern that matches a part", func(r *kmsg.ListTransactionsRequest) { r.TransactionalIDPattern = new("op") })
	list("a bad pattern", func(r *kmsg.ListTransactionsRequest) { r.TransactionalIDPattern = new("(") })
	s.send("open, idle, unknown and empty ids", &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{*open.txn, *idle.txn, s.name("absent"), ""}})
	s.send("a known and an unknown partition", describeProducers(t, 0, 1))
	s.send("an unknown topic", describeProducers(s.absent(), 0))
	s.send("an illegal name", describeProducers(topic{name: s.name("no spaces")}, 0))

	abort := func(label string, p producer, t topic, coordinatorEpoch int32) {
		s.send(label, &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{{
			ProducerID: p.id, ProducerEpoch: p.epoch, CoordinatorEpoch: coordinatorEpoch,
			Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: t.name, Partitions: []int32{0}}},
		}}})
	}
	abort("an unknown topic", open, s.absent(), 0)
	abort("an operator's abort", open.at(1), t, 5)
	abort("an old producer epoch", open, t, 5)
	abort("an old coordinator epoch", open.at(1), t, 4)
	s.send("after an operator's abort", fetchCommitted(t, 0, 0))
	s.send("after an operator's abort", describeProducers(t, 0))
}

// transactionWalk interleaves two producers, which at times act on the epoch
// that they had before.
func transactionWalk(s *session) {
	newer := s.since(kmsg.EndTxn, 5)
	if !newer {
		s.olderFlow()
	}
	s.atMost(kmsg.AddPartitionsToTxn, 3)
	t, tool := s.topic("t", 2), outsider(s.name("g"))
	producers := []producer{s.transactor("a"), s.transactor("b")}
	type stream struct {
		producer
		partition int32
	}
	sequences := map[stream]int32{}
	for step := range int64(100) {
		who, partition := s.random.IntN(2), s.random.Int32N(2)
		p := producers[who]
		stale, joins := s.random.IntN(8) == 0 && p.epoch > 0, s.random.IntN(8) > 0 && !newer
		if stale {
			p.epoch--
		}
		switch s.random.IntN(12) {
		case 0, 1, 2, 3, 4:
			if joins {
				s.send("walk", p.add(t, partition))
			}
			if !hasError(s.send("walk", p.write(s.batch(step), sequences[stream{p, partition}], t, partition))) {
				sequences[stream{p, partition}]++
			}
		case 5:
			if joins {
				s.send("walk", p.addGroup(tool.group))
			}
			s.send("walk", p.commitOffset(tool, t, 0, step))
		case 6, 7, 8:
			if next := s.end("walk", p, s.random.IntN(2) == 0); !stale {
				producers[who] = next
			}
		case 9:
			producers[who] = s.initProducer("walk", producer{p.txn, -1, -1})
		default:
			s.send("walk", fetchCommitted(t, partition, s.random.Int64N(step/4+1)))
			s.send("walk", stableOffsets(tool.group, t))
		}
	}
}
