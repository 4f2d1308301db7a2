package owner

import (
	"slices"
	"time"

	"go.uber.org/zap"
)

// limitProducers keeps what all partitions together know of producers within
// Config.Producers. The partitions that know the most forget those that have
// been silent longest, so a flood of ids into one topic costs others nothing.
func (o *Owner) limitProducers() {
	partitions := o.Partitions()
	counts := make([]int, len(partitions))
	total := 0
	for i, p := range partitions {
		p.mu.Lock()
		counts[i] = len(p.seq.producers)
		p.mu.Unlock()
		total += counts[i]
	}
	if total <= o.Producers {
		return
	}
	// The slack spreads the cost of forgetting over many new producers.
	most := fairShare(slices.Clone(counts), o.Producers*7/8)
	o.Logger.Warn("past the limit ProducerMemory: forgetting the producers that have been silent longest",
		zap.Int("producers", total), zap.Int("limit", o.Producers))
	for i, p := range partitions {
		if counts[i] > most {
			p.mu.Lock()
			p.seq.forget(most, time.Now())
			p.mu.Unlock()
		}
	}
}

// fairShare returns the highest cap that brings the sum of counts within total.
func fairShare(counts []int, total int) int {
	slices.Sort(counts)
	for i, n := range counts {
		if share := total / (len(counts) - i); n > share {
			return share
		}
		total -= n
	}
	return counts[len(counts)-1]
}
