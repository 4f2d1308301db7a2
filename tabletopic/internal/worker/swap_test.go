package worker

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/internal/limits"
)

func TestHotRoundsWaitInTheBucketAndNotInEtcd(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, map[string]string{"tarn.table.hot.ms": "9223372036854775807"})
	w := c.newWorker()
	const rounds = 2*limits.HotRounds + 20
	for i := range rounds {
		c.produce(1)
		if w.must(w.convert); i%4 == 3 {
			w.must(w.commit, w.swap)
			require.LessOrEqual(t, len(c.state().Hot), limits.HotRounds)
		}
	}
	w.sweep()
	_, segments := c.served()
	require.Equal(t, rounds, segments)
	require.EqualValues(t, rounds, c.log(0).TableEnd)
	require.Len(t, c.files(".shelf"), 1)

	c.set("tarn.table.hot.ms", "0")
	heir := c.newWorker()
	heir.must(heir.swap, heir.swap, heir.swap)
	heir.sweep()
	c.requireBothViews()
	c.requireNoGarbage()
}

func TestCopyStorageKeepsTheSegments(t *testing.T) {
	for key, value := range map[string]string{"tarn.table.storage": "copy", "cleanup.policy": "compact"} {
		c := newCluster(t, 1, nil)
		w := c.newWorker()
		c.produce(5)
		w.must(w.convert) // while the storage is still shared
		c.set(key, value)
		c.produce(5)
		w.cycle()
		w.sweep()

		_, segments := c.served()
		require.Equal(t, 2, segments)
		require.EqualValues(t, 10, c.log(0).TableEnd)
		c.requireCommitted(c.rowsOf(c.name))
		c.requireNoGarbage()
	}
}

func TestTableThatIsTurnedOffFinishesItsRounds(t *testing.T) {
	c := newCluster(t, 1, nil)
	w := c.newWorker()
	c.produce(5)
	w.must(w.convert)
	c.set("tarn.table.mode", "off")
	w.cycle()
	c.requireCommitted(c.rowsOf(c.name))

	c.produce(5)
	w.cycle()
	require.Len(t, c.rowsOf(c.name), 5)
	c.set("tarn.table.mode", "raw")
	w.cycle()
	c.requireCommitted(c.rowsOf(c.name))
	require.EqualValues(t, 10, c.log(0).TableEnd)
}
