package group

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/internal/limits"
)

// hurryMs is the heartbeat interval of a member that waits for partitions, so
// that they lie idle only briefly after their last owner lets go.
const hurryMs = 500

// failure is a Kafka error with words for the client.
type failure struct {
	code    *kerr.Error
	message string
}

func (f *failure) Error() string { return f.message }
func (f *failure) Unwrap() error { return f.code }

func failf(code *kerr.Error, format string, args ...any) error {
	return &failure{code: code, message: fmt.Sprintf(format, args...)}
}

// Message is what an error has to say beyond its code, or nil.
func Message(err error) *string {
	if f, ok := errors.AsType[*failure](err); ok {
		return &f.message
	}
	return nil
}

// CheckConsumerHeartbeat makes the checks of a ConsumerGroupHeartbeat request
// that need no state.
func CheckConsumerHeartbeat(req *kmsg.ConsumerGroupHeartbeatRequest) error {
	blank := func(s *string) bool { return s != nil && strings.TrimSpace(*s) == "" }
	joining := req.MemberEpoch == epochJoin
	var fault string
	switch {
	case blank(&req.MemberID) && (req.Version >= 1 || req.MemberEpoch > 0 || req.MemberEpoch == epochLeave):
		fault = "MemberId can't be empty."
	case blank(&req.Group):
		fault = "GroupId can't be empty."
	case blank(req.InstanceID):
		fault = "InstanceId can't be empty."
	case blank(req.RackID):
		fault = "RackId can't be empty."
	case max(len(req.Group), len(req.MemberID), len(text(req.InstanceID)), len(text(req.RackID)), len(text(req.SubscribedTopicRegex))) > limits.CoordinatorNameBytes:
		fault = fmt.Sprintf("Ids and expressions can have at most %d bytes.", limits.CoordinatorNameBytes)
	case nameBytes(req.SubscribedTopicNames) > limits.SubscriptionBytes:
		fault = fmt.Sprintf("The subscribed topics' names can have at most %d bytes in all.", limits.SubscriptionBytes)
	case joining && req.RebalanceTimeoutMillis == -1:
		fault = "A joining member must give RebalanceTimeoutMs."
	case joining && (req.Topics == nil || len(req.Topics) > 0):
		fault = "A joining member must give an empty list of TopicPartitions."
	case joining && req.SubscribedTopicNames == nil && req.SubscribedTopicRegex == nil:
		fault = "A joining member must give SubscribedTopicNames or SubscribedTopicRegex."
	case req.MemberEpoch == epochAway && req.InstanceID == nil:
		fault = "InstanceId can't be null."
	case req.MemberEpoch < epochAway:
		fault = "MemberEpoch is invalid."
	case req.ServerAssignor != nil && assignors[*req.ServerAssignor] == nil:
		return failf(kerr.UnsupportedAssignor, "There is no assignor %q: use uniform or range.", *req.ServerAssignor)
	}
	if fault != "" {
		return failf(kerr.InvalidRequest, "%s", fault)
	}
	if expr := text(req.SubscribedTopicRegex); expr != "" {
		if _, err := compilePattern(expr); err != nil {
			return failf(kerr.InvalidRegularExpression, "SubscribedTopicRegex is not in RE2 syntax: %v.", err)
		}
	}
	return nil
}

func nameBytes(names []string) (n int) {
	for _, name := range names {
		n += len(name) + 1
	}
	return n
}

