//go:build interop

package differential

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func createTopic(name string, partitions int32, replicas int16, configs ...string) *kmsg.CreateTopicsRequest {
	t := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: replicas}
	for i := 0; i < len(configs); i += 2 {
		t.Configs = append(t.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: configs[i], Value: &configs[i+1]})
	}
	return &kmsg.CreateTopicsRequest{TimeoutMillis: timeout, Topics: []kmsg.CreateTopicsRequestTopic{t}}
}

func createTopics(s *session) {
	s.send("two partitions", createTopic(s.name("a.b"), 2, 1, "retention.ms", "100000000"))
	s.send("an existing topic", createTopic(s.name("a.b"), 2, 1))
	s.send("a name that differs in . and _", createTopic(s.name("a_b"), 1, 1))
	s.send("the defaults", createTopic(s.name("defaults"), -1, -1))
	s.send("only validation", with(createTopic(s.name("dry"), 1, 1), func(r *kmsg.CreateTopicsRequest) { r.ValidateOnly = true }))
	s.send("three replicas", createTopic(s.name("replicated"), 1, 3))

	bad := s.name("bad")
	s.send("no partitions", createTopic(bad, 0, 1))
	s.send("a negative count", createTopic(bad, -2, 1))
	s.send("no replicas", createTopic(bad, 1, 0))
	s.send("an empty name", createTopic("", 1, 1))
	s.send("two dots", createTopic("..", 1, 1))
	s.send("an illegal name", createTopic(s.name("a/b"), 1, 1))
	s.send("a long name", createTopic(s.name(strings.Repeat("x", 250-len(s.space))), 1, 1))
	s.send("an internal topic", createTopic("__consumer_offsets", 1, 1))
	s.send("an unknown config", createTopic(bad, 1, 1, "no.such.key", "1"))
	s.send("a bad value", createTopic(bad, 1, 1, "retention.ms", "soon"))
	s.send("a null value", with(createTopic(bad, 1, 1, "retention.ms", ""), func(r *kmsg.CreateTopicsRequest) {
		r.Topics[0].Configs[0].Value = nil
	}))
	s.send("a topic twice", with(createTopic(bad, 1, 1), func(r *kmsg.CreateTopicsRequest) { r.Topics = append(r.Topics, r.Topics...) }))

	type replicas = kmsg.CreateTopicsRequestTopicReplicaAssignment
	assigned := func(label, name string, count int32, assignment ...replicas) {
		s.send(label, with(createTopic(name, count, -1), func(r *kmsg.CreateTopicsRequest) { r.Topics[0].ReplicaAssignment = assignment }))
	}
	assigned("an assignment", s.name("assigned"), -1, replicas{Replicas: []int32{1}}, replicas{Partition: 1, Replicas: []int32{1}})
	assigned("an assignment and a count", bad, 1, replicas{Replicas: []int32{1}})
	assigned("an assignment with a gap", bad, -1, replicas{Partition: 1, Replicas: []int32{1}})
	assigned("an assignment to an unknown broker", bad, -1, replicas{Replicas: []int32{7}})

	made := []string{s.name("a.b"), s.name("defaults"), s.name("assigned")}
	for _, name := range made {
		s.serving(name)
	}
	s.send("what was created", metadataOf(append(made, bad, s.name("dry"))...))
}

func createPartitions(s *session) {
	t := s.topic("t", 2)
	grow := func(name string, count int32, replicas ...int32) *kmsg.CreatePartitionsRequest {
		r := &kmsg.CreatePartitionsRequest{TimeoutMillis: timeout, Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: name, Count: count}}}
		for _, broker := range replicas {
			r.Topics[0].Assignment = append(r.Topics[0].Assignment, kmsg.CreatePartitionsRequestTopicAssignment{Replicas: []int32{broker}})
		}
		return r
	}
	s.send("one more", grow(t.name, 3))
	s.send("as many", grow(t.name, 3))
	s.send("fewer", grow(t.name, 1))
	s.send("only validation", with(grow(t.name, 9), func(r *kmsg.CreatePartitionsRequest) { r.ValidateOnly = true }))
	s.send("an assignment", grow(t.name, 4, 1))
	s.send("too short an assignment", grow(t.name, 6, 1))
	s.send("an assignment to an unknown broker", grow(t.name, 5, 7))
	s.send("an unknown topic", grow(s.absent().name, 2))
	s.send("a topic twice", with(grow(t.name, 5), func(r *kmsg.CreatePartitionsRequest) { r.Topics = append(r.Topics, r.Topics...) }))
	s.settle()
	s.serving(t.name)
	s.send("what was added", metadataOf(t.name))
}

func deleteNamed(names ...string) *kmsg.DeleteTopicsRequest {
	r := &kmsg.DeleteTopicsRequest{TimeoutMillis: timeout, TopicNames: names}
	for _, name := range names {
		r.Topics = append(r.Topics, kmsg.DeleteTopicsRequestTopic{Topic: &name})
	}
	return r
}

func deleteTopics(s *session) {
	t := s.topic("t", 1)
	s.ask(s.batch(0).to(t, 0))
	s.send("a topic twice", deleteNamed(t.name, t.name))
	s.send("a known and an unknown topic", deleteNamed(t.name, s.absent().name))
	s.settle()
	s.send("a deleted topic", deleteNamed(t.name))
	s.send("a deleted topic", metadataOf(t.name))

	again := s.topic("t", 1)
	s.mask.call(again.id, "the second t")
	s.send("a topic made again", listOffset(again, 0, -1))
	s.send("a deleted topic's id", fetchFrom(t, 0, 0))
	s.send("a deleted topic's id", s.batch(0).to(t, 0))

	if s.since(kmsg.DeleteTopics, 6) {
		identified := func(label string, name *string, id [16]byte) {
			s.send(label, &kmsg.DeleteTopicsRequest{TimeoutMillis: timeout, Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: name, TopicID: id}}})
		}
		identified("a name and an id", &again.name, again.id)
		identified("neither name nor id", nil, [16]byte{})
		identified("an unknown id", nil, s.absent().id)
		identified("an id", nil, again.id)
	}
}
