package placement

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/internal/limits"
)

func topics(sizes ...int32) (all []partition) {
	for topic, size := range sizes {
		for i := range size {
			all = append(all, partition{id: ids.Partition{Topic: ids.Topic{byte(topic)}, Index: i}})
		}
	}
	return all
}

// carryOut applies a plan, and returns how many partitions it moved.
func carryOut(brokers []ids.Writer, all []partition, byTraffic bool) int {
	moves := plan(brokers, all, byTraffic)
	for _, m := range moves {
		all[slices.IndexFunc(all, func(p partition) bool { return p.id == m.Partition })].on = m.To
	}
	return len(moves)
}

func sum(all []partition, of func(partition) int64) map[ids.Writer]int64 {
	sums := map[ids.Writer]int64{}
	for _, p := range all {
		sums[p.on] += of(p)
	}
	return sums
}

func one(partition) int64 { return 1 }

func TestANewBrokerGetsItsShareOfEveryTopicAndNoMore(t *testing.T) {
	all := topics(48, 12, 24)
	carryOut([]ids.Writer{1, 2, 3}, all, false)
	require.Equal(t, 21, carryOut([]ids.Writer{1, 2, 3, 4}, all, false))
	require.Equal(t, map[ids.Writer]int64{1: 3, 2: 3, 3: 3, 4: 3}, sum(all[48:60], one))
	require.Zero(t, carryOut([]ids.Writer{1, 2, 3, 4}, all, true))
}

func TestOnlyALeavingBrokersPartitionsMove(t *testing.T) {
	all := topics(30)
	carryOut([]ids.Writer{1, 2, 3}, all, false)
	require.Equal(t, 10, carryOut([]ids.Writer{1, 3}, all, false))
	require.Equal(t, map[ids.Writer]int64{1: 15, 3: 15}, sum(all, one))
}

func TestPinnedPartitionsStayUntilTheirBrokerLeaves(t *testing.T) {
	all := topics(4)
	for i := range all {
		all[i].on, all[i].pinned = 1, true
	}
	require.Zero(t, carryOut([]ids.Writer{1, 2}, all, true))
	require.Equal(t, 4, carryOut([]ids.Writer{2}, all, true))
}

func TestBusyPartitionsAreSpreadWithCountsKept(t *testing.T) {
	all, brokers := topics(12), []ids.Writer{1, 2, 3}
	carryOut(brokers, all, false)
	for i := range all {
		if all[i].on == 1 {
			all[i].load = 10 * limits.MiB
		}
	}
	require.Zero(t, carryOut(brokers, all, false))
	for carryOut(brokers, all, true) > 0 {
	}
	require.Equal(t, map[ids.Writer]int64{1: 4, 2: 4, 3: 4}, sum(all, one))
	for _, load := range sum(all, func(p partition) int64 { return p.load }) {
		require.LessOrEqual(t, load, int64(20*limits.MiB))
	}
}

func TestPlacementComesToRestUnderNoisyTraffic(t *testing.T) {
	for seed := range uint64(200) {
		rng := rand.New(rand.NewPCG(seed, 0))
		all, brokers := topics(1+rng.Int32N(40), 1+rng.Int32N(5)), []ids.Writer{1, 2, 3, 4, 5}[:2+rng.IntN(4)]
		rates := make([]float64, len(all))
		for i := range rates {
			rates[i] = rng.ExpFloat64() * rng.ExpFloat64() * 4 * limits.MiB
		}
		late := 0
		for round := range 60 {
			for i := range all {
				all[i].load = int64(rates[i] * (0.97 + 0.06*rng.Float64()))
			}
			if moved := carryOut(brokers, all, true); round >= 30 && moved > 0 {
				late++
			}
		}
		require.LessOrEqual(t, late, 2, "seed %d", seed)
	}
}
