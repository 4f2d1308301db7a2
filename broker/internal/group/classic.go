package group

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/broker/internal/coordinator"
)

// A classic group goes round these states:
//
//	Empty ──join──► PreparingRebalance ──all joined──► CompletingRebalance
//	  ▲               │       ▲    ▲                       │         │
//	  └──none joined──┘       │    └──join, leave, expiry──┘    leader syncs
//	                          └──────join, leave, expiry────── Stable ◄┘
//
// Only Empty and Stable are recorded. After a move in mid-rebalance, members
// find the generation before it, and join again.
const (
	stateEmpty      = "Empty"
	statePreparing  = "PreparingRebalance"
	stateCompleting = "CompletingRebalance"
	stateStable     = "Stable"
	stateDead       = "Dead"
)

// consumerProtocol is the protocol type whose metadata the coordinator can read.
const consumerProtocol = "consumer"

type (
	protocol  = kmsg.JoinGroupRequestProtocol
	joinReply = coordinator.Reply[*kmsg.JoinGroupResponse]
	syncReply = coordinator.Reply[*kmsg.SyncGroupResponse]
)

type classicGroup struct {
	m  *Machine
	id string

	state        string
	since        int64 // when the state began, or -1
	recorded     bool
	protocolType string
	protocol     string
	generation   int32
	leader       string

	members   map[string]*classicMember
	instances map[string]*classicMember // static members, by instance id
	// invited members have been given an id, and have yet to join with it.
	invited map[string]*coordinator.Timer
	// supporters counts the members that offer each protocol.
	supporters map[string]int
	bytes      int // of every member's protocols
	joined     int // members with a join waiting
	arrivals   int

	// gathering is set during the initial delay, which ends only by its timer.
	gathering bool
	phase     coordinator.Timer // ends the join phase or the sync phase
}

type classicMember struct {
	id               string
	instance         *string
	client           Client
	arrival          int
	sessionTimeout   int32
	rebalanceTimeout int32
	protocols        []protocol
	assignment       []byte

	join    joinReply
	sync    syncReply
	synced  bool // has sent SyncGroup in this generation
	session coordinator.Timer
}

func newClassicGroup(m *Machine, id string) *classicGroup {
	return &classicGroup{
		m: m, id: id, state: stateEmpty, since: -1,
		members:    map[string]*classicMember{},
		instances:  map[string]*classicMember{},
		invited:    map[string]*coordinator.Timer{},
		supporters: map[string]int{},
	}
}

func (g *classicGroup) enter(s *step, state string) { g.state, g.since = state, s.Now }

func (g *classicGroup) resume(s *step) {
	for _, member := range g.byArrival() {
		g.keepAlive(s, member)
	}
}

// discard ends the group's timers and removes its record.
func (g *classicGroup) discard(s *step) {
	g.m.timers.Stop(&g.phase)
	for _, timer := range g.invited {
		g.m.timers.Stop(timer)
	}
	for _, member := range g.members {
		g.m.timers.Stop(&member.session)
	}
	if g.recorded {
		s.Write(coordinator.Record{Key: classicKey(g.id)})
	}
}

func (g *classicGroup) byArrival() []*classicMember {
	return slices.SortedFunc(maps.Values(g.members), func(a, b *classicMember) int { return cmp.Compare(a.arrival, b.arrival) })
}

func (g *classicGroup) add(member *classicMember, protocols []protocol) {
	g.arrivals++
	member.arrival = g.arrivals
	g.members[member.id] = member
	if member.instance != nil {
		g.instances[*member.instance] = member
	}
	if g.leader == "" {
		g.leader = member.id
	}
	g.setProtocols(member, protocols)
}

// drop forgets a member, and fails whatever request it has waiting.
func (g *classicGroup) drop(s *step, member *classicMember) {
	g.failWaiting(s, member, kerr.UnknownMemberID)
	g.m.timers.Stop(&member.session)
	g.setProtocols(member, nil)
	delete(g.members, member.id)
	if member.instance != nil {
		delete(g.instances, *member.instance)
	}
	if g.leader == member.id {
		g.leader = ""
	}
}

func (g *classicGroup) failWaiting(s *step, member *classicMember, err error) {
	g.answerJoin(s, member, JoinError(member.id, err))
	member.answerSync(s, SyncError(err))
}

func (g *classicGroup) answerJoin(s *step, member *classicMember, answer *kmsg.JoinGroupResponse) {
	if member.join != nil {
		member.join.Send(s, answer)
		member.join = nil
		g.joined--
	}
}

func (member *classicMember) answerSync(s *step, answer *kmsg.SyncGroupResponse) {
	if member.sync != nil {
		member.sync.Send(s, answer)
		member.sync = nil
	}
}

