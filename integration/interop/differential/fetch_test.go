//go:build interop

package differential

import (
	"github.com/twmb/franz-go/pkg/kmsg"
)

func fetchPartition(partition int32, offset int64) kmsg.FetchRequestTopicPartition {
	p := kmsg.NewFetchRequestTopicPartition()
	p.Partition, p.FetchOffset, p.PartitionMaxBytes = partition, offset, 1<<20
	return p
}

func fetchFrom(t topic, partition int32, offset int64) *kmsg.FetchRequest {
	r := kmsg.NewPtrFetchRequest()
	r.Topics = []kmsg.FetchRequestTopic{{
		Topic: t.name, TopicID: t.id, Partitions: []kmsg.FetchRequestTopicPartition{fetchPartition(partition, offset)},
	}}
	return r
}

func fetchCommitted(t topic, partition int32, offset int64) *kmsg.FetchRequest {
	return with(fetchFrom(t, partition, offset), func(r *kmsg.FetchRequest) { r.IsolationLevel = 1 })
}

func fetch(s *session) {
	t := s.topic("t", 3)
	s.send("an empty partition", fetchFrom(t, 0, 0))
	for _, b := range []*batch{s.batch(0, 1, 2), s.batch(3), s.batch(4, 5)} {
		s.ask(b.to(t, 0))
	}
	s.ask(s.batch(6, 7).to(t, 1))

	s.send("from the start", fetchFrom(t, 0, 0))
	s.send("from inside a batch", fetchFrom(t, 0, 1))
	s.send("at the end", fetchFrom(t, 0, 6))
	s.send("past the end", fetchFrom(t, 0, 7))
	s.send("a negative offset", fetchFrom(t, 0, -1))
	s.send("read_committed", fetchCommitted(t, 0, 3))
	s.send("an unknown partition", fetchFrom(t, 3, 0))
	s.send("an unknown topic", fetchFrom(s.absent(), 0, 0))
	s.send("no topics", kmsg.NewPtrFetchRequest())

	both := func(label string, change func(*kmsg.FetchRequest, *kmsg.FetchRequestTopicPartition)) {
		r := fetchFrom(t, 0, 0)
		r.Topics[0].Partitions = append(r.Topics[0].Partitions, fetchPartition(1, 0))
		change(r, &r.Topics[0].Partitions[0])
		s.send(label, r)
	}
	type (
		request   = kmsg.FetchRequest
		partition = kmsg.FetchRequestTopicPartition
	)
	both("two partitions", func(*request, *partition) {})
	both("a limit below the first batch", func(r *request, _ *partition) { r.MaxBytes = 1 })
	both("a limit of zero", func(r *request, _ *partition) { r.MaxBytes = 0 })
	both("a partition's limit below its first batch", func(_ *request, p *partition) { p.PartitionMaxBytes = 1 })
	both("a partition's limit inside its second batch", func(_ *request, p *partition) { p.PartitionMaxBytes = 200 })
	both("a later partition's limit below its first batch", func(r *request, _ *partition) {
		r.Topics[0].Partitions[1].PartitionMaxBytes = 1
	})
	both("fewer bytes than the minimum", func(r *request, _ *partition) { r.MinBytes, r.MaxWaitMillis = 1<<20, 10 })
	both("an error does not wait", func(r *request, p *partition) {
		r.MinBytes, r.MaxWaitMillis, p.FetchOffset = 1<<20, 2*timeout, 99
	})
	both("the present leader epoch", func(_ *request, p *partition) { p.CurrentLeaderEpoch = 0 })
	both("a future leader epoch", func(_ *request, p *partition) { p.CurrentLeaderEpoch = 5 })
	both("a last fetched epoch", func(_ *request, p *partition) { p.LastFetchedEpoch, p.FetchOffset = 0, 3 })
	both("a last fetched epoch, past its end", func(_ *request, p *partition) { p.LastFetchedEpoch, p.FetchOffset = 0, 9 })
	both("a rack", func(r *request, _ *partition) { r.Rack = "far" })

	woken := s.start("woken by a write", with(fetchFrom(t, 2, 0), func(r *request) { r.MinBytes, r.MaxWaitMillis = 1, 2*timeout }))
	s.ask(s.batch(8).with(func(b *batch) { b.Attributes = 1 }).to(t, 2))
	woken()
	s.ask(s.batch(9).with(func(b *batch) { b.Attributes = 4 }).to(t, 2))
	s.send("zstd", fetchFrom(t, 2, 1))

	if s.since(kmsg.Fetch, 7) {
		fetchSession(s, t)
	}
}

