package rows

import (
	"container/heap"
	"context"
	"errors"
	"fmt"

	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/tabletopic/internal/codec"
	"github.com/tarn/tarn/tabletopic/internal/columns"
	"github.com/tarn/tarn/tabletopic/internal/datafile"
)

// groupBytes is how much a merge buffers for one row group.
const groupBytes = 48 * limits.MiB

// input is a file in a merge. It holds one block at a time, and none before its turn.
type input struct {
	*file
	// from and to bind the file's columns in its own layout and in the output's.
	from, to *columns.Binding
	block    int
	cursor   *columns.Cursor
	// rows are what is left of the block, from the one numbered row.
	rows []datafile.Row
	row  int
}

func (in *input) position() datafile.Position {
	if len(in.rows) == 0 {
		return in.Blocks[in.block].First
	}
	return in.rows[0].Position
}

// Merge returns one file, in the table's schema, with the rows of files from one
// table partition. Columns are copied by field id, so no record is decoded anew.
// The result has been read back and verified. Its Path, SpecID and Partition are
// for the caller to set.
func (r *Reader) Merge(ctx context.Context, t Table, stored []Stored) (*File, []byte, error) {
	if len(stored) == 0 {
		return nil, nil, errors.New("there are no files to merge")
	}
	files, err := newReader(r.bucket, backgroundCache).open(ctx, stored)
	if err != nil {
		return nil, nil, err
	}
	layout := columns.LayoutOf(t.Schema)
	forms := map[uint64]datafile.Form{}
	var inputs queue[*input]
	for _, f := range files {
		in := &input{file: f}
		all, ids := f.Layout.Root.Type()
		if in.from, err = f.Layout.Bind(all, ids); err == nil {
			in.to, err = layout.Bind(all, ids)
		}
		if err != nil {
			return nil, nil, fmt.Errorf("the table no longer has a place for all of %s: %w", f.Path, err)
		}
		for _, form := range f.Forms {
			forms[form.ID] = form
		}
		heap.Push(&inputs, in)
	}

	w := datafile.NewWriter(layout)
	if err := copyRows(ctx, inputs, columns.NewBuffer(layout), w); err != nil {
		return nil, nil, err
	}
	data, summary, err := finish(ctx, w, forms, r.plans)
	if err != nil {
		return nil, nil, err
	}
	return &File{SchemaID: t.Schema.ID, Summary: summary}, data, nil
}

func copyRows(ctx context.Context, inputs queue[*input], out *columns.Buffer, w *datafile.Writer) error {
	var (
		arena    codec.Arena
		rows     []datafile.Row
		previous = datafile.Position{Partition: -1}
	)
	for len(inputs) > 0 {
		in := inputs[0]
		if len(in.rows) == 0 {
			buffer := columns.NewBuffer(in.Layout)
			b, err := in.rebuild(ctx, in.block, len(in.Blocks), buffer)
			if err != nil {
				return err
			}
			in.cursor, in.rows, in.row = columns.NewCursor(buffer, &arena), b.rows, 0
		}
		row := in.rows[0]
		if row.Compare(previous) <= 0 {
			return fmt.Errorf("offset %d of partition %d is in %s and in another of the files", row.Offset, row.Partition, in.Path)
		}
		arena.Reset()
		v, err := in.cursor.Read(in.from, in.row)
		if err != nil {
			return err
		}
		out.Write(in.to, &v)
		index, cells := out.EndRow()
		row.Index, row.Cells, previous = index, int32(cells), row.Position
		rows = append(rows, row)

		if in.rows, in.row = in.rows[1:], in.row+1; len(in.rows) == 0 {
			in.block, in.cursor, in.rows = in.block+1, nil, nil
		}
		if in.block == len(in.Blocks) {
			heap.Pop(&inputs)
		} else {
			heap.Fix(&inputs, 0)
		}
		if out.Size() >= groupBytes || len(inputs) == 0 {
			if err := w.WriteGroup(out, rows); err != nil {
				return err
			}
			out.Reset()
			rows = rows[:0]
		}
	}
	return nil
}
