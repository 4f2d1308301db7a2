package datafile

import (
	"hash/crc32"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding"

	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/tabletopic/internal/columns"
)

const (
	sampleRows = 4096
	// A dictionary is decoded again for every block that is read, so it must stay small.
	dictionaryBytes = 128 * limits.KiB
)

// chooseEncoding judges a leaf by a sample of the rows. The columns at the top
// level are plain or in a dictionary, because Spark's vectorized Iceberg reader,
// which serves only those, long knew no other encoding.
func chooseEncoding(k *converter, leaf *columns.Leaf, rows []Row) encoding.Encoding {
	if k.physical == parquet.Boolean {
		return &parquet.Plain
	}
	var (
		seen                = map[int64]struct{}{}
		values, rises, size int
		previous            int64
	)
	for i := 0; i < len(rows) && values < 4*sampleRows; i += 1 + len(rows)/sampleRows {
		for _, cell := range leaf.Row(rows[i].Index) {
			if cell.Def != k.column.Def {
				continue
			}
			key := cell.Int
			if k.bytes {
				key = int64(cell.Len)<<32 | int64(crc32.Checksum(leaf.Bytes(cell), castagnoli))
			} else if key > previous {
				rises++
			}
			if _, ok := seen[key]; !ok {
				seen[key], size = struct{}{}, size+max(8, int(cell.Len))
			}
			values, previous = values+1, key
		}
	}
	integer := k.physical == parquet.Int32 || k.physical == parquet.Int64
	switch nested := k.column.Def > 1; {
	case nested && integer && rises > values*3/4:
		return &parquet.DeltaBinaryPacked
	case values > 0 && len(seen) <= values*2/3 && size <= dictionaryBytes:
		return &parquet.RLEDictionary
	default:
		return &parquet.Plain
	}
}
