package rows

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/tabletopic/internal/columns"
	"github.com/tarn/tarn/tabletopic/internal/datafile"
)

// planCache holds the codecs that files describe, by form.
type planCache = datafile.Cache[uint64, *plan]

// finish returns a file once every record has been rebuilt from it. It may
// become the only copy, so a fault in writing must show while there is another.
func finish(ctx context.Context, w *datafile.Writer, forms map[uint64]datafile.Form, plans *planCache) ([]byte, datafile.Summary, error) {
	data, summary, err := w.Finish(slices.SortedFunc(maps.Values(forms), func(a, b datafile.Form) int { return cmp.Compare(a.ID, b.ID) }))
	if err == nil {
		err = verify(ctx, data, plans)
	}
	if err != nil {
		// Not wrapped: nothing that is stored is damaged.
		return nil, summary, cmp.Or(ctx.Err(), fmt.Errorf("writing Parquet: %v", err))
	}
	return data, summary, nil
}

func verify(ctx context.Context, data []byte, plans *planCache) error {
	df, err := datafile.NewSource(inMemory(data), 4*limits.MiB).Open(ctx, "the new file", int64(len(data)))
	if err != nil {
		return err
	}
	f, err := bindFile(df, plans)
	if err != nil {
		return err
	}
	buffer := columns.NewBuffer(f.Layout)
	for i := range f.Blocks {
		if _, err := f.rebuild(ctx, i, i+1, buffer); err != nil {
			return err
		}
	}
	return nil
}

// inMemory serves one file's bytes under any name.
type inMemory []byte

func (m inMemory) Get(_ context.Context, _ string, pos, length int64) ([]byte, error) {
	return m[pos : pos+length], nil
}
