//go:build interop

package differential

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// outsider commits without being a member, as tools and Flink do.
func outsider(group string) member { return member{group: group, generation: -1} }

func (m member) commit(t topic, partition int32, offset int64) *kmsg.OffsetCommitRequest {
	return &kmsg.OffsetCommitRequest{
		Group: m.group, MemberID: m.id, InstanceID: m.instance, Generation: m.generation, RetentionTimeMillis: -1,
		Topics: []kmsg.OffsetCommitRequestTopic{{Topic: t.name, TopicID: t.id, Partitions: []kmsg.OffsetCommitRequestTopicPartition{
			{Partition: partition, Offset: offset, Timestamp: -1, LeaderEpoch: 0, Metadata: new("note")},
		}}},
	}
}

// fetchOffsets asks for some partitions, or for all of the group's offsets.
func fetchOffsets(group string, t topic, partitions ...int32) *kmsg.OffsetFetchRequest {
	r := &kmsg.OffsetFetchRequest{Group: group, Groups: []kmsg.OffsetFetchRequestGroup{{Group: group, MemberEpoch: -1}}}
	if partitions != nil {
		r.Topics = []kmsg.OffsetFetchRequestTopic{{Topic: t.name, Partitions: partitions}}
		r.Groups[0].Topics = []kmsg.OffsetFetchRequestGroupTopic{{Topic: t.name, TopicID: t.id, Partitions: partitions}}
	}
	return r
}

func deleteOffset(group string, t topic, partition int32) *kmsg.OffsetDeleteRequest {
	return &kmsg.OffsetDeleteRequest{Group: group, Topics: []kmsg.OffsetDeleteRequestTopic{{
		Topic: t.name, Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{Partition: partition}},
	}}}
}

func offsets(s *session) {
	t, u, group := s.topic("t", 3), s.topic("u", 1), s.name("g")
	tool := outsider(group)
	noted := func(note *string) *kmsg.OffsetCommitRequest {
		return with(tool.commit(t, 1, 7), func(r *kmsg.OffsetCommitRequest) { r.Topics[0].Partitions[0].Metadata = note })
	}
	s.send("an unknown group", fetchOffsets(group, t, 0))
	s.send("all of an unknown group", fetchOffsets(group, t))
	s.send("an unknown group", deleteOffset(group, t, 0))
	s.send("an empty group id", deleteOffset("", t, 0))
	s.send("a generation of an unknown group", tool.at(3).commit(t, 0, 1))
	s.send("an outsider", tool.commit(t, 0, 5))
	s.send("a negative offset", tool.commit(u, 0, -5))
	s.send("null metadata", noted(nil))
	s.send("too much metadata", noted(new(strings.Repeat("x", 4097))))
	s.send("an unknown partition", tool.commit(t, 3, 1))
	s.send("an unknown topic", tool.commit(s.absent(), 0, 1))
	s.send("an empty group id", outsider("").commit(t, 0, 1))
	s.send("an empty group id", fetchOffsets("", t, 0))
	s.send("some partitions", fetchOffsets(group, t, 0, 1, 2, 3))
	s.send("an unknown topic", fetchOffsets(group, s.absent(), 0))
	s.send("all offsets", fetchOffsets(group, t))
	s.send("two groups", with(fetchOffsets(group, t, 0), func(r *kmsg.OffsetFetchRequest) {
		r.Groups = append(r.Groups, fetchOffsets(s.name("other"), t, 0).Groups...)
	}))
	s.send("a group of offsets alone", describeGroup(group))

	m := member{group: group, topics: []string{t.name}}
	s.introduce(&m)
	m.joined(s.ask(m.join()))
	s.send("before the sync", m.commit(t, 0, 6))
	s.ask(m.sync(m))
	s.send("a member", m.commit(t, 0, 8))
	s.send("a wrong generation", m.at(9).commit(t, 0, 9))
	s.send("an unknown member", m.called(s.name("stranger")).commit(t, 0, 9))
	s.send("an outsider to a group with members", tool.commit(t, 0, 9))
	s.send("a subscribed topic", deleteOffset(group, t, 0))
	s.send("a topic that nobody reads", deleteOffset(group, u, 0))
	s.send("an unknown partition", deleteOffset(group, u, 1))
	s.send("an unknown topic", deleteOffset(group, s.absent(), 0))
	s.ask(m.leave())
	s.send("an empty group", deleteOffset(group, t, 1))
	s.send("what is left", fetchOffsets(group, t))
	s.send("a group with offsets", &kmsg.DeleteGroupsRequest{Groups: []string{group}})
	s.send("a deleted group", fetchOffsets(group, t, 0))
}
