package worker

import (
	"context"
	"fmt"

	"github.com/tarn/tarn/tabletopic/internal/catalog"
	"github.com/tarn/tarn/tabletopic/internal/deletes"
	"github.com/tarn/tarn/tabletopic/internal/layout"
	"github.com/tarn/tarn/tabletopic/internal/round"
	"github.com/tarn/tarn/tabletopic/internal/scan"
	"github.com/tarn/tarn/tabletopic/internal/snapshot"
	"github.com/tarn/tarn/tabletopic/internal/status"
)

// oldRows is what a table holds of the offsets that a rebuild replaces.
type oldRows struct {
	*scan.Table
	rows deletes.Set
	// damaged files may hold some, and cannot be read.
	damaged map[*scan.File]error
}

func findOldRows(ctx context.Context, t *catalog.Table, spans scan.Spans) (*oldRows, error) {
	table, err := scan.Open(ctx, t, spans.Touch)
	if err != nil {
		return nil, err
	}
	old := &oldRows{Table: table, rows: deletes.Set{}}
	if old.damaged, err = table.SetAside(ctx, func(*scan.File) {}); err != nil {
		return nil, err
	}
	for f, fault := range old.damaged {
		// The fault may be Tarn's, in reading what another engine wrote.
		if !scan.Missing(fault) && !status.Ours(t, f.FilePath()) {
			return nil, fmt.Errorf("%w: rewrite or remove that file with the engine that made it", fault)
		}
	}
	return old, table.Rows(ctx, table.Files, nil, func(r *scan.Row) error {
		if spans.Has(r.Position) {
			old.rows.Add(r.File.FilePath(), r.Index)
		}
		return nil
	})
}

func (o *oldRows) count() (n int64) {
	for _, rows := range o.rows {
		n += int64(rows.GetCardinality())
	}
	return n
}

// spansOf returns the offsets that a rebuild replaces. Its ranges leave no gaps, and are in order.
func spansOf(r *round.Round) scan.Spans {
	spans := scan.Spans{}
	for _, g := range r.Ranges {
		span, ok := spans[g.Partition]
		if !ok {
			span = scan.Span{Partition: g.Partition, Base: g.Extent.Base}
		}
		span.End = g.Extent.End
		spans[g.Partition] = span
	}
	return spans
}

// replace is the amendment that takes out the rows which a rebuild brings anew.
// Files that hold nothing else go, and so do those that no query could read.
// The others get position deletes, which suit a file of any engine's.
func (j *job) replace(ctx context.Context, c *pendingCommit) error {
	if !c.rounds[0].Rebuild {
		return nil
	}
	old, err := findOldRows(ctx, c.base, spansOf(c.rounds[0]))
	if err != nil {
		return fmt.Errorf("find the rows that round %d rebuilds: %w", c.refs[0].Number, err)
	}
	for f := range old.damaged {
		c.edit.Remove = append(c.edit.Remove, f.FilePath())
	}
	for _, f := range old.Files {
		url := f.FilePath()
		switch rows := old.rows[url]; {
		case rows == nil:
		case int64(rows.GetCardinality()) == f.Count():
			c.edit.Remove = append(c.edit.Remove, url)
		default:
			_, spec, err := snapshot.Shape(c.base, f.SchemaID, int(f.SpecID()))
			if err != nil {
				return err
			}
			name := c.base.Dir.Name(layout.Data, c.id, uint32(len(c.edit.Add)))
			file, err := deletes.Write(ctx, c.base.Bucket, name, deletes.Set{url: rows}, spec, f.Values())
			if err != nil {
				return err
			}
			c.edit.Add = append(c.edit.Add, snapshot.File{DataFile: file, SchemaID: f.SchemaID})
		}
	}
	return nil
}
