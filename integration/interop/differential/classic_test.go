//go:build interop

package differential

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func findCoordinator(s *session) {
	find := func(label string, kind int8, keys ...string) {
		s.send(label, &kmsg.FindCoordinatorRequest{CoordinatorType: kind, CoordinatorKey: keys[0], CoordinatorKeys: keys})
	}
	find("groups", 0, s.name("a"), s.name("b"))
	find("a transactional id", 1, s.name("a"))
	find("an empty key", 0, "")
	find("an unknown type", 9, s.name("a"))
}

// A member is what a classic group's member knows about itself.
type member struct {
	group      string
	id         string
	instance   *string
	generation int32
	topics     []string
}

func (m member) at(generation int32) member {
	m.generation = generation
	return m
}

func (m member) called(id string) member {
	m.id = id
	return m
}

func (m member) join() *kmsg.JoinGroupRequest {
	subscription := kmsg.ConsumerMemberMetadata{Topics: m.topics}
	return &kmsg.JoinGroupRequest{
		Group: m.group, MemberID: m.id, InstanceID: m.instance, SessionTimeoutMillis: 600_000, RebalanceTimeoutMillis: 600_000,
		ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: subscription.AppendTo(nil)}},
	}
}

func (m *member) joined(resp kmsg.Response) {
	r := resp.(*kmsg.JoinGroupResponse)
	m.id, m.generation = r.MemberID, r.Generation
}

// sync assigns each of some members a byte of its own.
func (m member) sync(members ...member) *kmsg.SyncGroupRequest {
	r := &kmsg.SyncGroupRequest{Group: m.group, MemberID: m.id, InstanceID: m.instance, Generation: m.generation,
		ProtocolType: new("consumer"), Protocol: new("range")}
	for i, other := range members {
		r.GroupAssignment = append(r.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: other.id, MemberAssignment: []byte{'a' + byte(i)}})
	}
	return r
}

func (m member) heartbeat() *kmsg.HeartbeatRequest {
	return &kmsg.HeartbeatRequest{Group: m.group, MemberID: m.id, InstanceID: m.instance, Generation: m.generation}
}

func (m member) leave() *kmsg.LeaveGroupRequest {
	return &kmsg.LeaveGroupRequest{Group: m.group, MemberID: m.id, Members: []kmsg.LeaveGroupRequestMember{{MemberID: m.id, InstanceID: m.instance}}}
}

func describeGroup(group string) *kmsg.DescribeGroupsRequest {
	return &kmsg.DescribeGroupsRequest{Groups: []string{group}}
}

// introduce gets a member its id, in the versions where that is a step of its own.
func (s *session) introduce(m *member) {
	if s.since(kmsg.JoinGroup, 4) {
		m.joined(s.send("no member id", m.join()))
	}
}

func classicGroup(s *session) {
	a := member{group: s.name("g"), topics: []string{"t"}}
	b, lost := a, member{group: s.name("absent"), id: s.name("stranger")}
	s.send("an unknown group", lost.join())
	s.send("an unknown group", lost.sync())
	s.send("an unknown group", lost.heartbeat())
	s.send("an unknown group", lost.leave())
	s.send("an unknown group", describeGroup(lost.group))
	s.send("an unknown group", &kmsg.DeleteGroupsRequest{Groups: []string{lost.group}})
	s.send("an empty group id", member{}.join())
	s.send("an empty group id", member{}.sync())
	s.send("an empty group id", member{}.heartbeat())
	s.send("an empty group id", member{}.leave())
	s.send("too short a session", with(a.join(), func(r *kmsg.JoinGroupRequest) { r.SessionTimeoutMillis = 100 }))
	s.send("too long a session", with(a.join(), func(r *kmsg.JoinGroupRequest) { r.SessionTimeoutMillis = 1 << 30 }))
	s.send("no protocols", with(a.join(), func(r *kmsg.JoinGroupRequest) { r.Protocols = nil }))

	s.introduce(&a)
	a.joined(s.send("a first member", a.join()))
	s.send("before the sync", a.heartbeat())
	s.send("before the sync", describeGroup(a.group))
	s.send("a wrong generation", a.at(7).sync(a))
	s.send("an unknown member", a.called(lost.id).sync(a))
	if s.since(kmsg.SyncGroup, 5) {
		s.send("another protocol", with(a.sync(a), func(r *kmsg.SyncGroupRequest) { r.Protocol = new("sticky") }))
	}
	s.send("the leader", a.sync(a))
	s.send("a second time", a.sync())
	s.send("a stable group", a.heartbeat())
	s.send("a wrong generation", a.at(7).heartbeat())
	s.send("an unknown member", a.called(lost.id).heartbeat())
	s.send("an unknown member", a.called(lost.id).join())
	s.send("another protocol type", with(b.join(), func(r *kmsg.JoinGroupRequest) { r.ProtocolType = "connect" }))
	s.send("no common protocol", with(b.join(), func(r *kmsg.JoinGroupRequest) { r.Protocols[0].Name = "sticky" }))

	s.introduce(&b)
	second := s.start("a second member", b.join())
	s.until("a rebalance", func() bool { return hasError(s.ask(a.heartbeat()), kerr.RebalanceInProgress) })
	s.send("during a rebalance", a.sync(a))
	rejoined := s.ask(a.join())
	b.joined(second()) // first, so that the second member has its name
	s.record("the leader again", s.versioned(a.join()), rejoined, true)
	a.joined(rejoined)
	follower := s.start("a follower", b.sync())
	s.send("the leader of two", a.sync(a, b))
	follower()
	s.send("a follower again, unchanged", b.join())
	s.send("two members", with(describeGroup(a.group), func(r *kmsg.DescribeGroupsRequest) { r.IncludeAuthorizedOperations = true }))
	s.send("all groups", &kmsg.ListGroupsRequest{})
	s.send("by state", &kmsg.ListGroupsRequest{StatesFilter: []string{"STABLE"}})
	s.send("by another state", &kmsg.ListGroupsRequest{StatesFilter: []string{"Empty", "nonsense"}})
	s.send("by another type", &kmsg.ListGroupsRequest{TypesFilter: []string{"consumer"}})
	s.send("a group with members", &kmsg.DeleteGroupsRequest{Groups: []string{a.group}})

	s.send("an unknown member", a.called(lost.id).leave())
	s.send("a follower", b.leave())
	s.send("after another has left", a.heartbeat())
	s.send("during a rebalance", describeGroup(a.group))
	s.send("the last member", a.leave())
	s.send("after leaving", a.heartbeat())
	s.send("an empty group", describeGroup(a.group))
	s.send("an empty group", &kmsg.DeleteGroupsRequest{Groups: []string{a.group}})
	s.send("after a deletion", &kmsg.ListGroupsRequest{})
}

func staticMembers(s *session) {
	if !s.since(kmsg.JoinGroup, 5) {
		return
	}
	old := member{group: s.name("g"), instance: new("instance"), topics: []string{"t"}}
	next := old
	old.joined(s.send("a static member", old.join()))
	s.send("a static member", old.sync(old))
	next.joined(s.send("a static member's successor", next.join()))
	s.send("a static member's successor", next.sync())
	s.send("a replaced member", old.heartbeat())
	s.send("a replaced member", old.sync())
	s.send("a replaced member", old.join())
	s.send("a replaced member", old.leave())
	s.send("a static member", describeGroup(old.group))
	s.send("an unknown instance", member{group: old.group, instance: new("other")}.leave())
	s.send("by instance alone", next.called("").leave())
	s.send("an empty group", describeGroup(old.group))
}
