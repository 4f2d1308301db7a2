package group

import (
	"bytes"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/broker/internal/coordinator"
	"github.com/tarn/tarn/internal/limits"
)

// rebalance follows any change of membership. It opens the join phase, or ends
// it if nobody is missing.
func (g *classicGroup) rebalance(s *step) {
	if g.state != statePreparing {
		for _, member := range g.byArrival() {
			member.answerSync(s, SyncError(kerr.RebalanceInProgress))
		}
		delay := g.m.cfg.InitialRebalanceDelay.Milliseconds()
		if g.state == stateEmpty && delay > 0 {
			g.gather(s, delay, s.Now+g.rebalanceTimeout())
		} else {
			g.m.timers.Set(&g.phase, s.Now+g.rebalanceTimeout(), g.endJoin)
		}
		g.enter(s, statePreparing)
	}
	g.endJoinIfComplete(s)
}

// gather holds a new group's first join phase open for as long as members keep
// arriving, so that a fleet which starts together rebalances once.
func (g *classicGroup) gather(s *step, delay, deadline int64) {
	g.gathering = true
	arrivals := g.arrivals
	g.m.timers.Set(&g.phase, min(s.Now+delay, deadline), func(s *step) {
		if g.arrivals != arrivals && s.Now < deadline {
			g.gather(s, delay, deadline)
		} else {
			g.endJoin(s)
		}
	})
}

func (g *classicGroup) rebalanceTimeout() (longest int64) {
	for _, member := range g.members {
		longest = max(longest, int64(member.rebalanceTimeout))
	}
	return longest
}

func (g *classicGroup) endJoinIfComplete(s *step) {
	if g.state == statePreparing && !g.gathering && g.joined == len(g.members) && len(g.invited) == 0 {
		g.endJoin(s)
	}
}

// endJoin begins the next generation. Dynamic members that have not joined are
// dropped; static ones keep their place until their session ends.
func (g *classicGroup) endJoin(s *step) {
	g.m.timers.Stop(&g.phase)
	g.gathering = false
	for _, member := range g.byArrival() {
		if member.join == nil && member.instance == nil {
			g.drop(s, member)
		}
	}
	if g.joined == 0 && len(g.members) > 0 {
		// Nobody is here to lead. The floor keeps a zero timeout from spinning.
		g.m.timers.Set(&g.phase, s.Now+max(g.rebalanceTimeout(), limits.MinSessionTimeout.Milliseconds()), g.endJoin)
		return
	}

	g.generation++
	g.protocol = g.electProtocol()
	if len(g.members) == 0 {
		g.enter(s, stateEmpty)
		g.record(s)
		return
	}
	g.enter(s, stateCompleting)
	members := g.byArrival()
	for _, member := range members {
		if leader := g.members[g.leader]; leader == nil || leader.join == nil {
			g.leader = member.id
		}
	}
	for _, member := range members {
		member.synced = false
		if member.join != nil {
			g.answerJoin(s, member, g.joinAnswer(member))
			g.keepAlive(s, member)
		}
	}
	g.m.timers.Set(&g.phase, s.Now+g.rebalanceTimeout(), g.endSync)
}

// endSync drops the members that joined and never asked for their assignment.
func (g *classicGroup) endSync(s *step) {
	before := len(g.members)
	for _, member := range g.byArrival() {
		if !member.synced {
			g.drop(s, member)
		}
	}
	if len(g.members) < before {
		g.rebalance(s)
	}
}

// SyncError is the answer to a SyncGroup request that failed.
func SyncError(err error) *kmsg.SyncGroupResponse {
	answer := kmsg.NewPtrSyncGroupResponse()
	answer.ErrorCode = coordinator.Code(err)
	return answer
}

// Sync handles a SyncGroup request.
func (m *Machine) Sync(s *step, req *kmsg.SyncGroupRequest, reply coordinator.Reply[*kmsg.SyncGroupResponse]) {
	var err error
	switch g := m.groups[req.Group]; {
	case g == nil:
		err = kerr.UnknownMemberID
	case g.consumer != nil:
		err = g.consumer.syncClassic(s, req, reply)
	default:
		err = g.classic.sync(s, req, reply)
	}
	if err != nil {
		reply.Send(s, SyncError(err))
	}
}