// setProtocols takes a list from ownProtocols.
func (g *classicGroup) setProtocols(member *classicMember, protocols []protocol) {
	for _, p := range member.protocols {
		if g.supporters[p.Name]--; g.supporters[p.Name] == 0 {
			delete(g.supporters, p.Name)
		}
	}
	for _, p := range protocols {
		g.supporters[p.Name]++
	}
	g.bytes += protocolBytes(protocols) - protocolBytes(member.protocols)
	member.protocols = protocols
}

// ownProtocols copies a request's protocols out of its buffer, without repeats.
func ownProtocols(offered []protocol) []protocol {
	var own []protocol
	seen := map[string]bool{}
	for _, p := range offered {
		if !seen[p.Name] {
			seen[p.Name] = true
			own = append(own, protocol{Name: p.Name, Metadata: bytes.Clone(p.Metadata)})
		}
	}
	return own
}

func protocolBytes(protocols []protocol) (n int) {
	for _, p := range protocols {
		n += len(p.Name) + len(p.Metadata)
	}
	return n
}

func sameProtocols(a, b []protocol) bool {
	return slices.EqualFunc(a, b, func(p, q protocol) bool { return p.Name == q.Name && bytes.Equal(p.Metadata, q.Metadata) })
}

func metadataOf(protocols []protocol, name string) []byte {
	if i := slices.IndexFunc(protocols, func(p protocol) bool { return p.Name == name }); i >= 0 {
		return protocols[i].Metadata
	}
	return nil
}

// supports reports whether a joiner shares a protocol with every member.
func (g *classicGroup) supports(protocolType string, protocols []protocol) bool {
	if g.state == stateEmpty {
		return protocolType != "" && len(protocols) > 0
	}
	return protocolType == g.protocolType &&
		slices.ContainsFunc(protocols, func(p protocol) bool { return g.supporters[p.Name] == len(g.members) })
}

// electProtocol gives each member one vote, for its favourite among the
// protocols that all offer. A tie goes to the one that got there first.
func (g *classicGroup) electProtocol() (winner string) {
	votes, most := map[string]int{}, 0
	for _, member := range g.byArrival() {
		for _, p := range member.protocols {
			if g.supporters[p.Name] == len(g.members) {
				if votes[p.Name]++; votes[p.Name] > most {
					winner, most = p.Name, votes[p.Name]
				}
				break
			}
		}
	}
	return winner
}

// identify finds the member that sent a request.
func (g *classicGroup) identify(id string, instance *string) (*classicMember, error) {
	if instance != nil {
		switch holder := g.instances[*instance]; {
		case holder == nil:
			return nil, kerr.UnknownMemberID
		case holder.id != id:
			return nil, kerr.FencedInstanceID
		}
	}
	if member := g.members[id]; member != nil {
		return member, nil
	}
	return nil, kerr.UnknownMemberID
}

// identifyAt is identify for a request that names a generation.
func (g *classicGroup) identifyAt(id string, instance *string, generation int32) (*classicMember, error) {
	member, err := g.identify(id, instance)
	if err == nil && generation != g.generation {
		return nil, kerr.IllegalGeneration
	}
	return member, err
}

// keepAlive starts a member's session afresh. A member that is waiting for an
// answer cannot send heartbeats, so it does not expire.
func (g *classicGroup) keepAlive(s *step, member *classicMember) {
	g.m.timers.Set(&member.session, s.Now+int64(member.sessionTimeout), func(s *step) {
		if member.join != nil || member.sync != nil {
			g.keepAlive(s, member)
			return
		}
		g.drop(s, member)
		g.rebalance(s)
	})
}

func (g *classicGroup) subscriptions() (map[string]bool, bool) {
	if g.protocolType != consumerProtocol || len(g.members) > 0 && g.protocol == "" {
		return nil, false
	}
	topics := map[string]bool{}
	for _, member := range g.members {
		subscription, err := readSubscription(metadataOf(member.protocols, g.protocol))
		if err != nil {
			return nil, false
		}
		for _, topic := range subscription.Topics {
			topics[topic] = true
		}
	}
	return topics, true
}

func readSubscription(metadata []byte) (kmsg.ConsumerMemberMetadata, error) {
	subscription := kmsg.NewConsumerMemberMetadata()
	err := subscription.ReadFrom(metadata)
	return subscription, err
}

// admitCommit decides whether the sender may commit offsets.
func (g *classicGroup) admitCommit(s *step, c *Commit) error {
	if c.Generation < 0 && g.state == stateEmpty {
		return nil
	}
	if c.anonymous() {
		// A transactional producer need not know the consumer it commits for.
		if c.Producer != nil {
			return nil
		}
		return kerr.UnknownMemberID
	}
	member, err := g.identifyAt(c.MemberID, c.InstanceID, c.Generation)
	if err != nil || c.Producer != nil {
		return err
	}
	if g.state == stateCompleting {
		return kerr.RebalanceInProgress
	}
	g.keepAlive(s, member)
	return nil
}
