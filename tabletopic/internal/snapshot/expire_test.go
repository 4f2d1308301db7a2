package snapshot

import (
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/tabletopic/internal/catalog"
)

// epoch is later than any clock, as Iceberg takes no snapshot from the past.
var epoch = time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC)

// tick adds a snapshot with no files at a second, and expires as a commit does.
func (h *history) tick(second int64, keep time.Duration) {
	now := epoch.Add(time.Duration(second) * time.Second)
	next := &table.Snapshot{SnapshotID: second, SequenceNumber: second, TimestampMs: now.UnixMilli()}
	if parent := h.meta.CurrentSnapshot(); parent != nil {
		next.ParentSnapshotID = &parent.SnapshotID
	}
	c := newCommit(&catalog.Table{Metadata: h.meta}, ids.Object{})
	c.added, c.refs[table.MainBranch] = 1, second
	h.apply(table.NewAddSnapshotUpdate(next), table.NewSetSnapshotRefUpdate(table.MainBranch, second, table.BranchRef, 0, 0, 0),
		table.NewRemoveSnapshotsUpdate(c.expired(now.Add(-keep)), false))
}

func TestOlderSnapshotsAreThinnedEvenlyOverTheHistory(t *testing.T) {
	const seconds, keep = 1500, 1000
	h := newHistory(t, iceberg.PrimitiveTypes.Int32)
	for second := int64(1); second <= seconds; second++ {
		h.tick(second, keep*time.Second)
		require.LessOrEqual(t, len(h.meta.Snapshots()), limits.TableSnapshots)
	}
	kept := inOrder(h.meta)
	require.LessOrEqual(t, kept[0].SnapshotID, int64(seconds-keep), "the table as it was when the history begins")
	require.GreaterOrEqual(t, kept[1].SnapshotID, int64(seconds-keep))
	require.EqualValues(t, seconds-limits.RecentSnapshots+1, kept[len(kept)-limits.RecentSnapshots].SnapshotID)
	require.NotEmpty(t, Gaps(h.meta))
	for _, gap := range Gaps(h.meta) {
		require.Less(t, gap.To.Sub(gap.From), 3*keep*time.Second/(limits.TableSnapshots-limits.RecentSnapshots))
	}
}

func TestHistoryCountsFromWhenASnapshotWasReplaced(t *testing.T) {
	h := newHistory(t, iceberg.PrimitiveTypes.Int32)
	h.tick(1, time.Minute)
	h.tick(5000, time.Minute)
	h.tick(5059, time.Minute)
	require.NotNil(t, h.meta.SnapshotByID(1))
	h.tick(5061, time.Minute)
	require.Nil(t, h.meta.SnapshotByID(1))
	require.Len(t, h.meta.Snapshots(), 3)
}