func (g *classicGroup) sync(s *step, req *kmsg.SyncGroupRequest, reply syncReply) error {
	member, err := g.identifyAt(req.MemberID, req.InstanceID, req.Generation)
	switch {
	case err != nil:
		return err
	case req.ProtocolType != nil && *req.ProtocolType != g.protocolType, req.Protocol != nil && *req.Protocol != g.protocol:
		return kerr.InconsistentGroupProtocol
	case g.state == statePreparing:
		return kerr.RebalanceInProgress
	}
	if g.state == stateCompleting && member.id == g.leader {
		if err := g.assign(s, req.GroupAssignment); err != nil {
			return err
		}
	}
	member.answerSync(s, SyncError(kerr.RebalanceInProgress))
	member.sync, member.synced = reply, true
	if g.state == stateStable {
		g.deliver(s, member)
	}
	return nil
}

func (g *classicGroup) assign(s *step, assignments []kmsg.SyncGroupRequestGroupAssignment) error {
	size := 0
	for _, a := range assignments {
		size += len(a.MemberAssignment)
	}
	if size > limits.GroupBytes {
		return kerr.GroupMaxSizeReached
	}
	for _, member := range g.members {
		member.assignment = nil
	}
	for _, a := range assignments {
		if member := g.members[a.MemberID]; member != nil {
			member.assignment = bytes.Clone(a.MemberAssignment)
		}
	}
	g.enter(s, stateStable)
	g.record(s)
	for _, member := range g.byArrival() {
		if member.sync != nil {
			g.deliver(s, member)
		}
	}
	return nil
}

func (g *classicGroup) deliver(s *step, member *classicMember) {
	member.answerSync(s, syncAnswer(g.protocolType, g.protocol, member.assignment))
	g.keepAlive(s, member)
}

func syncAnswer(protocolType, protocol string, assignment []byte) *kmsg.SyncGroupResponse {
	answer := kmsg.NewPtrSyncGroupResponse()
	answer.ProtocolType, answer.Protocol, answer.MemberAssignment = &protocolType, &protocol, assignment
	return answer
}

// Heartbeat handles a Heartbeat request.
func (m *Machine) Heartbeat(s *step, req *kmsg.HeartbeatRequest) error {
	g := m.groups[req.Group]
	if g == nil {
		return kerr.UnknownMemberID
	}
	if g.consumer != nil {
		return g.consumer.heartbeatClassic(s, req)
	}
	member, err := g.classic.identifyAt(req.MemberID, req.InstanceID, req.Generation)
	if err != nil {
		return err
	}
	g.classic.keepAlive(s, member)
	if g.classic.state == statePreparing {
		return kerr.RebalanceInProgress
	}
	return nil
}

// Leave removes members from a group, and gives the outcome for each. An
// administrator may name a static member by its instance id alone.
func (m *Machine) Leave(s *step, groupID string, leavers []kmsg.LeaveGroupRequestMember) []kmsg.LeaveGroupResponseMember {
	g := m.groups[groupID]
	if g == nil {
		g = &group{classic: newClassicGroup(m, groupID)}
	}
	leave := g.classic.leave
	if g.consumer != nil {
		leave = g.consumer.leaveClassic
	}
	before := len(g.classic.members)
	var outcomes []kmsg.LeaveGroupResponseMember
	for _, leaver := range leavers {
		outcomes = append(outcomes, kmsg.LeaveGroupResponseMember{
			MemberID: leaver.MemberID, InstanceID: leaver.InstanceID,
			ErrorCode: coordinator.Code(leave(s, leaver.MemberID, leaver.InstanceID)),
		})
	}
	if g.consumer != nil {
		g.consumer.revertIfClassic(s)
	} else if len(g.classic.members) < before {
		g.classic.rebalance(s)
	} else {
		g.classic.endJoinIfComplete(s)
	}
	return outcomes
}

func (g *classicGroup) leave(s *step, id string, instance *string) error {
	if g.invited[id] != nil {
		g.uninvite(id)
		return nil
	}
	if id == "" && instance != nil && g.instances[*instance] != nil {
		id = g.instances[*instance].id
	}
	member, err := g.identify(id, instance)
	if err == nil {
		g.drop(s, member)
	}
	return err
}
