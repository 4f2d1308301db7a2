package scan

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go"

	"github.com/tarn/tarn/internal/api"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/tabletopic/internal/catalog"
	"github.com/tarn/tarn/tabletopic/internal/columns"
)

// DeadLetters returns up to n rows of a dead-letter table, from the files that it got last.
func DeadLetters(ctx context.Context, t *catalog.Table, n int) ([]api.DeadLetter, error) {
	dead, err := Open(ctx, t)
	if err != nil {
		return nil, err
	}
	var newest []*File
	err = dead.Each(ctx, All, func(f *File) error {
		if f.Live() > 0 {
			at, _ := slices.BinarySearchFunc(newest, f, func(a, b *File) int {
				return cmp.Or(cmp.Compare(b.Sequence, a.Sequence), cmp.Compare(b.High.Offset, a.High.Offset))
			})
			newest = slices.Insert(newest, at, f)[:min(n, len(newest)+1)]
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	// skip is how many rows at the front of each file are too old.
	skip, room := map[string]int64{}, int64(n)
	for i, f := range newest {
		if skip[f.FilePath()], room = f.Live()-room, room-f.Live(); room <= 0 {
			newest = newest[:i+1]
			break
		}
	}
	letters := []api.DeadLetter{}
	wanted := func(f *File) bool {
		return slices.ContainsFunc(newest, func(g *File) bool { return g.FilePath() == f.FilePath() })
	}
	err = dead.Rows(ctx, wanted, []string{columns.TimestampName, "error", KeyColumn, "value"}, func(r *Row) error {
		if skip[r.File.FilePath()]--; skip[r.File.FilePath()] < 0 && r.Partition >= 0 {
			letters = append(letters, api.DeadLetter{
				Partition: r.Partition, Offset: r.Offset, Timestamp: time.UnixMicro(r.Values[0].Int64()).UTC(),
				Error: *cmp.Or(excerpt(r.Values[1]), new("")), Key: excerpt(r.Values[2]), Value: excerpt(r.Values[3]),
			})
		}
		return nil
	})
	slices.SortFunc(letters, func(a, b api.DeadLetter) int {
		return cmp.Or(b.Timestamp.Compare(a.Timestamp), cmp.Compare(b.Offset, a.Offset))
	})
	return letters, err
}

// excerpt returns the start of a value as text, or nil for a null.
func excerpt(v parquet.Value) *string {
	if v.IsNull() {
		return nil
	}
	var text strings.Builder
	for rest := v.ByteArray(); len(rest) > 0; {
		if text.Len() >= limits.DeadLetterBytes {
			text.WriteString("…")
			break
		}
		r, size := utf8.DecodeRune(rest)
		if r == utf8.RuneError && size == 1 {
			fmt.Fprintf(&text, `\x%02x`, rest[0])
		} else {
			text.WriteRune(r)
		}
		rest = rest[size:]
	}
	return new(text.String())
}
