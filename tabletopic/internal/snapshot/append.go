// Package snapshot builds the commits that add files to a table.
//
// It writes manifests itself, rather than through iceberg-go's transactions,
// for three reasons: every file must bear a name that Tarn's collector knows,
// a refused commit must never be retried behind the caller's back, and expiry
// must delete nothing.
package snapshot

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/objstore"
	"github.com/tarn/tarn/tabletopic/internal/catalog"
	"github.com/tarn/tarn/tabletopic/internal/layout"
)

// FormatVersion is the Iceberg format that Tarn writes.
const FormatVersion = 2

// File is a data file, and the schema that it was written with.
type File struct {
	iceberg.DataFile
	SchemaID int
}

// Append writes, under dir and named after id, the manifests of a snapshot
// that adds files to base. It returns the change that makes that snapshot
// current, sets the properties and expires the oldest snapshots. The change
// holds only while base's main branch has not moved.
func Append(ctx context.Context, bucket objstore.Bucket, dir layout.Dir, id ids.Object,
	base table.Metadata, files []File, properties iceberg.Properties,
) (catalog.Change, error) {
	if base.Version() != FormatVersion {
		return catalog.Change{}, fmt.Errorf("the table has Iceberg format %d, and Tarn writes only %d", base.Version(), FormatVersion)
	}
	w := &writer{bucket: bucket, dir: dir, id: id, snapshot: 1 + rand.Int64N(math.MaxInt64)}
	schemaID := base.CurrentSchema().ID
	next := &table.Snapshot{
		SnapshotID:     w.snapshot,
		SequenceNumber: base.LastSequenceNumber() + 1,
		// Iceberg wants history in order, whatever this machine's clock says.
		TimestampMs: max(time.Now().UnixMilli(), base.LastUpdatedMillis()+1),
		SchemaID:    &schemaID,
	}

	var older []iceberg.ManifestFile
	parent := base.CurrentSnapshot()
	if parent != nil {
		next.ParentSnapshotID = &parent.SnapshotID
		var err error
		if older, err = readList(ctx, bucket, parent.ManifestList); err != nil {
			return catalog.Change{}, err
		}
		if older, err = w.merge(ctx, older); err != nil {
			return catalog.Change{}, err
		}
	}
	added, err := w.add(ctx, base, files)
	if err != nil {
		return catalog.Change{}, err
	}
	if next.ManifestList, err = w.writeList(ctx, next, append(added, older...)); err != nil {
		return catalog.Change{}, err
	}
	next.Summary = summarize(parent, files)

	change := catalog.Change{
		Object: id,
		Requirements: []table.Requirement{
			table.AssertTableUUID(base.TableUUID()),
			table.AssertRefSnapshotID(table.MainBranch, next.ParentSnapshotID),
		},
		Updates: []table.Update{
			table.NewAddSnapshotUpdate(next),
			table.NewSetSnapshotRefUpdate(table.MainBranch, w.snapshot, table.BranchRef, 0, 0, 0),
			table.NewSetPropertiesUpdate(properties),
		},
	}
	if old := expired(base); len(old) > 0 {
		change.Updates = append(change.Updates, table.NewRemoveSnapshotsUpdate(old, false))
	}
	return change, nil
}

// add writes one manifest for each schema and partition spec among the files.
func (w *writer) add(ctx context.Context, base table.Metadata, files []File) ([]iceberg.ManifestFile, error) {
	groups := map[[2]int][]iceberg.ManifestEntry{}
	for _, f := range files {
		key := [2]int{f.SchemaID, int(f.SpecID())}
		groups[key] = append(groups[key], iceberg.NewManifestEntry(iceberg.EntryStatusADDED, &w.snapshot, nil, nil, f.DataFile))
	}
	var manifests []iceberg.ManifestFile
	for _, key := range slices.SortedFunc(maps.Keys(groups), func(a, b [2]int) int { return slices.Compare(b[:], a[:]) }) {
		schema, spec, err := Shape(base, key[0], key[1])
		if err != nil {
			return nil, err
		}
		m, err := w.writeManifest(ctx, schema, spec, groups[key])
		if err != nil {
			return nil, err
		}
		manifests = append(manifests, m)
	}
	return manifests, nil
}

// Shape returns one of a table's schemas and one of its partition specs.
func Shape(meta table.Metadata, schemaID, specID int) (*iceberg.Schema, iceberg.PartitionSpec, error) {
	if spec := meta.PartitionSpecByID(specID); spec != nil {
		if current := meta.CurrentSchema(); current.ID == schemaID {
			return current, *spec, nil
		}
		for _, schema := range meta.Schemas() {
			if schema.ID == schemaID {
				return schema, *spec, nil
			}
		}
	}
	return nil, iceberg.PartitionSpec{}, fmt.Errorf("the table has lost schema %d or partition spec %d, which its files were written with", schemaID, specID)
}

// expired returns the snapshots that must go to make room for one more: the
// oldest that no branch or tag names.
func expired(meta table.Metadata) []int64 {
	named := map[int64]bool{}
	for _, ref := range meta.Refs() {
		named[ref.SnapshotID] = true
	}
	snapshots := slices.SortedFunc(slices.Values(meta.Snapshots()), func(a, b table.Snapshot) int {
		return cmp.Compare(a.SequenceNumber, b.SequenceNumber)
	})
	var old []int64
	for _, s := range snapshots {
		if len(snapshots)-len(old) >= limits.TableSnapshots && !named[s.SnapshotID] {
			old = append(old, s.SnapshotID)
		}
	}
	return old
}

// summarize keeps the running totals, from which engines answer count(*).
func summarize(parent *table.Snapshot, files []File) *table.Summary {
	var rows, size int64
	for _, f := range files {
		rows, size = rows+f.Count(), size+f.FileSizeBytes()
	}
	summary := iceberg.Properties{}
	for counter, added := range map[string]int64{
		"data-files": int64(len(files)), "records": rows, "files-size": size,
		"delete-files": 0, "position-deletes": 0, "equality-deletes": 0,
	} {
		if added > 0 {
			summary["added-"+counter] = strconv.FormatInt(added, 10)
		}
		// A total that the parent lacks is unknown from then on.
		if before, ok := Total(parent, counter); ok {
			summary["total-"+counter] = strconv.FormatInt(before+added, 10)
		}
	}
	return &table.Summary{Operation: table.OpAppend, Properties: summary}
}

// Total returns one of a snapshot's running totals, such as "records". A nil
// snapshot is an empty table.
func Total(s *table.Snapshot, counter string) (n int64, known bool) {
	if s == nil || s.Summary == nil {
		return 0, s == nil
	}
	n, err := strconv.ParseInt(s.Summary.Properties["total-"+counter], 10, 64)
	return n, err == nil
}