// ConsumerHeartbeat handles a request that has passed CheckConsumerHeartbeat.
func (m *Machine) ConsumerHeartbeat(s *step, client Client, req *kmsg.ConsumerGroupHeartbeatRequest) (*kmsg.ConsumerGroupHeartbeatResponse, error) {
	if req.MemberEpoch == epochJoin {
		if err := m.admit(s, req.Group); err != nil {
			return nil, err
		}
		if err := m.convert(s, m.ensure(req.Group)); err != nil {
			return nil, err
		}
	}
	g, err := m.consumerGroup(req.Group)
	if err != nil {
		return nil, err
	}
	answer := kmsg.NewPtrConsumerGroupHeartbeatResponse()
	if req.MemberEpoch < 0 {
		answer.MemberID, answer.MemberEpoch = &req.MemberID, req.MemberEpoch
		return answer, g.leave(s, req)
	}

	owned := ownedPartitions(req.Topics)
	var member *consumerMember
	if req.MemberEpoch == epochJoin {
		member, err = g.enrol(s, req)
	} else if member, err = g.identify(req.MemberID, req.InstanceID); err == nil {
		err = member.checkEpoch(req.MemberEpoch, owned)
	}
	if err != nil {
		return nil, err
	}
	before, missed := member.assigned, req.MemberEpoch != member.epoch
	g.update(s, member, member.amended(client, req), owned)

	_, interval := g.intervals()
	if member.state == memberWaiting {
		interval = hurryMs
	}
	answer.MemberID, answer.MemberEpoch, answer.HeartbeatIntervalMillis = new(member.id), member.epoch, int32(interval)
	// A client sends everything after an error, when it may have missed an answer.
	full := req.RebalanceTimeoutMillis != -1 && owned != nil && (req.SubscribedTopicNames != nil || req.SubscribedTopicRegex != nil)
	if full || missed || !before.same(member.assigned) {
		answer.Assignment = &kmsg.ConsumerGroupHeartbeatResponseAssignment{}
		for _, t := range member.assigned.byTopic() {
			answer.Assignment.Topics = append(answer.Assignment.Topics, kmsg.ConsumerGroupHeartbeatResponseAssignmentTopic{TopicID: t.id, Partitions: t.indexes})
		}
	}
	return answer, nil
}

func (m *Machine) consumerGroup(id string) (*consumerGroup, error) {
	switch g := m.groups[id]; {
	case g == nil:
		return nil, failf(kerr.GroupIDNotFound, "Group %s not found.", id)
	case g.consumer == nil:
		return nil, failf(kerr.GroupIDNotFound, "Group %s is not a consumer group.", id)
	default:
		return g.consumer, nil
	}
}

func ownedPartitions(topics []kmsg.ConsumerGroupHeartbeatRequestTopic) assignment {
	if topics == nil {
		return nil
	}
	owned := assignment{}
	for _, t := range topics {
		for _, index := range t.Partitions {
			owned[ids.Partition{Topic: t.TopicID, Index: index}] = 0
		}
	}
	return owned
}

// enrol finds or makes the member for a join. A new one enters the group in update.
func (g *consumerGroup) enrol(s *step, req *kmsg.ConsumerGroupHeartbeatRequest) (*consumerMember, error) {
	id := req.MemberID
	if id == "" {
		id = g.m.cfg.NewID()
	}
	member, holder := g.members[id], g.instances[text(req.InstanceID)]
	if req.InstanceID == nil {
		holder = nil
	}
	switch {
	case member != nil && req.InstanceID != nil && member != holder:
		return nil, failf(kerr.InvalidRequest, "Member %s cannot change its instance id.", id)
	case holder != nil && (holder.epoch == epochAway || holder.classic()):
		return g.succeed(s, holder, id), nil
	case member != nil:
		return member, nil
	case holder != nil:
		return nil, failf(kerr.UnreleasedInstanceID, "Instance id %s still belongs to member %s.", *req.InstanceID, holder.id)
	case len(g.members) >= limits.GroupMembers:
		return nil, failf(kerr.GroupMaxSizeReached, "A group can have at most %d members.", limits.GroupMembers)
	}
	return &consumerMember{id: id, profile: profile{instance: req.InstanceID}}, nil
}

