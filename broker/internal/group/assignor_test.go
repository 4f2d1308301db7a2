package group

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/internal/ids"
)

func randomGroup(seed uint64, alike bool) (topics []Topic, subscribers []*subscriber) {
	r := rand.New(rand.NewPCG(seed, 0))
	for i := range 1 + r.IntN(6) {
		topics = append(topics, Topic{ID: ids.Topic{byte(i)}, Partitions: 1 + r.Int32N(20)})
	}
	for i := range 1 + r.IntN(8) {
		s := &subscriber{topics: map[ids.Topic]bool{}, previous: assignment{}}
		for _, topic := range topics {
			if alike || i == 0 || r.IntN(2) == 0 {
				s.topics[topic.ID] = true
			}
			// What went before may overlap, and may no longer exist.
			s.previous[ids.Partition{Topic: topic.ID, Index: r.Int32N(25)}] = 0
		}
		subscribers = append(subscribers, s)
	}
	return topics, subscribers
}

func TestEveryPartitionGoesToOneSubscriber(t *testing.T) {
	for name, assign := range assignors {
		for seed := range uint64(300) {
			topics, subscribers := randomGroup(seed, false)
			assign(topics, subscribers)
			want, got := map[ids.Partition]int{}, map[ids.Partition]int{}
			for _, topic := range topics {
				for index := range topic.Partitions {
					want[ids.Partition{Topic: topic.ID, Index: index}] = 1
				}
			}
			for _, s := range subscribers {
				for _, p := range s.share {
					require.True(t, s.topics[p.Topic], "%s, seed %d", name, seed)
					got[p]++
				}
			}
			require.Equal(t, want, got, "%s, seed %d", name, seed)
		}
	}
}

func TestUniformLeavesNoMoveThatWouldEvenTheLoad(t *testing.T) {
	for seed := range uint64(300) {
		topics, subscribers := randomGroup(seed, seed%2 == 0)
		assignUniformly(topics, subscribers)
		for _, donor := range subscribers {
			for _, p := range donor.share {
				for _, other := range subscribersOf(p.Topic, subscribers) {
					require.LessOrEqual(t, len(donor.share), len(other.share)+1, "seed %d", seed)
				}
			}
		}
	}
}

func TestUniformMovesOnlyWhatANewcomerTakes(t *testing.T) {
	for seed := range uint64(300) {
		topics, subscribers := randomGroup(seed, true)
		assignUniformly(topics, subscribers)
		for _, s := range subscribers {
			s.previous = assignment{}
			for _, p := range s.share {
				s.previous[p] = 0
			}
			s.share = nil
		}
		assignUniformly(topics, append(subscribers, &subscriber{topics: subscribers[0].topics}))
		for _, s := range subscribers {
			for _, p := range s.share {
				require.True(t, s.previous.has(p), "seed %d", seed)
			}
		}
	}
}