func fetchSession(s *session, t topic) {
	var id int32
	next := func(epoch int32, partitions ...kmsg.FetchRequestTopicPartition) *kmsg.FetchRequest {
		r := kmsg.NewPtrFetchRequest()
		r.SessionID, r.SessionEpoch = id, epoch
		if partitions != nil {
			r.Topics = []kmsg.FetchRequestTopic{{Topic: t.name, TopicID: t.id, Partitions: partitions}}
		}
		return r
	}
	id = s.send("a new session", next(0, fetchPartition(0, 6), fetchPartition(1, 2))).(*kmsg.FetchResponse).SessionID
	s.send("a session with no news", next(1))
	s.ask(s.batch(10).to(t, 1))
	s.send("a session with news", next(2))
	s.send("a session that has not moved on", next(3))
	s.send("a session that has moved on", next(4, fetchPartition(1, 3)))
	s.send("a session's old epoch", next(4))
	s.send("a session's new partition", next(5, fetchPartition(2, 2)))
	s.send("a session's unknown partition", next(6, fetchPartition(9, 0)))
	s.ask(s.batch(11).to(t, 1))
	s.send("a session's forgotten partitions", with(next(7), func(r *kmsg.FetchRequest) {
		r.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{Topic: t.name, TopicID: t.id, Partitions: []int32{1, 9}}}
	}))
	s.send("the end of a session", next(-1, fetchPartition(0, 6)))
	s.send("an unknown session", next(8))
}

func listOffset(t topic, partition int32, timestamp int64) *kmsg.ListOffsetsRequest {
	return &kmsg.ListOffsetsRequest{ReplicaID: -1, TimeoutMillis: timeout, Topics: []kmsg.ListOffsetsRequestTopic{{
		Topic:      t.name,
		Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Partition: partition, CurrentLeaderEpoch: -1, Timestamp: timestamp}},
	}}}
}

func listOffsets(s *session) {
	t := s.topic("t", 1)
	queries := func(state string) {
		for i, query := range []string{"latest", "earliest", "the largest timestamp", "earliest local", "latest tiered",
			"earliest to upload", "an unknown query"} {
			s.send(query+state, listOffset(t, 0, int64(-1-i)))
		}
		s.send("time 0"+state, listOffset(t, 0, 0))
	}
	queries(", when empty")
	s.ask(s.batch(10, 30, 20).to(t, 0))
	s.ask(s.batch(40, 90, 90).with(func(b *batch) { b.Attributes = 3 }).to(t, 0))
	s.ask(s.batch(50, 90).to(t, 0))
	queries("")
	for _, at := range []int64{10, 15, 30, 45, 90, 91} {
		s.send("a time", listOffset(t, 0, origin(s.began)+at))
	}
	s.send("read_committed", with(listOffset(t, 0, -1), func(r *kmsg.ListOffsetsRequest) { r.IsolationLevel = 1 }))
	s.send("an unknown partition", listOffset(t, 1, -1))
	s.send("an unknown topic", listOffset(s.absent(), 0, -1))
	s.send("a future leader epoch", with(listOffset(t, 0, -1), func(r *kmsg.ListOffsetsRequest) {
		r.Topics[0].Partitions[0].CurrentLeaderEpoch = 5
	}))
	s.send("a partition twice", with(listOffset(t, 0, -1), func(r *kmsg.ListOffsetsRequest) {
		r.Topics[0].Partitions = append(r.Topics[0].Partitions, r.Topics[0].Partitions...)
	}))
}

func leaderEpochs(s *session) {
	t := s.topic("t", 1)
	end := func(label string, t topic, partition, current, epoch int32) {
		s.send(label, &kmsg.OffsetForLeaderEpochRequest{ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
			Topic:      t.name,
			Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{Partition: partition, CurrentLeaderEpoch: current, LeaderEpoch: epoch}},
		}}})
	}
	end("an empty partition", t, 0, -1, 0)
	s.ask(s.batch(0, 1, 2).to(t, 0))
	end("the present epoch", t, 0, 0, 0)
	end("no epoch", t, 0, -1, -1)
	end("a future epoch", t, 0, -1, 3)
	end("a future leader epoch", t, 0, 3, 0)
	end("an unknown partition", t, 1, -1, 0)
	end("an unknown topic", s.absent(), 0, -1, 0)
}

func deleteBefore(t topic, partition int32, offset int64) *kmsg.DeleteRecordsRequest {
	return &kmsg.DeleteRecordsRequest{TimeoutMillis: timeout, Topics: []kmsg.DeleteRecordsRequestTopic{{
		Topic: t.name, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: partition, Offset: offset}},
	}}}
}

func deleteRecords(s *session) {
	t := s.topic("t", 1)
	s.send("an empty partition", deleteBefore(t, 0, 0))
	s.ask(s.batch(0, 1, 2).to(t, 0))
	s.ask(s.batch(3, 4).to(t, 0))
	s.send("into a batch", deleteBefore(t, 0, 1))
	s.send("before the start", fetchFrom(t, 0, 0))
	s.send("at a start inside a batch", fetchFrom(t, 0, 1))
	s.send("a deleted record's time", listOffset(t, 0, origin(s.began)))
	s.send("before the start", deleteBefore(t, 0, 0))
	s.send("past the end", deleteBefore(t, 0, 6))
	s.send("a negative offset", deleteBefore(t, 0, -2))
	s.send("everything", deleteBefore(t, 0, -1))
	s.send("earliest, after a deletion", listOffset(t, 0, -2))
	s.send("after a deletion", s.batch(5).to(t, 0))
	s.send("an unknown partition", deleteBefore(t, 1, 0))
	s.send("an unknown topic", deleteBefore(s.absent(), 0, 0))
	s.send("a compacted topic", deleteBefore(s.topic("compacted", 1, "cleanup.policy", "compact"), 0, 0))
	s.send("an internal topic", deleteBefore(topic{name: "__consumer_offsets"}, 0, 0))
}
