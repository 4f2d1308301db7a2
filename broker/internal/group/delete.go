package group

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/broker/internal/coordinator"
	"github.com/tarn/tarn/internal/limits"
)

// Delete removes an empty group and its offsets.
func (m *Machine) Delete(s *step, id string) error {
	g := m.groups[id]
	if g == nil {
		return kerr.GroupIDNotFound
	}
	if !g.empty() {
		return kerr.NonEmptyGroup
	}
	all := maps.Clone(g.offsets)
	for _, staged := range g.staged {
		maps.Copy(all, staged)
	}
	for _, p := range slices.SortedFunc(maps.Keys(all), partition.compare) {
		g.deleteOffset(s, p)
	}
	m.forgetMembership(s, g)
	delete(m.groups, id)
	return nil
}

// DeleteOffsets removes a group's offsets, except on topics that its members read.
func (m *Machine) DeleteOffsets(s *step, req *kmsg.OffsetDeleteRequest) ([]kmsg.OffsetDeleteResponseTopic, error) {
	g := m.groups[req.Group]
	if g == nil {
		return nil, kerr.GroupIDNotFound
	}
	if !g.empty() && g.consumer == nil && g.classic.protocolType != consumerProtocol {
		return nil, kerr.NonEmptyGroup
	}
	subscribed, known := g.subscriptions()
	var topics []kmsg.OffsetDeleteResponseTopic
	for _, t := range req.Topics {
		topic, _ := m.cfg.Cluster.TopicByName(t.Topic)
		answer := kmsg.OffsetDeleteResponseTopic{Topic: t.Topic}
		for _, wanted := range t.Partitions {
			var err error
			p := partition{t.Topic, wanted.Partition}
			switch _, committed := g.offsets[p]; {
			case p.index < 0 || p.index >= topic.Partitions:
				err = kerr.UnknownTopicOrPartition
			case subscribed[p.topic] || !known && !g.empty():
				err = kerr.GroupSubscribedToTopic
			case committed || g.unstable(p):
				g.deleteOffset(s, p)
			}
			answer.Partitions = append(answer.Partitions, kmsg.OffsetDeleteResponseTopicPartition{Partition: p.index, ErrorCode: coordinator.Code(err)})
		}
		topics = append(topics, answer)
	}
	return topics, nil
}

func (g *group) deleteOffset(s *step, p partition) {
	g.forgetOffset(p)
	s.Write(coordinator.Record{Key: offsetKey(g.id, p)})
}

// expire removes offsets that have expired or lost their topic, and then empty
// groups that have none left. A large sweep takes several steps.
func (m *Machine) expire(s *step) {
	for _, g := range sorted(m.groups) {
		for _, p := range m.deadOffsets(s.Now, g) {
			if len(s.Records) >= limits.CoordinatorSweepRecords {
				break
			}
			g.deleteOffset(s, p)
		}
		if len(s.Records) >= limits.CoordinatorSweepRecords {
			m.timers.Set(&m.sweep, s.Now, m.expire)
			return
		}
		if g.empty() && len(g.offsets)+len(g.staged)+len(g.classic.invited) == 0 && g.idleSince()+emptyGroupGraceMs <= s.Now {
			m.forgetMembership(s, g)
			delete(m.groups, g.id)
		}
	}
	m.timers.Set(&m.sweep, s.Now+limits.CoordinatorSweepInterval.Milliseconds(), m.expire)
}

// emptyGroupGraceMs is how long tools can still see a group that has neither
// members nor offsets. Kafka sweeps this often.
const emptyGroupGraceMs = 10 * 60 * 1000

// idleSince is when an empty group lost its last member, or -1.
func (g *group) idleSince() int64 {
	if g.consumer != nil {
		return g.consumer.changedAt
	}
	return g.classic.since
}

// deadOffsets follows KIP-211: an offset lives while a member may be reading
// its topic, and for the retention after its commit and the last member's exit.
func (m *Machine) deadOffsets(now int64, g *group) (dead []partition) {
	if len(g.offsets) == 0 {
		return nil
	}
	subscribed, known := g.subscriptions()
	settled := g.empty() || known && (g.consumer != nil || g.classic.state == stateStable)
	for p, o := range g.offsets {
		deadline := o.expiresAt
		if deadline == -1 {
			deadline = o.committedAt + limits.OffsetRetention.Milliseconds()
			if g.empty() {
				deadline = max(deadline, g.idleSince()+limits.OffsetRetention.Milliseconds())
			}
		}
		expired := settled && !subscribed[p.topic] && deadline <= now
		if (expired || !m.current(p, o)) && !g.unstable(p) {
			dead = append(dead, p)
		}
	}
	slices.SortFunc(dead, partition.compare)
	return dead
}
