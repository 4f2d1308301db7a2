package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"
	"strconv"

	"go.uber.org/zap"

	"github.com/tarn/tarn/tabletopic/internal/catalog"
	"github.com/tarn/tarn/tabletopic/internal/deletes"
	"github.com/tarn/tarn/tabletopic/internal/round"
	"github.com/tarn/tarn/tabletopic/internal/snapshot"
)

// refusedProperty holds the number of the last merge that the table passed over.
const refusedProperty = "tarn.round.refused"

// errStale reports a merge of files that are no longer as they were.
var errStale = errors.New("the merge no longer fits the table")

// applyMerge commits a round of merging. If others have changed its inputs
// meanwhile, the table takes the round without its files, and says so.
func (j *job) applyMerge(ctx context.Context, s side, b *roundBatch) error {
	number := strconv.FormatInt(b.refs[0].Number, 10)
	try := func(prepare amendment) error {
		return j.change(ctx, s, b.shared, func(ctx context.Context, c *pendingCommit) error {
			if lacks, err := c.take(b); err != nil || !lacks {
				b.refused = c.base.Properties()[refusedProperty] == number
				return err
			}
			c.edit.SameRows = true
			return prepare(ctx, c)
		})
	}
	err := try(func(ctx context.Context, c *pendingCommit) error {
		// No merge is worth holding up the table for, whatever the fault.
		if err := exchange(ctx, c, b.rounds[0].Merge); err != nil {
			return fmt.Errorf("%w: %w", errStale, err)
		}
		return nil
	})
	if !errors.Is(err, errStale) && !errors.Is(err, snapshot.ErrGone) {
		return err
	}
	j.log.Info("a merge is given up", zap.Error(err))
	return try(func(_ context.Context, c *pendingCommit) error {
		c.edit.Properties[refusedProperty], b.refused = number, true
		return nil
	})
}

// exchange puts a merge's files in place of its inputs. Rows that were deleted
// after the merge read them are deleted again, where they are now.
func exchange(ctx context.Context, c *pendingCommit, m *round.Merge) error {
	if err := c.addFiles(); err != nil {
		return err
	}
	if err := checkAbsent(ctx, c.base, m); err != nil {
		return err
	}
	late, err := lateDeletes(ctx, c, m)
	if err != nil {
		return err
	}
	c.edit.Remove = slices.Clone(m.Dropped)
	for n, g := range m.Groups {
		c.edit.Remove = append(c.edit.Remove, g.Inputs...)
		moved := carryOver(&g, late)
		if len(moved) == 0 {
			continue
		}
		output := c.edit.Add[slices.IndexFunc(c.edit.Add, func(f snapshot.File) bool { return f.FilePath() == g.Output })]
		_, spec, err := snapshot.Shape(c.base, output.SchemaID, int(output.SpecID()))
		if err != nil {
			return err
		}
		file, err := deletes.Write(ctx, c.base.Bucket, c.base.Dir.Merged(c.id, 0, n), moved, spec, output.Values())
		if err != nil {
			return err
		}
		c.edit.Add = append(c.edit.Add, snapshot.File{DataFile: file, SchemaID: output.SchemaID})
	}
	return nil
}

// checkAbsent refuses a merge that drops the deletes of a file which a rollback has brought back.
func checkAbsent(ctx context.Context, base *catalog.Table, m *round.Merge) error {
	if len(m.Absent) == 0 {
		return nil
	}
	for s := base.CurrentSnapshot(); s != nil && s.ParentSnapshotID != nil; s = base.SnapshotByID(*s.ParentSnapshotID) {
		if s.SnapshotID == m.Snapshot || *s.ParentSnapshotID == m.Snapshot {
			return nil // there has been no rollback
		}
	}
	var back error
	err := snapshot.Each(ctx, base.Bucket, base.CurrentSnapshot(), func(e snapshot.Entry) {
		if _, found := slices.BinarySearch(m.Absent, e.FilePath()); found {
			back = fmt.Errorf("%s is back in the table", e.FilePath())
		}
	})
	return cmp.Or(err, back)
}

// lateDeletes returns what the delete files say that the merge did not know.
// Those that it did know must all be there: a rollback may have undone one.
func lateDeletes(ctx context.Context, c *pendingCommit, m *round.Merge) (deletes.Set, error) {
	entries, err := snapshot.Deletes(ctx, c.base.Bucket, c.base.CurrentSnapshot())
	if err != nil {
		return nil, err
	}
	known := map[string]bool{}
	for _, url := range m.Deletes {
		known[url] = false
	}
	late := deletes.Set{}
	for _, e := range entries {
		if _, ok := known[e.FilePath()]; ok {
			known[e.FilePath()] = true
			continue
		} else if !foldable(e) {
			return nil, fmt.Errorf("another engine has added %s", e.FilePath())
		}
		set, err := deletes.Read(ctx, c.base.Bucket, e.DataFile)
		if err != nil {
			return nil, err
		}
		late.Merge(set)
	}
	for url, listed := range known {
		if !listed {
			return nil, fmt.Errorf("%w: %s", snapshot.ErrGone, url)
		}
	}
	return late, nil
}

// carryOver translates deletes from a group's inputs into deletes from its output.
func carryOver(g *round.Group, late deletes.Set) deletes.Set {
	type span struct{ from, rows, to int64 }
	spans := make([][]span, len(g.Inputs))
	var to int64
	for _, p := range g.Pieces {
		spans[p.Input] = append(spans[p.Input], span{p.FirstRow, p.Rows, to})
		to += p.Rows
	}
	moved := deletes.Set{}
	for i, url := range g.Inputs {
		if late[url] == nil {
			continue
		}
		late[url].Iterate(func(position uint32) bool {
			row, in := int64(position), spans[i]
			// A row that lies in no span was left out already.
			if k := sort.Search(len(in), func(k int) bool { return row < in[k].from+in[k].rows }); k < len(in) && in[k].from <= row {
				moved.Add(g.Output, uint32(in[k].to+row-in[k].from))
			}
			return true
		})
	}
	return moved
}
