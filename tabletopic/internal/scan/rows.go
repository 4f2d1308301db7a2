package scan

import (
	"context"
	"fmt"
	"math"
	"sync"

	"github.com/parquet-go/parquet-go"

	"github.com/tarn/tarn/tabletopic/internal/anyfile"
	"github.com/tarn/tarn/tabletopic/internal/datafile"
)

// Row is a row that is not deleted. It is valid during the call that gets it.
type Row struct {
	// Position has a Partition of -1 if the row names no record.
	datafile.Position
	File *File
	// Index is the row's place in its file.
	Index uint32
	// Values are those of the columns that were asked for.
	Values []parquet.Value
}

// Rows calls fn with the rows of the files that wanted accepts, and with the values
// of more columns, which are in no list. Calls do not overlap, and files come in any order.
func (t *Table) Rows(ctx context.Context, wanted func(*File) bool, more []string, fn func(*Row) error) error {
	ids, err := fieldIDs(t.Table, append([]string{partitionColumn, offsetColumn}, more...)...)
	if err != nil {
		return err
	}
	var turn sync.Mutex
	return t.eachAtOnce(ctx, wanted, func(ctx context.Context, f *File) error {
		file, err := anyfile.Open(ctx, t.Bucket, f.DataFile)
		if err != nil {
			return err
		}
		turn.Lock()
		defer turn.Unlock()
		return readRows(file, f, ids, fn)
	})
}

func readRows(file *anyfile.File, f *File, ids []int, fn func(*Row) error) error {
	if file.Rows() > math.MaxUint32 {
		return fmt.Errorf("%s has %d rows, and Tarn reads no file of over 2^32", f.FilePath(), file.Rows())
	}
	columns, values := make([]*anyfile.Column, len(ids)), make([]parquet.Value, len(ids))
	for i, id := range ids {
		// A column that the file lacks is null throughout.
		if columns[i] = file.Column(id); columns[i] != nil {
			defer columns[i].Close()
		}
	}
	row := Row{File: f, Values: values[2:]}
	for row.Index = range uint32(file.Rows()) {
		if f.deleted.Contains(row.Index) {
			continue
		}
		for i, column := range columns {
			if column == nil {
				continue
			}
			cells, err := column.Row(int64(row.Index))
			if err != nil {
				return err
			}
			values[i] = cells[0]
		}
		row.Position = datafile.Position{Partition: values[0].Int32(), Offset: values[1].Int64()}
		if values[0].IsNull() || values[1].IsNull() || row.Partition < 0 || row.Offset < 0 {
			row.Partition = -1
		}
		if err := fn(&row); err != nil {
			return err
		}
	}
	return nil
}

// Spans is at most one span for each partition.
type Spans map[int32]Span

// Has reports whether a position is in its partition's span.
func (s Spans) Has(p datafile.Position) bool {
	span := s[p.Partition]
	return span.Base <= p.Offset && p.Offset < span.End
}

// Touch reports whether the file may hold a row in any of the spans.
func (s Spans) Touch(f *File) bool {
	for _, span := range s {
		if f.MayHold(span) {
			return true
		}
	}
	return false
}
