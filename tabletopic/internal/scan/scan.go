// Package scan finds a topic's records among a table's rows, by Tarn's own
// columns. It reads what a query would: the files of the current snapshot,
// whichever engine wrote them, without the rows that position deletes hide.
package scan

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/iceberg-go"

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

// Table is one version of a table, with its data files.
type Table struct {
	*catalog.Table
	Files []*File
	// EqualityDeletes is set if the table has any. They are not applied.
	EqualityDeletes bool
}

// File is a data file.
type File struct {
	snapshot.Entry
	// Low and High bound its rows' partitions and, apart from those, their offsets.
	Low, High datafile.Position
	// deleted may be nil.
	deleted *roaring.Bitmap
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
func (f *File) Live() int64 {
	if f.deleted == nil {
		return f.Count()
	}
	return f.Count() - int64(f.deleted.GetCardinality())
}

// Open lists the data files that wanted accepts, and reads their deletes.
func Open(ctx context.Context, t *catalog.Table, wanted func(*File) bool) (*Table, error) {
	ids, err := fieldIDs(t, partitionColumn, offsetColumn)
	if err != nil {
		return nil, err
	}
	opened, byURL := &Table{Table: t}, map[string]*File{}
	var deleting []snapshot.Entry
	err = snapshot.Each(ctx, t.Bucket, t.CurrentSnapshot(), func(e snapshot.Entry) {
		switch e.ContentType() {
		case iceberg.EntryContentPosDeletes:
			deleting = append(deleting, e)
		case iceberg.EntryContentEqDeletes:
			opened.EqualityDeletes = true
		default:
			lower, upper := e.LowerBoundValues(), e.UpperBoundValues()
			f := &File{
				Entry: e,
				Low:   datafile.Position{Partition: int32(bound(lower[ids[0]], 0)), Offset: bound(lower[ids[1]], 0)},
				High:  datafile.Position{Partition: int32(bound(upper[ids[0]], math.MaxInt32)), Offset: bound(upper[ids[1]], math.MaxInt64)},
			}
			if wanted(f) {
				opened.Files, byURL[e.FilePath()] = append(opened.Files, f), f
			}
		}
	})
	if err != nil || len(opened.Files) == 0 {
		return opened, err
	}
	for _, e := range deleting {
		set, err := deletes.Read(ctx, t.Bucket, e.DataFile)
		if err != nil {
			return nil, err
		}
		for url, rows := range set {
			if f := byURL[url]; f != nil && f.Sequence <= e.Sequence {
				if f.deleted != nil {
					rows.Or(f.deleted)
				}
				f.deleted = rows
				rows.RunOptimize()
			}
		}
	}
	return opened, nil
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
