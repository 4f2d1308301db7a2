package rows

import (
	"context"
	"fmt"

	"github.com/apache/iceberg-go"

	"github.com/tarn/tarn/internal/wire"
	"github.com/tarn/tarn/tabletopic/internal/codec"
	"github.com/tarn/tarn/tabletopic/internal/columns"
	"github.com/tarn/tarn/tabletopic/internal/datafile"
)

// rowBytes is about the size of a datafile.Row.
const rowBytes = 48

// sink buffers rows for one version of a table. All its table partitions share
// one buffer, and their files are written one at a time: that is what bounds
// memory, however the rows are spread.
type sink struct {
	table       Table
	deadLetters bool
	buffer      *columns.Buffer
	envelope    *columns.Binding
	// raw and cause are bound in the tables that have those columns.
	raw, cause  *columns.Binding
	partitioner *partitioner

	groups []*group
	byKey  map[string]*group
	// last is the newest row's place in the buffer.
	rows, last           int
	rawCopies, overflows int
	scratch              wire.Writer
}

// group is the rows of one table partition.
type group struct {
	partition []iceberg.Literal
	rows      []datafile.Row
	forms     map[*datafile.Form]bool
	last      *datafile.Form
}

func newSink(t Table, raw, deadLetters bool) (s *sink, err error) {
	if err := t.checkMapping(); err != nil {
		return nil, err
	}
	layout := columns.LayoutOf(t.Schema)
	s = &sink{table: t, deadLetters: deadLetters, buffer: columns.NewBuffer(layout), byKey: map[string]*group{}}
	s.envelope, err = layout.BindNames(envelopeType)
	if err == nil && raw {
		s.raw, err = layout.BindNames(rawType)
	}
	if err == nil && deadLetters {
		s.cause, err = layout.BindNames(errorType)
	}
	if err != nil {
		return nil, fmt.Errorf("somebody has changed a column that Tarn needs, and must change it back: %w", err)
	}
	s.partitioner, err = newPartitioner(t.Spec, layout)
	return s, err
}

func (s *sink) size() int { return s.buffer.Size() + s.rows*rowBytes }

func (s *sink) writeBytes(a *codec.Arena, column *columns.Binding, b []byte) {
	v := a.Struct(1)
	v.Items[0] = nullable(b)
	s.buffer.Write(column, &v)
}

// endRow adds the envelope to what was written of r's value, with form if it was decoded.
func (s *sink) endRow(a *codec.Arena, r *record, schemaID codec.Value, form *datafile.Form, how *recipe) {
	envelope := wrap(a, &s.scratch, r, schemaID, how)
	s.buffer.Write(s.envelope, &envelope)
	index, cells := s.buffer.EndRow()
	s.scratch.Buf = s.scratch.Buf[:0]
	row := r.encode(&s.scratch)
	row.Index, row.Cells = index, int32(cells)

	key := s.partitioner.locate(s.buffer, index)
	g := s.byKey[string(key)]
	if g == nil {
		g = &group{partition: s.partitioner.literals(), forms: map[*datafile.Form]bool{}}
		s.byKey[string(key)], s.groups = g, append(s.groups, g)
	}
	if form != nil && form != g.last {
		g.forms[form], g.last = true, form
	}
	g.rows = append(g.rows, row)
	s.rows, s.last = s.rows+1, index
}

// flush writes a file for each table partition, and empties the sink.
func (s *sink) flush(ctx context.Context, t Target, plans *planCache) (files []*File, err error) {
	for _, g := range s.groups {
		w := datafile.NewWriter(s.buffer.Layout)
		if err := w.WriteGroup(s.buffer, g.rows); err != nil {
			return nil, fmt.Errorf("writing Parquet: %w", err)
		}
		forms := map[uint64]datafile.Form{}
		for form := range g.forms {
			forms[form.ID] = *form
		}
		data, summary, err := finish(ctx, w, forms, plans)
		if err != nil {
			return nil, err
		}
		f := &File{DeadLetters: s.deadLetters, SchemaID: s.table.Schema.ID, SpecID: s.table.Spec.ID(), Partition: g.partition, Summary: summary}
		if err := t.Put(ctx, f, data); err != nil {
			return nil, err
		}
		files = append(files, f)
	}
	s.reset()
	return files, nil
}

func (s *sink) reset() {
	s.buffer.Reset()
	clear(s.byKey)
	s.groups, s.rows, s.rawCopies, s.overflows = nil, 0, 0, 0
}