// checkEpoch also accepts the epoch before the member's, whose last answer may
// have been lost, provided that it holds nothing it should not.
func (member *consumerMember) checkEpoch(epoch int32, owned assignment) error {
	if epoch == member.epoch {
		return nil
	}
	harmless := epoch < member.epoch && epoch == member.previousEpoch && owned != nil
	for p := range owned {
		harmless = harmless && (member.assigned.has(p) || member.revoking.has(p))
	}
	if harmless {
		return nil
	}
	return failf(kerr.FencedMemberEpoch, "The member's epoch is %d, not %d. It must give up its partitions and join again.", member.epoch, epoch)
}

// amended applies a heartbeat, in which a null field means no change.
func (p profile) amended(client Client, req *kmsg.ConsumerGroupHeartbeatRequest) profile {
	if req.MemberEpoch == epochJoin {
		p = profile{instance: p.instance}
	}
	p.client, p.protocols, p.sessionTimeout = client, nil, 0
	if req.RackID != nil {
		p.rack = req.RackID
	}
	if req.RebalanceTimeoutMillis != -1 {
		p.rebalanceTimeout = req.RebalanceTimeoutMillis
	}
	if req.SubscribedTopicNames != nil {
		p.topics = distinct(req.SubscribedTopicNames)
	}
	if req.SubscribedTopicRegex != nil {
		p.regex = *req.SubscribedTopicRegex
	}
	if req.ServerAssignor != nil {
		p.assignor = *req.ServerAssignor
	}
	if p.regex == "" {
		p.client.User = ""
	}
	return p
}

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

func (g *consumerGroup) leave(s *step, req *kmsg.ConsumerGroupHeartbeatRequest) error {
	member, err := g.identify(req.MemberID, req.InstanceID)
	if err != nil {
		return err
	}
	if req.MemberEpoch == epochLeave {
		g.evict(s, member)
		g.revertIfClassic(s)
		return nil
	}
	// It keeps its partitions for the rest of its session. Its successor starts
	// again from epoch zero, and so does the age of each partition.
	g.m.timers.Stop(&member.deadline)
	g.disclaim(member)
	member.epoch, member.state, member.revoking = epochAway, memberStable, nil
	for p := range member.assigned {
		member.assigned[p] = epochJoin
	}
	g.claim(member)
	g.recordAssignment(s, member)
	return nil
}

func (g *consumerGroup) admitCommit(c *Commit) error {
	if c.Generation < 0 && len(g.members) == 0 || c.Producer != nil && c.anonymous() {
		return nil
	}
	member := g.members[c.MemberID]
	switch {
	case member == nil:
		return kerr.UnknownMemberID
	case !c.KnowsEpochs && c.Producer == nil && !member.classic():
		return kerr.UnsupportedVersion
	case c.Generation == member.epoch:
		return nil
	case c.Generation < member.epoch && member.hasHeldSince(c.Generation, c.offsets):
		return nil
	case c.KnowsEpochs && !member.classic():
		return kerr.StaleMemberEpoch
	default:
		return kerr.IllegalGeneration
	}
}

// hasHeldSince lets a commit through that merely crossed with a new epoch (KIP-1251).
func (member *consumerMember) hasHeldSince(epoch int32, offsets []commitOffset) bool {
	for _, o := range offsets {
		p := ids.Partition{Topic: o.topic.ID, Index: o.index}
		since, ok := member.assigned[p]
		if !ok {
			since, ok = member.revoking[p]
		}
		if o.unknown == nil && (!ok || epoch < since) {
			return false
		}
	}
	return true
}

func (g *consumerGroup) admitFetch(memberID *string, epoch int32) error {
	if memberID == nil && epoch < 0 {
		return nil
	}
	switch member := g.members[text(memberID)]; {
	case member == nil:
		return kerr.UnknownMemberID
	case epoch == member.epoch:
		return nil
	case member.classic():
		return kerr.IllegalGeneration
	default:
		return kerr.StaleMemberEpoch
	}
}
