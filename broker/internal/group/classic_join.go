package group

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/broker/internal/coordinator"
	"github.com/tarn/tarn/internal/limits"
)

// JoinError is the answer to a JoinGroup request that failed.
func JoinError(memberID string, err error) *kmsg.JoinGroupResponse {
	answer := kmsg.NewPtrJoinGroupResponse()
	answer.ErrorCode, answer.MemberID, answer.Generation = coordinator.Code(err), memberID, -1
	return answer
}

// CheckJoin makes the checks of a JoinGroup request that need no state.
func CheckJoin(req *kmsg.JoinGroupRequest) error {
	switch session := int64(req.SessionTimeoutMillis); {
	case !validID(req.Group):
		return kerr.InvalidGroupID
	case session < limits.MinSessionTimeout.Milliseconds() || session > limits.MaxSessionTimeout.Milliseconds():
		return kerr.InvalidSessionTimeout
	case max(len(text(req.InstanceID)), len(req.ProtocolType)) > limits.CoordinatorNameBytes:
		return kerr.InvalidRequest
	}
	for _, p := range req.Protocols {
		if len(p.Name) > limits.CoordinatorNameBytes {
			return kerr.InvalidRequest
		}
	}
	return nil
}

// joiner is a JoinGroup request on its way through a group.
type joiner struct {
	*kmsg.JoinGroupRequest
	client    Client
	protocols []protocol
	reply     joinReply
}

func (j *joiner) rebalanceTimeout() int32 {
	if j.Version == 0 {
		return j.SessionTimeoutMillis
	}
	return j.RebalanceTimeoutMillis
}

// Join handles a JoinGroup request that has passed CheckJoin.
func (m *Machine) Join(s *step, client Client, req *kmsg.JoinGroupRequest, reply coordinator.Reply[*kmsg.JoinGroupResponse]) {
	j := &joiner{JoinGroupRequest: req, client: client, protocols: ownProtocols(req.Protocols), reply: reply}
	var err error
	switch g := m.groups[req.Group]; {
	case g != nil && g.consumer != nil && !g.empty():
		err = g.consumer.joinClassic(s, j)
	case (g == nil || g.consumer != nil) && req.MemberID != "":
		err = kerr.UnknownMemberID
	default:
		if err = m.admit(s, req.Group); err != nil {
			break
		}
		if g = m.ensure(req.Group); g.consumer != nil {
			m.forgetMembership(s, g)
		}
		err = g.classic.join(s, j)
	}
	if err != nil {
		reply.Send(s, JoinError(req.MemberID, err))
	}
}

func (g *classicGroup) join(s *step, j *joiner) error {
	if !g.supports(j.ProtocolType, j.protocols) {
		return kerr.InconsistentGroupProtocol
	}
	member, invitation := g.members[j.MemberID], g.invited[j.MemberID]
	if j.MemberID == "" && j.InstanceID != nil {
		member = g.instances[*j.InstanceID]
	}
	growth := protocolBytes(j.protocols)
	if member != nil {
		growth -= protocolBytes(member.protocols)
	}
	full := member == nil && j.MemberID == "" && len(g.members)+len(g.invited) >= limits.GroupMembers
	if full || growth > 0 && g.bytes+growth > limits.GroupBytes {
		return kerr.GroupMaxSizeReached
	}

	switch {
	case j.MemberID == "" && member != nil:
		g.replace(s, member, j)
	case j.MemberID == "" && j.InstanceID == nil && j.Version >= 4:
		g.invite(s, j)
	case j.MemberID == "":
		g.admit(s, g.m.newMemberID(j), j)
	case invitation != nil && j.InstanceID == nil:
		g.uninvite(j.MemberID)
		g.admit(s, j.MemberID, j)
	default:
		return g.rejoin(s, j)
	}
	return nil
}

