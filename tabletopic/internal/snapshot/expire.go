package snapshot

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/tarn/tarn/internal/limits"
)

// inOrder returns the snapshots in the order in which they were made, without the head of the stream's branch.
func inOrder(meta table.Metadata) []table.Snapshot {
	snapshots := slices.Clone(meta.Snapshots())
	if head := meta.SnapshotByName(StreamBranch); head != nil {
		snapshots = slices.DeleteFunc(snapshots, func(s table.Snapshot) bool { return s.SnapshotID == head.SnapshotID })
	}
	slices.SortFunc(snapshots, func(a, b table.Snapshot) int { return cmp.Compare(a.SequenceNumber, b.SequenceNumber) })
	return snapshots
}

// replacedAt returns when each snapshot was last current, or a
// later time. The next snapshot does not tell that after a rollback, and the log does.
func replacedAt(meta table.Metadata, snapshots []table.Snapshot) map[int64]int64 {
	at := map[int64]int64{}
	for i, s := range snapshots {
		at[s.SnapshotID] = snapshots[min(i+1, len(snapshots)-1)].TimestampMs
	}
	log := slices.Collect(meta.SnapshotLogs())
	for i := 1; i < len(log); i++ {
		at[log[i-1].SnapshotID] = max(at[log[i-1].SnapshotID], log[i].TimestampMs)
	}
	return at
}

// expired returns the snapshots that the commit removes. No ref names them, and they are:
//
//   - the earlier head of the stream's branch, which has no history;
//   - those that were replaced before the cutoff;
//   - as many more as exceed the limit, from where the older ones lie closest together.
func (c *commit) expired(cutoff time.Time) (old []int64) {
	named := slices.Collect(maps.Values(c.refs))
	if head := c.base.SnapshotByName(StreamBranch); head != nil && !slices.Contains(named, head.SnapshotID) {
		old = append(old, head.SnapshotID)
	}
	kept := inOrder(c.base.Metadata)
	replaced := replacedAt(c.base.Metadata, kept)
	if current := c.base.CurrentSnapshot(); current != nil {
		replaced[current.SnapshotID] = math.MaxInt64 // by this commit, if at all
	}
	kept = slices.DeleteFunc(kept, func(s table.Snapshot) bool {
		if replaced[s.SnapshotID] >= cutoff.UnixMilli() || slices.Contains(named, s.SnapshotID) {
			return false
		}
		old = append(old, s.SnapshotID)
		return true
	})
	for len(c.base.Snapshots())+c.added-len(old) > limits.TableSnapshots {
		i := leastMissed(kept, named)
		if i < 0 {
			break
		}
		old, kept = append(old, kept[i].SnapshotID), slices.Delete(kept, i, i+1)
	}
	return old
}

// leastMissed picks the snapshot whose removal leaves the shortest gap. The
// oldest and the recent ones go only when refs name all the others.
func leastMissed(kept []table.Snapshot, named []int64) int {
	best, shortest := -1, int64(0)
	for i := 1; i < len(kept)-limits.RecentSnapshots; i++ {
		gap := kept[i+1].TimestampMs - kept[i-1].TimestampMs
		if (best < 0 || gap < shortest) && !slices.Contains(named, kept[i].SnapshotID) {
			best, shortest = i, gap
		}
	}
	if best < 0 {
		return slices.IndexFunc(kept, func(s table.Snapshot) bool { return !slices.Contains(named, s.SnapshotID) })
	}
	return best
}

// Gap is a time for which a table's snapshots have been thinned out.
type Gap struct{ From, To time.Time }

// Gaps returns those of a table. Queries may still be reading the snapshots that lay in them.
func Gaps(meta table.Metadata) (gaps []Gap) {
	snapshots := inOrder(meta)
	for i := 1; i < len(snapshots); i++ {
		if s := snapshots[i]; s.ParentSnapshotID != nil && meta.SnapshotByID(*s.ParentSnapshotID) == nil {
			gaps = append(gaps, Gap{From: time.UnixMilli(snapshots[i-1].TimestampMs), To: time.UnixMilli(s.TimestampMs)})
		}
	}
	return gaps
}
