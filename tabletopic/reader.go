package tabletopic

import (
	"context"

	"github.com/tarn/tarn/internal/batch"
	"github.com/tarn/tarn/internal/extent"
	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/objstore"
	"github.com/tarn/tarn/tabletopic/internal/rows"
)

// Reader serves the offsets that only a table's files hold. It needs nothing
// but the bucket, and is safe for concurrent use.
type Reader struct{ rows *rows.Reader }

// NewReader returns a reader that caches up to cacheBytes.
func NewReader(bucket objstore.Bucket, cacheBytes int64) *Reader {
	return &Reader{rows: rows.NewReader(bucket, cacheBytes)}
}

// Read rebuilds about maxBytes of batches from offset on, in a Table extent.
// It returns at least one, unless the rest of the extent holds no record. A
// missing or damaged file is an error, never a gap.
func (r *Reader) Read(ctx context.Context, p ids.Partition, e extent.Extent, offset int64, maxBytes int) ([]batch.Batch, error) {
	return r.rows.Read(ctx, p.Index, e, offset, maxBytes)
}