func (m *Machine) newMemberID(j *joiner) string {
	prefix := j.client.ID
	if j.InstanceID != nil {
		prefix = *j.InstanceID
	}
	return prefix[:min(len(prefix), limits.CoordinatorNameBytes)] + "-" + m.cfg.NewID()
}

// invite hands out a member id, so that a client which retries its join does
// not leave a trail of members behind (KIP-394).
func (g *classicGroup) invite(s *step, j *joiner) {
	id := g.m.newMemberID(j)
	g.invited[id] = new(coordinator.Timer)
	g.m.timers.Set(g.invited[id], s.Now+int64(j.SessionTimeoutMillis), func(s *step) {
		g.uninvite(id)
		g.endJoinIfComplete(s)
	})
	j.reply.Send(s, JoinError(id, kerr.MemberIDRequired))
}

func (g *classicGroup) uninvite(id string) {
	g.m.timers.Stop(g.invited[id])
	delete(g.invited, id)
}

func (g *classicGroup) admit(s *step, id string, j *joiner) {
	if len(g.members) == 0 {
		g.protocolType = j.ProtocolType
	}
	member := &classicMember{id: id, instance: j.InstanceID, client: j.client}
	g.add(member, j.protocols)
	g.await(s, member, j)
	g.rebalance(s)
}

// await takes a member's terms, and holds its request until the join phase ends.
func (g *classicGroup) await(s *step, member *classicMember, j *joiner) {
	g.answerJoin(s, member, JoinError(member.id, kerr.RebalanceInProgress))
	g.setProtocols(member, j.protocols)
	member.sessionTimeout, member.rebalanceTimeout = j.SessionTimeoutMillis, j.rebalanceTimeout()
	member.join = j.reply
	g.joined++
	g.keepAlive(s, member)
}

func (g *classicGroup) rejoin(s *step, j *joiner) error {
	member, err := g.identify(j.MemberID, j.InstanceID)
	if err != nil {
		return err
	}
	// A member that repeats itself has only lost an answer. The leader of a
	// stable group is the exception: that is how it asks to assign again.
	repeat := g.state == stateCompleting || g.state == stateStable && member.id != g.leader
	if repeat && sameProtocols(member.protocols, j.protocols) {
		j.reply.Send(s, g.joinAnswer(member))
		return nil
	}
	g.await(s, member, j)
	g.rebalance(s)
	return nil
}

// replace gives a static member's place to its new process, and fences the old
// one. A stable group goes on without a rebalance (KIP-345).
func (g *classicGroup) replace(s *step, member *classicMember, j *joiner) {
	g.failWaiting(s, member, kerr.FencedInstanceID)
	formerLeader := g.leader
	leads := member.id == g.leader
	delete(g.members, member.id)
	member.id, member.client = g.m.newMemberID(j), j.client
	g.members[member.id] = member
	if leads {
		g.leader = member.id
	}
	g.await(s, member, j)
	if g.state != stateStable || g.electProtocol() != g.protocol {
		g.rebalance(s)
		return
	}

	g.record(s)
	answer := g.joinAnswer(member)
	if j.Version >= 9 {
		answer.SkipAssignment = leads
	} else {
		// An older client would assign if it knew that it leads (KIP-814).
		answer.LeaderID, answer.Members = formerLeader, nil
	}
	g.answerJoin(s, member, answer)
}

func (g *classicGroup) joinAnswer(to *classicMember) *kmsg.JoinGroupResponse {
	answer := kmsg.NewPtrJoinGroupResponse()
	answer.Generation, answer.LeaderID, answer.MemberID = g.generation, g.leader, to.id
	answer.ProtocolType, answer.Protocol = new(g.protocolType), new(g.protocol)
	if to.id == g.leader {
		for _, member := range g.byArrival() {
			answer.Members = append(answer.Members, kmsg.JoinGroupResponseMember{
				MemberID: member.id, InstanceID: member.instance, ProtocolMetadata: metadataOf(member.protocols, g.protocol),
			})
		}
	}
	return answer
}
