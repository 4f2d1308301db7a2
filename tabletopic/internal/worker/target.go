package worker

import (
	"context"
	"errors"
	"fmt"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/codec"

	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/internal/settings"
	"github.com/tarn/tarn/tabletopic/internal/catalog"
	"github.com/tarn/tarn/tabletopic/internal/layout"
	"github.com/tarn/tarn/tabletopic/internal/round"
	"github.com/tarn/tarn/tabletopic/internal/rows"
	"github.com/tarn/tarn/tabletopic/internal/snapshot"
)

// target is where one round's rows go. It implements rows.Target.
type target struct {
	*job
	want  settings.Table
	id    ids.Object
	files uint32
	// main and dead are the newest versions seen. dead is nil until it is needed.
	main, dead *catalog.Table
}

func (t *target) Table(context.Context) (rows.Table, error) { return shapeOf(t.main), nil }

func (t *target) DeadLetters(ctx context.Context) (rows.Table, error) {
	if t.dead == nil {
		dead, err := t.open(ctx, t.sides()[1], t.want)
		if err != nil {
			return rows.Table{}, err
		}
		t.dead = dead
	}
	return shapeOf(t.dead), nil
}

func (t *target) Evolve(ctx context.Context, base rows.Table, change rows.Change) (rows.Table, error) {
	s := t.sides()[0]
	now, err := t.main, catalog.ErrConflict
	if base.Schema.ID == now.CurrentSchema().ID && base.LastColumnID == now.LastColumnID() {
		now, err = t.reshape(ctx, s, now, t.want, &change)
	}
	if errors.Is(err, catalog.ErrConflict) {
		now, err = t.open(ctx, s, t.want)
	}
	if err != nil {
		return rows.Table{}, err
	}
	if now.Location() != t.main.Location() {
		return rows.Table{}, fmt.Errorf("table %s moved to %s during a round", s.name, now.Location())
	}
	t.main = now
	return shapeOf(now), nil
}

func (t *target) Put(ctx context.Context, f *rows.File, data []byte) error {
	in := t.tableOf(f)
	f.Path = in.Dir.Name(layout.Data, t.id, t.files)
	t.files++
	return in.Bucket.Put(ctx, f.Path, data)
}

func (t *target) tableOf(f *rows.File) *catalog.Table {
	if f.DeadLetters {
		return t.dead
	}
	return t.main
}

func shapeOf(t *catalog.Table) rows.Table {
	return rows.Table{Schema: t.CurrentSchema(), LastColumnID: t.LastColumnID(), Spec: t.PartitionSpec(), Specs: t.PartitionSpecs(), Properties: t.Properties()}
}

// describe returns the file's manifest entry. Encoding it now means that a
// file which no manifest could hold never becomes part of a round.
func (t *target) describe(f *rows.File) (round.File, error) {
	in := t.tableOf(f)
	schema, spec, err := snapshot.Shape(in, f.SchemaID, f.SpecID)
	if err != nil {
		return round.File{}, err
	}
	values := make(map[int]any, len(f.Partition))
	for i, field := range spec.Fields() {
		values[field.FieldID] = nil
		if literal := f.Partition[i]; literal != nil {
			values[field.FieldID] = literal.Any()
		}
	}
	builder, err := iceberg.NewDataFileBuilder(spec, iceberg.EntryContentData, layout.URL(in.Bucket, f.Path),
		iceberg.ParquetFile, values, nil, nil, f.Rows, f.Size)
	if err != nil {
		return round.File{}, fmt.Errorf("describe %s: %w", f.Path, err)
	}
	builder.ColumnSizes(f.ColumnSizes).ValueCounts(f.ValueCounts).NullValueCounts(f.NullCounts).NaNValueCounts(f.NaNCounts).
		LowerBoundValues(f.Lower).UpperBoundValues(f.Upper).SplitOffsets(f.SplitOffsets)
	entry, err := codec.EncodeDataFile(builder.Build(), spec, schema, snapshot.FormatVersion)
	if err != nil {
		return round.File{}, fmt.Errorf("describe %s: %w", f.Path, err)
	}
	return round.File{SchemaID: f.SchemaID, SpecID: f.SpecID, Entry: entry}, nil
}
