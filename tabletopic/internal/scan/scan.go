// Package scan finds a topic's records among a table's rows, by Tarn's own
// columns. It reads what a query would: the files of the current snapshot,
// whichever engine wrote them, without the rows that position deletes hide.
// It holds one manifest at a time, so its memory does not follow the number of files.
package scan

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"math"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"

	"github.com/tarn/tarn/tabletopic/internal/catalog"
	"github.com/tarn/tarn/tabletopic/internal/columns"
	"github.com/tarn/tarn/tabletopic/internal/datafile"
	"github.com/tarn/tarn/tabletopic/internal/deletes"
	"github.com/tarn/tarn/tabletopic/internal/snapshot"
)

// The columns that say which record a row is.
const (
	partitionColumn = columns.EnvelopeName + ".partition"
	offsetColumn    = columns.EnvelopeName + ".offset"
	// KeyColumn holds the record's key as bytes.
	KeyColumn = columns.EnvelopeName + ".key"
)

// Table is one version of a table.
type Table struct {
	*catalog.Table
	// Files and Bytes count its data files, and Records their rows, deleted or not.
	Files, Bytes, Records int64
	// EqualityDeletes is set if the table has any. They are not applied.
	EqualityDeletes bool
	// Faults are the files that were found damaged, by URL. They are passed over.
	Faults map[string]Fault

	// partitionID and offsetID are field ids.
	partitionID, offsetID int
	deleted               map[string][]deletion
}

// deletion is what one delete file says of one data file.
type deletion struct {
	sequence int64
	rows     *roaring.Bitmap
}

// File is a file that the table lists.
type File struct {
	snapshot.Entry
	// Low and High bound its rows' partitions and, apart from those, their offsets.
	Low, High datafile.Position
	deleted   roaring.Bitmap
}

// Span is the offsets [Base, End) of a partition.
type Span struct {
	Partition int32
	Base, End int64
}

// MayHold reports whether the file's bounds allow a row in the span.
func (f *File) MayHold(s Span) bool {
	return f.Low.Partition <= s.Partition && s.Partition <= f.High.Partition && f.Low.Offset < s.End && s.Base <= f.High.Offset && s.Base < s.End
}

// Live returns how many of its rows are not deleted.
func (f *File) Live() int64 { return f.Count() - int64(f.deleted.GetCardinality()) }

// Open reads a table's deletes.
func Open(ctx context.Context, t *catalog.Table) (*Table, error) {
	ids, err := fieldIDs(t, partitionColumn, offsetColumn)
	if err != nil {
		return nil, err
	}
	opened := &Table{Table: t, Faults: map[string]Fault{}, partitionID: ids[0], offsetID: ids[1], deleted: map[string][]deletion{}}
	return opened, opened.entries(ctx, func(e snapshot.Entry) error {
		switch e.ContentType() {
		case iceberg.EntryContentPosDeletes:
			return opened.readDeletes(ctx, e)
		case iceberg.EntryContentEqDeletes:
			opened.EqualityDeletes = true
		default:
			opened.Files, opened.Bytes, opened.Records = opened.Files+1, opened.Bytes+e.FileSizeBytes(), opened.Records+e.Count()
		}
		return nil
	})
}

func (t *Table) entries(ctx context.Context, fn func(snapshot.Entry) error) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	err := snapshot.Each(ctx, t.Bucket, t.CurrentSnapshot(), func(e snapshot.Entry) {
		if ctx.Err() != nil {
			return
		} else if err := fn(e); err != nil {
			stop(err)
		}
	})
	return cmp.Or(context.Cause(ctx), err)
}

func (t *Table) readDeletes(ctx context.Context, e snapshot.Entry) error {
	set, err := deletes.Read(ctx, t.Bucket, e.DataFile)
	if Damaged(err) {
		t.Faults[e.FilePath()] = Fault{&File{Entry: e}, err}
		return nil
	}
	for url, rows := range set {
		rows.RunOptimize()
		t.deleted[url] = append(t.deleted[url], deletion{e.Sequence, rows})
	}
	return err
}

// All accepts every file.
func All(*File) bool { return true }

// Each calls fn with the data files that wanted accepts.
func (t *Table) Each(ctx context.Context, wanted func(*File) bool, fn func(*File) error) error {
	return t.entries(ctx, func(e snapshot.Entry) error {
		if _, damaged := t.Faults[e.FilePath()]; damaged || e.ContentType() != iceberg.EntryContentData {
			return nil
		}
		lower, upper := e.LowerBoundValues(), e.UpperBoundValues()
		f := &File{
			Entry: e,
			Low:   datafile.Position{Partition: int32(bound(lower[t.partitionID], 0)), Offset: bound(lower[t.offsetID], 0)},
			High:  datafile.Position{Partition: int32(bound(upper[t.partitionID], math.MaxInt32)), Offset: bound(upper[t.offsetID], math.MaxInt64)},
		}
		if !wanted(f) {
			return nil
		}
		for _, d := range t.deleted[e.FilePath()] {
			if e.Sequence <= d.sequence {
				f.deleted.Or(d.rows)
			}
		}
		return fn(f)
	})
}

// openings is how many files are fetched at once, to hide the bucket's latency.
const openings = 4

// eachAtOnce is Each with calls that overlap.
func (t *Table) eachAtOnce(ctx context.Context, wanted func(*File) bool, fn func(context.Context, *File) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(openings)
	err := t.Each(ctx, wanted, func(f *File) error {
		group.Go(func() error { return fn(ctx, f) })
		return nil
	})
	return cmp.Or(group.Wait(), err)
}

// bound decodes Iceberg's form of an int or a long.
func bound(b []byte, absent int64) int64 {
	switch len(b) {
	case 4:
		return int64(int32(binary.LittleEndian.Uint32(b)))
	case 8:
		return int64(binary.LittleEndian.Uint64(b))
	}
	return absent
}

func fieldIDs(t *catalog.Table, names ...string) ([]int, error) {
	ids := make([]int, len(names))
	for i, name := range names {
		field, ok := t.CurrentSchema().FindFieldByName(name)
		if !ok {
			return nil, fmt.Errorf("table %s has lost the column %s, which Tarn needs: change it back", t.Name, name)
		}
		ids[i] = field.ID
	}
	return ids, nil
}
