package catalog

import (
	"encoding/json"
	"fmt"
	"maps"

	"github.com/apache/iceberg-go/table"
)

// Apply returns the version that follows base, for a catalog that leaves this
// work to Tarn. It returns ErrConflict if the change was meant for another.
func (c Change) Apply(base *Table) (table.Metadata, error) {
	for _, requirement := range c.Requirements {
		if err := requirement.Validate(base.Metadata); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrConflict, err)
		}
	}
	removed := map[string]bool{}
	for _, update := range c.Updates {
		switch update.Action() {
		case table.UpdateRemoveSnapshotRef:
			removed[fieldsOf(update).Ref] = true
		case table.UpdateAddSnapshot:
			// A commit to another branch breaks no requirement, but takes the number.
			if n := fieldsOf(update).Snapshot.Sequence; base.Version() > 1 && n <= base.LastSequenceNumber() {
				return nil, fmt.Errorf("%w: sequence number %d is taken", ErrConflict, n)
			}
		}
	}
	next, err := table.UpdateTableMetadata(base.Metadata, c.Updates, base.MetadataURL)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errInvalid, err)
	}
	// No requirement can say that a snapshot which is to expire has got no tag meanwhile.
	kept := refsOf(next)
	for name := range base.Refs() {
		if _, ok := kept[name]; !ok && !removed[name] {
			return nil, fmt.Errorf("%w: %q names a snapshot that was to be removed", ErrConflict, name)
		}
	}
	return next, nil
}

// SingleRemovals returns the updates with one for each snapshot that is to be
// removed, as Java's catalogs demand before Iceberg 1.9.
func (c Change) SingleRemovals() []table.Update {
	updates := make([]table.Update, 0, len(c.Updates))
	for _, update := range c.Updates {
		if update.Action() != table.UpdateRemoveSnapshots {
			updates = append(updates, update)
			continue
		}
		for _, id := range fieldsOf(update).Snapshots {
			updates = append(updates, table.NewRemoveSnapshotsUpdate([]int64{id}, false))
		}
	}
	return updates
}

// updateFields holds what iceberg-go's updates show only as JSON.
type updateFields struct {
	Ref           string  `json:"ref-name"`
	FormatVersion int     `json:"format-version"`
	Snapshots     []int64 `json:"snapshot-ids"`
	Snapshot      struct {
		Sequence int64 `json:"sequence-number"`
	} `json:"snapshot"`
}

func fieldsOf(update table.Update) (fields updateFields) {
	if text, err := json.Marshal(update); err == nil {
		_ = json.Unmarshal(text, &fields) // applying the update reports what is wrong with it
	}
	return fields
}

func refsOf(meta table.Metadata) map[string]table.SnapshotRef { return maps.Collect(meta.Refs()) }
