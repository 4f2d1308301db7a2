//go:build interop

package differential

import (
	"github.com/twmb/franz-go/pkg/kmsg"
)

type heartbeat = kmsg.ConsumerGroupHeartbeatRequest

// A consumer is a member of a KIP-848 group.
type consumer struct {
	s     *session
	group string
	id    string
	epoch int32
	owned []kmsg.ConsumerGroupHeartbeatRequestTopic
}

func (c *consumer) join(topics ...string) *heartbeat {
	return &heartbeat{Group: c.group, MemberID: c.id, RebalanceTimeoutMillis: 600_000, ServerAssignor: new("range"),
		SubscribedTopicNames: append([]string{}, topics...), Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{}}
}

func (c *consumer) at(epoch int32) *heartbeat {
	return &heartbeat{Group: c.group, MemberID: c.id, MemberEpoch: epoch, RebalanceTimeoutMillis: -1}
}

// acknowledge reports the partitions that the last reply assigned.
func (c *consumer) acknowledge() *heartbeat {
	return with(c.at(c.epoch), func(r *heartbeat) { r.Topics = c.owned })
}

// send records a heartbeat, and does as its reply says.
func (c *consumer) send(label string, req *heartbeat) {
	r := c.s.send(label, req).(*kmsg.ConsumerGroupHeartbeatResponse)
	if r.ErrorCode != 0 {
		return
	}
	c.epoch = r.MemberEpoch
	if r.Assignment != nil {
		c.owned = []kmsg.ConsumerGroupHeartbeatRequestTopic{}
		for _, t := range r.Assignment.Topics {
			c.owned = append(c.owned, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: t.TopicID, Partitions: t.Partitions})
		}
	}
}

func consumerGroup(s *session) {
	t, u, group := s.topic("t", 2), s.topic("u", 1), s.name("g")
	s.settle()
	a, b := &consumer{s: s, group: group, id: s.name("a")}, &consumer{s: s, group: group, id: s.name("b")}
	describe := func(label, group string) {
		s.send(label, &kmsg.ConsumerGroupDescribeRequest{Groups: []string{group}, IncludeAuthorizedOperations: true})
	}
	describe("an unknown group", group)
	describe("an empty group id", "")
	s.send("an unknown group", a.at(1))
	s.send("an empty group id", with(a.join(t.name), func(r *heartbeat) { r.Group = "" }))
	s.send("no subscription", with(a.join(), func(r *heartbeat) { r.SubscribedTopicNames = nil }))
	s.send("no rebalance timeout", with(a.join(t.name), func(r *heartbeat) { r.RebalanceTimeoutMillis = -1 }))
	s.send("no list of partitions", with(a.join(t.name), func(r *heartbeat) { r.Topics = nil }))
	s.send("an unknown assignor", with(a.join(t.name), func(r *heartbeat) { r.ServerAssignor = new("nonsense") }))
	s.send("an epoch below -2", a.at(-3))
	if s.since(kmsg.ConsumerGroupHeartbeat, 1) {
		s.send("no member id", with(a.join(t.name), func(r *heartbeat) { r.MemberID = "" }))
		s.send("a bad pattern", with(a.join(), func(r *heartbeat) { r.Group, r.SubscribedTopicRegex = s.name("bad"), new("(") }))
	}

	a.send("a first member", a.join(t.name))
	a.send("an acknowledgement", a.acknowledge())
	a.send("no news", a.at(a.epoch))
	s.send("an unknown member", b.at(a.epoch))
	s.send("a future epoch", a.at(a.epoch+5))
	describe("one member", group)

	// The two share no partition that an assignor could place either way.
	b.send("a second member", b.join(u.name))
	a.send("after another has joined", a.at(a.epoch))
	b.send("a wish for another's topic", with(b.acknowledge(), func(r *heartbeat) { r.SubscribedTopicNames = []string{u.name, s.absent().name} }))
	a.send("a subscription that shrinks", with(a.at(a.epoch), func(r *heartbeat) { r.SubscribedTopicNames = []string{} }))
	b.send("partitions that another holds", with(b.acknowledge(), func(r *heartbeat) { r.SubscribedTopicNames = []string{t.name, u.name} }))
	describe("in mid-reconciliation", group)
	a.send("a revocation", a.acknowledge())
	b.send("partitions that were given up", b.at(b.epoch))
	b.send("an acknowledgement", b.acknowledge())
	describe("two members", group)
	s.send("a consumer group", describeGroup(group))
	s.send("a consumer group", &kmsg.ListGroupsRequest{TypesFilter: []string{"Consumer"}})

	me := member{group: group, id: b.id, generation: b.epoch}
	s.send("a consumer-group member", me.commit(t, 0, 5))
	s.send("a consumer-group member's future epoch", me.at(b.epoch+1).commit(t, 0, 6))
	s.send("an outsider to a consumer group", outsider(group).commit(t, 0, 6))
	for _, m := range []member{me, me.at(b.epoch + 1), me.called(s.name("stranger"))} {
		s.send("a consumer-group member", with(fetchOffsets(group, t, 0), func(r *kmsg.OffsetFetchRequest) {
			r.Groups[0].MemberID, r.Groups[0].MemberEpoch = &m.id, m.generation
		}))
	}
	s.send("a consumer group's topic", deleteOffset(group, t, 0))
	s.send("a group with members", &kmsg.DeleteGroupsRequest{Groups: []string{group}})
	s.send("a leave", a.at(-1))
	s.send("a leave", b.at(-1))
	s.send("after leaving", b.at(b.epoch))
	describe("an empty group", group)

	staticConsumers(s, t)
}

func staticConsumers(s *session, t topic) {
	group := s.name("static")
	old, next := &consumer{s: s, group: group, id: s.name("old")}, &consumer{s: s, group: group, id: s.name("next")}
	static := func(r *heartbeat) { r.InstanceID = new("instance") }
	old.send("a static member", with(old.join(t.name), static))
	s.send("an instance that is in use", with(next.join(t.name), static))
	s.send("a pause with no instance", old.at(-2))
	s.send("a static member's pause", with(old.at(-2), static))
	next.send("a static member's successor", with(next.join(t.name), static))
	s.send("a replaced member", with(old.at(old.epoch), static))
}
