// Package group is Kafka's group coordinator, as a state machine for one
// partition of __consumer_offsets: classic groups, in which a member computes
// the assignment; consumer groups (KIP-848), in which the coordinator does; and
// committed offsets.
//
// Membership changes at once and is then recorded. Offsets change only when the
// log has accepted their records, through Apply, as they do during a load.
package group

import (
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/tarn/tarn/broker/internal/coordinator"
	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/internal/settings"
)

type step = coordinator.Step

// Topic is what a group needs to know of a topic.
type Topic struct {
	ID         ids.Topic
	Name       string
	Partitions int32
}

// Cluster is the machine's view of the cluster. It answers from memory.
type Cluster interface {
	TopicByName(name string) (Topic, bool)
	TopicByID(id ids.Topic) (Topic, bool)
	Topics() iter.Seq[Topic]
	GroupSettings(group string) settings.Group
}

// Config is what a machine takes from outside.
type Config struct {
	Cluster Cluster
	// Sees, if set, says which topics a client's regular expression may match.
	Sees func(client Client, topic string) bool
	// NewID returns a random id for a member.
	NewID func() string
	// InitialRebalanceDelay is how long an empty classic group waits for more
	// members after the first.
	InitialRebalanceDelay time.Duration
}

// Client is the sender of a request.
type Client struct {
	ID, Host string
	// User is kept only for a member with a regular expression.
	User string
}

// Machine holds the groups of one partition. It implements coordinator.Machine.
type Machine struct {
	cfg    Config
	timers coordinator.Timers
	sweep  coordinator.Timer
	groups map[string]*group

	// applied counts offset records, to order them as the log does.
	applied uint64
	// staging lists the groups in which a producer's open transaction has offsets.
	staging map[int64]map[string]struct{}
	// guards belong to commits whose transaction is being verified.
	guards map[int64]*Guard
}

// group is a name with offsets and, perhaps, members. One that only has offsets
// is an empty classic group with no protocol type.
type group struct {
	id      string
	offsets map[partition]offset
	staged  map[int64]map[partition]offset // by producer id

	classic *classicGroup
	// consumer is set for a consumer group, whose classic is then blank.
	consumer *consumerGroup
}

// New returns a machine with no groups.
func New(cfg Config) *Machine {
	return &Machine{
		cfg:     cfg,
		groups:  map[string]*group{},
		staging: map[int64]map[string]struct{}{},
		guards:  map[int64]*Guard{},
	}
}

// Timers implements coordinator.Machine.
func (m *Machine) Timers() *coordinator.Timers { return &m.timers }

// Start implements coordinator.Machine. Every member gets a whole session in
// which to find the new coordinator.
func (m *Machine) Start(s *step) {
	for _, g := range sorted(m.groups) {
		switch {
		case g.consumer != nil:
			g.consumer.resume(s)
		case g.classic.recorded || len(g.offsets)+len(g.staged) > 0:
			g.classic.resume(s)
		default:
			delete(m.groups, g.id)
		}
	}
	m.timers.Set(&m.sweep, s.Now+limits.CoordinatorSweepInterval.Milliseconds(), m.expire)
}

// admit refuses a group that is new, unless there is room for it.
func (m *Machine) admit(s *step, id string) error {
	switch {
	case m.groups[id] != nil:
		return nil
	case s.Full:
		return failf(coordinator.ErrFull, "The coordinator is past the limit CoordinatorMemory.")
	case len(m.groups) >= limits.ShardGroups:
		return failf(coordinator.ErrFull, "The coordinator is past the limit ShardGroups (%d).", limits.ShardGroups)
	}
	return nil
}

// ensure returns a group, which it creates if need be.
func (m *Machine) ensure(id string) *group {
	g := m.groups[id]
	if g == nil {
		g = &group{id: id, offsets: map[partition]offset{}, staged: map[int64]map[partition]offset{}, classic: newClassicGroup(m, id)}
		m.groups[id] = g
	}
	return g
}

func (g *group) empty() bool {
	if g.consumer != nil {
		return len(g.consumer.members) == 0
	}
	return g.classic.state == stateEmpty
}

// subscriptions reports the topics that the members read, if that can be known.
func (g *group) subscriptions() (topics map[string]bool, known bool) {
	if g.consumer != nil {
		return g.consumer.subscriptions(), true
	}
	return g.classic.subscriptions()
}

// forgetMembership leaves a group with only its offsets.
func (m *Machine) forgetMembership(s *step, g *group) {
	if g.consumer != nil {
		g.consumer.discard(s)
	} else {
		g.classic.discard(s)
	}
	g.classic, g.consumer = newClassicGroup(m, g.id), nil
}

func validID(id string) bool { return id != "" && len(id) <= limits.CoordinatorNameBytes }

// sorted lists a map's values by key, so that what follows is deterministic.
func sorted[V any](byID map[string]V) []V {
	values := make([]V, 0, len(byID))
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		values = append(values, byID[id])
	}
	return values
}

func text(s *string) string {
	if s == nil {
		return ""
	}
	return *s
}

func textOrNull(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}
