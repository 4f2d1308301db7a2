package status

import (
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/tarn/tarn/internal/api"
	"github.com/tarn/tarn/metadata"
	"github.com/tarn/tarn/tabletopic/internal/catalog"
	"github.com/tarn/tarn/tabletopic/internal/layout"
	"github.com/tarn/tarn/tabletopic/internal/snapshot"
)

// Version is a table's summary, with enough of its history to tell what other
// engines have done since an earlier one.
type Version struct {
	metadata.TableSummary
	// line is the current snapshot and its ancestors, as far as they are kept.
	line []ancestor
}

type ancestor struct {
	id, parent, sequence int64
	// removes is set if another engine made it, and may have taken rows out.
	removes bool
}

// VersionOf describes a table as loaded.
func VersionOf(t *catalog.Table) Version {
	v := Version{TableSummary: metadata.TableSummary{Updated: t.LastUpdatedMillis()}}
	head := t.CurrentSnapshot()
	if head == nil {
		return v
	}
	total := func(counter string) int64 {
		n, _ := snapshot.Total(head, counter) // an engine that keeps no totals leaves 0
		return n
	}
	v.Snapshot, v.Sequence, v.Committed = head.SnapshotID, head.SequenceNumber, head.TimestampMs
	v.Rows = max(0, total("records")-total("position-deletes"))
	v.DataFiles, v.DeleteFiles, v.Bytes = total("data-files"), total("delete-files"), total("files-size")

	all := t.Snapshots()
	unseen := make(map[int64]*table.Snapshot, len(all))
	for i := range all {
		unseen[all[i].SnapshotID] = &all[i]
	}
	for s := head; s != nil; {
		delete(unseen, s.SnapshotID)
		a := ancestor{id: s.SnapshotID, sequence: s.SequenceNumber, removes: removesRows(s) && !Ours(t, s.ManifestList)}
		if s.ParentSnapshotID != nil {
			a.parent = *s.ParentSnapshotID
		}
		v.line, s = append(v.line, a), unseen[a.parent]
	}
	return v
}

func removesRows(s *table.Snapshot) bool {
	return s.Summary == nil || s.Summary.Operation != table.OpAppend && s.Summary.Operation != table.OpReplace
}

// Ours reports whether Tarn wrote the table's file at url.
func Ours(t *catalog.Table, url string) bool {
	name, err := layout.NameOf(t.Bucket, url)
	_, ours := t.Dir.Parse(name)
	return err == nil && ours
}

// After returns the summary that follows old. It is old itself if v is no news.
func (v Version) After(old metadata.TableSummary, now time.Time) metadata.TableSummary {
	// Versions can arrive out of order. One that another engine made bears that engine's clock.
	next := old
	if v.Snapshot != old.Snapshot && (v.Updated >= old.Updated || v.Sequence > old.Sequence) {
		if next = v.TableSummary; v.editedSince(old) {
			next.Edited = now.UnixMilli()
		}
	}
	next.Edited = max(next.Edited, old.Edited, v.Edited)
	return next
}

func (v Version) editedSince(old metadata.TableSummary) bool {
	for _, a := range v.line {
		switch {
		case a.removes || a.sequence <= old.Sequence: // the latter passed old by: a rollback
			return true
		case a.parent == old.Snapshot:
			return false
		case a.parent == 0:
			return true
		}
	}
	// Where the line is broken nothing is known, and rows that are missing count as lost.
	return len(v.line) == 0
}

func contents(s metadata.TableSummary, now time.Time) api.TableContents {
	c := api.TableContents{SnapshotID: s.Snapshot, Rows: s.Rows, DataFiles: s.DataFiles, DeleteFiles: s.DeleteFiles, Bytes: s.Bytes}
	if s.Snapshot != 0 {
		c.SnapshotTime, c.SnapshotAgeMs = time.UnixMilli(s.Committed).UTC(), max(0, now.UnixMilli()-s.Committed)
	}
	return c
}
