package engines

import (
	"slices"

	"github.com/stretchr/testify/require"

	h "github.com/tarn/tarn/integration/internal/harness"
	"github.com/tarn/tarn/internal/api"
)

// verify requires Tarn to name exactly the rows that the engine has removed, and to blame the engine.
func (c *changed) verify(after string) {
	c.Helper()
	report := h.Verify(c, c.tarn, changedTopic)
	all := slices.Clone(c.rows)
	for _, f := range report.Findings {
		require.Equal(c, api.Removed, f.Kind, "after %s: %+v", after, report)
		for _, r := range f.Ranges {
			for n := r.From; n <= r.To; n++ {
				all = append(all, int(n))
			}
		}
	}
	require.Empty(c, report.DamagedFiles, "after %s", after)
	slices.Sort(all)
	require.Len(c, all, len(c.values), "rows and removed offsets after %s", after)
	require.Len(c, slices.Compact(all), len(c.values))
}

// rebuildAround rebuilds a deleted row and its neighbours, which are in a file that the engine wrote.
func (c *changed) rebuildAround(n int) {
	done := h.Rebuild(c, c.tarn, changedTopic, api.RebuildRequest{From: new(int64(n - 1)), To: new(int64(n + 1))})
	require.Equal(c, api.Change{Before: 2, After: 3}, done.Rows)
	c.rows = append(c.rows, n)
}
