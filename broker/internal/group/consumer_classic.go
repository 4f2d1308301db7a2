package group

import (
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/internal/limits"
)

// A fleet changes protocol one process at a time. The first member to speak
// KIP-848 turns a classic group into a consumer group, and the last to leave
// turns it back. In between, classic members are told that somebody else leads,
// and get the coordinator's assignment. Their generation is their member epoch.

// convert makes sure that a group is a consumer group.
func (m *Machine) convert(s *step, g *group) error {
	if g.consumer != nil {
		return nil
	}
	classic, next := g.classic, newConsumerGroup(m, g.id)
	// As in Kafka, a new group starts at epoch 1 with an empty target.
	next.epoch = 1
	if !g.empty() {
		next.epoch = max(classic.generation, 1)
	}
	for _, former := range classic.byArrival() {
		member, ok := m.convertMember(classic, former)
		if !ok {
			return failf(kerr.GroupIDNotFound,
				"Group %s is a classic group whose members are not plain consumers, or use a custom assignor. Stop them to change its protocol.", g.id)
		}
		next.add(member)
	}
	for _, former := range classic.byArrival() {
		classic.failWaiting(s, former, kerr.RebalanceInProgress)
	}
	m.forgetMembership(s, g)
	g.consumer = next
	next.targetEpoch, next.topicsHash, next.changedAt = next.epoch, next.hashTopics(s.Now), s.Now
	next.recordEpoch(s)
	next.recordTargetEpoch(s)
	for _, member := range sorted(next.members) {
		next.recordMember(s, member)
		next.keepAlive(s, member)
	}
	return nil
}

func (m *Machine) convertMember(g *classicGroup, former *classicMember) (*consumerMember, bool) {
	subscription, err := readSubscription(former.protocols[0].Metadata)
	if err != nil || g.protocolType != consumerProtocol {
		return nil, false
	}
	var given kmsg.ConsumerMemberAssignment
	if len(former.assignment) > 0 && (given.ReadFrom(former.assignment) != nil || len(given.UserData) > 0) {
		return nil, false
	}
	member := &consumerMember{
		id: former.id, epoch: g.generation, previousEpoch: g.generation, assigned: assignment{}, target: assignment{},
		profile: profile{
			instance: former.instance, rack: subscription.Rack, client: former.client, topics: distinct(subscription.Topics),
			rebalanceTimeout: former.rebalanceTimeout, sessionTimeout: former.sessionTimeout, protocols: former.protocols,
		},
	}
	for _, t := range given.Topics {
		m.collect(member.assigned, t.Topic, t.Partitions, g.generation)
		m.collect(member.target, t.Topic, t.Partitions, 0)
	}
	// In a cooperative rebalance, a member may still hold more than it was given.
	if g.state != stateStable {
		for _, t := range subscription.OwnedPartitions {
			m.collect(member.assigned, t.Topic, t.Partitions, g.generation)
		}
	}
	return member, true
}

func (m *Machine) collect(into assignment, name string, indexes []int32, epoch int32) {
	if topic, ok := m.cfg.Cluster.TopicByName(name); ok {
		for _, index := range indexes {
			into[ids.Partition{Topic: topic.ID, Index: index}] = epoch
		}
	}
}

// revertIfClassic turns the group back once all its members are classic ones.
func (g *consumerGroup) revertIfClassic(s *step) {
	if len(g.members) == 0 {
		return
	}
	for _, member := range g.members {
		if !member.classic() {
			return
		}
	}
	classic := newClassicGroup(g.m, g.id)
	classic.protocolType = consumerProtocol
	for _, member := range sorted(g.members) {
		// Members keep committing at their own epoch until they join again. The
		// newest is the best guess; the others are told to start afresh.
		classic.generation = max(classic.generation, member.epoch)
		classic.add(&classicMember{
			id: member.id, instance: member.instance, client: member.client, assignment: g.classicAssignment(member),
			sessionTimeout: member.sessionTimeout, rebalanceTimeout: member.rebalanceTimeout,
		}, member.protocols)
	}
	classic.protocol = classic.electProtocol()
	classic.enter(s, stateStable)

	whole := g.m.groups[g.id]
	g.m.forgetMembership(s, whole)
	whole.classic = classic
	classic.record(s)
	classic.resume(s)
	classic.rebalance(s)
}

func (g *consumerGroup) classicAssignment(member *consumerMember) []byte {
	subscription, _ := readSubscription(member.protocols[0].Metadata)
	// Version 3 is the newest, and all have the same fields.
	given := kmsg.ConsumerMemberAssignment{Version: min(subscription.Version, 3)}
	for _, t := range member.assigned.byTopic() {
		if topic, ok := g.m.cfg.Cluster.TopicByID(t.id); ok {
			given.Topics = append(given.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: topic.Name, Partitions: t.indexes})
		}
	}
	return given.AppendTo(nil)
}

func offers(protocols []protocol, name string) bool {
	return slices.ContainsFunc(protocols, func(p protocol) bool { return p.Name == name })
}

