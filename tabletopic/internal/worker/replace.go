package worker

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"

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
	// files are those with any of the rows. The table's Faults may have more.
	files []*scan.File
}

func findOldRows(ctx context.Context, t *catalog.Table, spans scan.Spans) (*oldRows, error) {
	table, err := scan.Open(ctx, t)
	if err == nil {
		err = table.Check(ctx, spans.Touch, func(*scan.File) {})
	}
	if err != nil {
		return nil, err
	}
	for url, fault := range table.Faults {
		if fault.ContentType() != iceberg.EntryContentData {
			return nil, fmt.Errorf("%w: restore that file, without which deleted rows would return", fault.Err)
		} else if !scan.Missing(fault.Err) && !status.Ours(t, url) { // the fault may be Tarn's, in reading it
			return nil, fmt.Errorf("%w: rewrite or remove that file with the engine that made it", fault.Err)
		}
	}
	old := &oldRows{Table: table, rows: deletes.Set{}}
	return old, table.Rows(ctx, spans.Touch, nil, func(r *scan.Row) error {
		if spans.Has(r.Position) {
			if old.rows[r.File.FilePath()] == nil {
				old.files = append(old.files, r.File)
			}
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
	c.edit.Remove = slices.AppendSeq(c.edit.Remove, maps.Keys(old.Faults))
	for _, f := range old.files {
		url := f.FilePath()
		if int64(old.rows[url].GetCardinality()) == f.Count() {
			c.edit.Remove = append(c.edit.Remove, url)
			continue
		}
		_, spec, err := snapshot.Shape(c.base, f.SchemaID, int(f.SpecID()))
		if err != nil {
			return err
		}
		name := c.base.Dir.Name(layout.Data, c.id, uint32(len(c.edit.Add)))
		file, err := deletes.Write(ctx, c.base.Bucket, name, deletes.Set{url: old.rows[url]}, spec, f.Values())
		if err != nil {
			return err
		}
		c.edit.Add = append(c.edit.Add, snapshot.File{DataFile: file, SchemaID: f.SchemaID})
	}
	return nil
}
