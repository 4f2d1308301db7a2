// Package placement decides which broker owns which partition. The decisions
// are pure functions of the cluster's state, and the controller applies them.
package placement

import (
	"cmp"
	"slices"

	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/metadata"
)

// Traffic is rebalanced only when the busiest broker is this far above the
// idlest, both in bytes a second and as a share of its own traffic. With a
// pause after each exchange, that keeps partitions from flapping.
const (
	leastGap      = limits.MiB
	leastGapShare = 0.3
)

// partition is a partition, with the broker that has it or is about to.
type partition struct {
	id     ids.Partition
	on     ids.Writer
	pinned bool
	// load is in bytes a second.
	load int64
}

type broker struct {
	id ids.Writer
	// movable holds its partitions that are not pinned, by topic, quietest last.
	movable map[ids.Topic][]*partition
	byTopic map[ids.Topic]int
	count   int
	load    int64
}

func (b *broker) add(p *partition) {
	if p.on = b.id; !p.pinned {
		b.movable[p.id.Topic] = append(b.movable[p.id.Topic], p)
	}
	b.byTopic[p.id.Topic]++
	b.count, b.load = b.count+1, b.load+p.load
}

// takeLast removes the last movable partition of a topic.
func (b *broker) takeLast(topic ids.Topic) *partition {
	list := b.movable[topic]
	p := list[len(list)-1]
	if b.movable[topic] = list[:len(list)-1]; len(list) == 1 {
		delete(b.movable, topic)
	}
	b.byTopic[topic]--
	b.count, b.load = b.count-1, b.load-p.load
	return p
}

// plan returns the fewest moves after which every partition is on one of the
// brokers, and their counts differ by at most one where pins allow. If nothing
// needs that and byTraffic is set, it evens out traffic.
func plan(writers []ids.Writer, partitions []partition, byTraffic bool) []metadata.Move {
	if len(writers) == 0 {
		return nil
	}
	brokers, byID := make([]*broker, len(writers)), map[ids.Writer]*broker{}
	for i, id := range writers {
		brokers[i] = &broker{id: id, movable: map[ids.Topic][]*partition{}, byTopic: map[ids.Topic]int{}}
		byID[id] = brokers[i]
	}
	placed := slices.Clone(partitions)
	order := make([]*partition, len(placed))
	for i := range placed {
		order[i] = &placed[i]
	}
	slices.SortStableFunc(order, func(a, b *partition) int { return cmp.Compare(b.load, a.load) })

	var homeless []*partition
	for _, p := range order {
		if b := byID[p.on]; b != nil {
			b.add(p)
		} else {
			homeless = append(homeless, p)
		}
	}
	for _, p := range homeless {
		p.pinned = false
		slices.MinFunc(brokers, func(a, b *broker) int {
			return cmp.Or(cmp.Compare(a.count, b.count), cmp.Compare(a.byTopic[p.id.Topic], b.byTopic[p.id.Topic]), cmp.Compare(a.load, b.load))
		}).add(p)
	}
	if moved := evenCounts(brokers); !moved && len(homeless) == 0 && byTraffic {
		evenTraffic(brokers)
	}

	var moves []metadata.Move
	for i, p := range placed {
		if p.on != partitions[i].on {
			moves = append(moves, metadata.Move{Partition: p.id, To: p.on})
		}
	}
	return moves
}

// evenCounts moves from the fullest broker to the emptiest, each time from the
// topic that they share worst, so that a new broker gets its part of every topic.
func evenCounts(brokers []*broker) (moved bool) {
	for ; ; moved = true {
		to := slices.MinFunc(brokers, func(a, b *broker) int { return cmp.Compare(a.count, b.count) })
		var from *broker
		for _, b := range brokers {
			if len(b.movable) > 0 && b.count > to.count+1 && (from == nil || b.count > from.count) {
				from = b
			}
		}
		if from == nil {
			return moved
		}
		var worst ids.Partition
		var worstShare float64
		for topic := range from.movable {
			share := float64(from.byTopic[topic]) / (float64(to.byTopic[topic]) + 1)
			if first := (ids.Partition{Topic: topic}); share > worstShare || share == worstShare && first.Compare(worst) < 0 {
				worst, worstShare = first, share
			}
		}
		to.add(from.takeLast(worst.Topic))
	}
}

// evenTraffic exchanges busy partitions of the busiest broker for quiet ones of
// the idlest. An exchange leaves the counts alone, so the two aims never fight.
func evenTraffic(brokers []*broker) {
	byLoad := func(a, b *broker) int { return cmp.Compare(a.load, b.load) }
	from, to := slices.MaxFunc(brokers, byLoad), slices.MinFunc(brokers, byLoad)
	gap := from.load - to.load
	if gap < leastGap || float64(gap) < leastGapShare*float64(from.load) {
		return
	}
	busy, quiet := from.quietestFirst(), to.quietestFirst()
	for i, enough := len(busy)-1, gap/4; i >= 0 && len(quiet) > 0 && gap > enough; i-- {
		// An exchange must be worth a move, and must not just turn the gap round.
		if shift := busy[i].load - quiet[0].load; shift > gap/50 && shift <= gap*2/3 {
			busy[i].on, quiet[0].on = to.id, from.id
			quiet, gap = quiet[1:], gap-2*shift
		}
	}
}

func (b *broker) quietestFirst() (all []*partition) {
	for _, list := range b.movable {
		all = append(all, list...)
	}
	slices.SortFunc(all, func(p, q *partition) int { return cmp.Or(cmp.Compare(p.load, q.load), p.id.Compare(q.id)) })
	return all
}