// supports keeps the classic members able to form a classic group again.
func (g *consumerGroup) supports(j *joiner) bool {
	return j.ProtocolType == consumerProtocol && slices.ContainsFunc(j.protocols, func(p protocol) bool {
		for _, member := range g.members {
			if member.classic() && !offers(member.protocols, p.Name) {
				return false
			}
		}
		return true
	})
}

func (g *consumerGroup) joinClassic(s *step, j *joiner) error {
	if !g.supports(j) {
		return kerr.InconsistentGroupProtocol
	}
	subscription, err := readSubscription(j.protocols[0].Metadata)
	if err != nil {
		return kerr.InconsistentGroupProtocol
	}
	if protocolBytes(j.protocols) > limits.SubscriptionBytes {
		return kerr.GroupMaxSizeReached
	}
	if j.MemberID == "" && j.InstanceID == nil && j.Version >= 4 {
		j.reply.Send(s, JoinError(g.m.newMemberID(j), kerr.MemberIDRequired))
		return nil
	}
	member, err := g.enrolClassic(s, j)
	if err != nil {
		return err
	}
	owned := assignment{}
	for _, t := range subscription.OwnedPartitions {
		g.m.collect(owned, t.Topic, t.Partitions, 0)
	}
	g.update(s, member, profile{
		instance: member.instance, rack: subscription.Rack, client: j.client, topics: distinct(subscription.Topics),
		rebalanceTimeout: j.rebalanceTimeout(), sessionTimeout: j.SessionTimeoutMillis, protocols: j.protocols,
	}, owned)
	g.setDeadline(s, member)

	answer := kmsg.NewPtrJoinGroupResponse()
	answer.MemberID, answer.Generation = member.id, member.epoch
	answer.ProtocolType, answer.Protocol = new(consumerProtocol), new(j.protocols[0].Name)
	j.reply.Send(s, answer)
	g.revertIfClassic(s)
	return nil
}

func (g *consumerGroup) enrolClassic(s *step, j *joiner) (*consumerMember, error) {
	id := j.MemberID
	if id == "" {
		id = g.m.newMemberID(j)
	}
	switch {
	case j.MemberID != "" && (j.InstanceID != nil || g.members[id] != nil):
		return g.identify(id, j.InstanceID)
	case j.InstanceID != nil && g.instances[*j.InstanceID] != nil:
		return g.succeed(s, g.instances[*j.InstanceID], id), nil
	case len(id) > math.MaxInt16:
		return nil, kerr.UnknownMemberID
	case len(g.members) >= limits.GroupMembers:
		return nil, kerr.GroupMaxSizeReached
	}
	return &consumerMember{id: id, profile: profile{instance: j.InstanceID}}, nil
}

func (g *consumerGroup) identifyClassic(id string, instance *string, generation int32) (*consumerMember, error) {
	member, err := g.identify(id, instance)
	switch {
	case err != nil:
		return nil, err
	case !member.classic():
		return nil, kerr.UnknownMemberID
	case generation != member.epoch:
		return nil, kerr.IllegalGeneration
	}
	return member, nil
}

func (g *consumerGroup) syncClassic(s *step, req *kmsg.SyncGroupRequest, reply syncReply) error {
	member, err := g.identifyClassic(req.MemberID, req.InstanceID, req.Generation)
	if err != nil {
		return err
	}
	name := member.protocols[0].Name
	if req.ProtocolType != nil && *req.ProtocolType != consumerProtocol || req.Protocol != nil && *req.Protocol != name {
		return kerr.InconsistentGroupProtocol
	}
	// A member that must revoke learns which partitions from this answer.
	if member.epoch < g.epoch && member.state != memberRevoking {
		return kerr.RebalanceInProgress
	}
	g.m.timers.Stop(&member.deadline)
	g.keepAlive(s, member)
	reply.Send(s, syncAnswer(consumerProtocol, name, g.classicAssignment(member)))
	return nil
}

// heartbeatClassic asks the member to join whenever a join would move it on.
func (g *consumerGroup) heartbeatClassic(s *step, req *kmsg.HeartbeatRequest) error {
	member, err := g.identifyClassic(req.MemberID, req.InstanceID, req.Generation)
	if err != nil {
		return err
	}
	g.keepAlive(s, member)
	released := member.state == memberWaiting
	for p := range member.target {
		released = released && (g.owners[p] == nil || g.owners[p] == member)
	}
	if member.epoch == g.epoch && member.state != memberRevoking && !released {
		return nil
	}
	if !member.deadline.Running() {
		g.setDeadline(s, member)
	}
	return kerr.RebalanceInProgress
}

func (g *consumerGroup) leaveClassic(s *step, id string, instance *string) error {
	if id == "" && instance != nil && g.instances[*instance] != nil {
		id = g.instances[*instance].id
	}
	member, err := g.identify(id, instance)
	if err == nil {
		g.evict(s, member)
	}
	return err
}
