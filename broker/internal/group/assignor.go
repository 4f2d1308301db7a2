package group

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"github.com/tarn/tarn/internal/ids"
)

// assignment is a set of partitions. In a member's current assignment, each
// maps to the member epoch at which the member got it.
type assignment map[ids.Partition]int32

func (a assignment) sorted() []ids.Partition {
	return slices.SortedFunc(maps.Keys(a), ids.Partition.Compare)
}

func (a assignment) has(p ids.Partition) bool {
	_, ok := a[p]
	return ok
}

func (a assignment) same(b assignment) bool {
	return maps.EqualFunc(a, b, func(int32, int32) bool { return true })
}

type topicPartitions struct {
	id      ids.Topic
	indexes []int32
}

func (a assignment) byTopic() (topics []topicPartitions) {
	for _, p := range a.sorted() {
		if len(topics) == 0 || topics[len(topics)-1].id != p.Topic {
			topics = append(topics, topicPartitions{id: p.Topic})
		}
		last := &topics[len(topics)-1]
		last.indexes = append(last.indexes, p.Index)
	}
	return topics
}

// subscriber is a member as an assignor sees it.
type subscriber struct {
	topics   map[ids.Topic]bool
	previous assignment
	share    []ids.Partition // the result
}

// An assignor gives every partition of the topics to exactly one of its
// subscribers. Subscribers come in an order that a restart of a static member
// does not change.
type assignor func(topics []Topic, subscribers []*subscriber)

const defaultAssignor = "uniform"

var assignors = map[string]assignor{defaultAssignor: assignUniformly, "range": assignRanges}

func subscribersOf(topic ids.Topic, all []*subscriber) []*subscriber {
	return slices.DeleteFunc(slices.Clone(all), func(s *subscriber) bool { return !s.topics[topic] })
}

// assignRanges cuts each topic into runs, so that topics with equally many
// partitions and the same subscribers are read side by side, as joins need.
func assignRanges(topics []Topic, all []*subscriber) {
	for _, topic := range topics {
		subscribers := subscribersOf(topic.ID, all)
		next := int32(0)
		for i, s := range subscribers {
			left := int32(len(subscribers) - i)
			for end := next + (topic.Partitions-next+left-1)/left; next < end; next++ {
				s.share = append(s.share, ids.Partition{Topic: topic.ID, Index: next})
			}
		}
	}
}

// assignUniformly leaves partitions where they are, gives the rest to the
// lightest subscribers, and then moves partitions until no subscriber could pass
// one to another that has at least two fewer.
func assignUniformly(topics []Topic, all []*subscriber) {
	sizes, readers := map[ids.Topic]int32{}, map[ids.Topic]int{}
	for _, topic := range topics {
		sizes[topic.ID] = topic.Partitions
	}
	taken := assignment{}
	for _, s := range all {
		for topic := range s.topics {
			readers[topic]++
		}
		for _, p := range s.previous.sorted() {
			if s.topics[p.Topic] && p.Index >= 0 && p.Index < sizes[p.Topic] && !taken.has(p) {
				taken[p] = 0
				s.share = append(s.share, p)
			}
		}
	}

	order := byLoad(slices.Clone(all))
	slices.SortStableFunc(order, func(a, b *subscriber) int { return cmp.Compare(len(a.share), len(b.share)) })
	// Topics with the least choice go first, and the others fill in around them.
	for _, topic := range slices.SortedFunc(slices.Values(topics), func(a, b Topic) int {
		return cmp.Or(cmp.Compare(readers[a.ID], readers[b.ID]), bytes.Compare(a.ID[:], b.ID[:]))
	}) {
		for index := range topic.Partitions {
			if p := (ids.Partition{Topic: topic.ID, Index: index}); !taken.has(p) {
				order.give(slices.IndexFunc(order, func(s *subscriber) bool { return s.topics[topic.ID] }), p)
			}
		}
	}

	// Every move lowers the sum of the squares of the loads, so this ends.
	for moved := true; moved; {
		moved = false
		for donor := len(order) - 1; donor > 0; {
			if order.shed(donor) {
				moved = true
			} else {
				donor--
			}
		}
	}
}

// byLoad keeps subscribers in order, the lightest first.
type byLoad []*subscriber

func (o byLoad) give(i int, p ids.Partition) {
	o[i].share = append(o[i].share, p)
	for ; i+1 < len(o) && len(o[i].share) > len(o[i+1].share); i++ {
		o[i], o[i+1] = o[i+1], o[i]
	}
}

// shed moves one of a subscriber's partitions to the lightest that can take it,
// if that evens things out.
func (o byLoad) shed(i int) bool {
	donor := o[i]
	for j := 0; len(o[j].share)+1 < len(donor.share); j++ {
		for k, p := range slices.Backward(donor.share) {
			if !o[j].topics[p.Topic] {
				continue
			}
			donor.share = slices.Delete(donor.share, k, k+1)
			for ; len(o[i].share) < len(o[i-1].share); i-- {
				o[i], o[i-1] = o[i-1], o[i]
			}
			o.give(j, p)
			return true
		}
	}
	return false
}
