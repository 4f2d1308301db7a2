// Package deletes reads and writes Iceberg's position-delete files.
package deletes

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/iceberg-go"
	"github.com/parquet-go/parquet-go"

	"github.com/tarn/tarn/objstore"
	"github.com/tarn/tarn/tabletopic/internal/anyfile"
	"github.com/tarn/tarn/tabletopic/internal/layout"
)

// The field ids that Iceberg reserves for the two columns.
const (
	pathID     = 2147483546
	positionID = 2147483545
)

// row is encoded plain, because pyiceberg cannot read parquet-go's default for strings.
type row struct {
	Path     string `parquet:"file_path,id(2147483546),plain"`
	Position int64  `parquet:"pos,id(2147483545),plain"`
}

// Set is deleted rows, by the URL of their data file.
type Set map[string]*roaring.Bitmap

// Add deletes a row.
func (s Set) Add(url string, position uint32) {
	if s[url] == nil {
		s[url] = roaring.New()
	}
	s[url].Add(position)
}

// Has reports whether a row is deleted.
func (s Set) Has(url string, position uint32) bool {
	return s[url] != nil && s[url].Contains(position)
}

// Merge adds a copy of what other holds.
func (s Set) Merge(other Set) {
	for url, rows := range other {
		if s[url] == nil {
			s[url] = roaring.New()
		}
		s[url].Or(rows)
	}
}

// Read returns what a position-delete file deletes, whichever engine wrote it.
func Read(ctx context.Context, bucket objstore.Bucket, listed iceberg.DataFile) (Set, error) {
	f, err := anyfile.Open(ctx, bucket, listed)
	if err != nil {
		return nil, err
	}
	paths, positions := f.Column(pathID), f.Column(positionID)
	if paths == nil || positions == nil {
		return nil, fmt.Errorf("reading %s: %w: it lacks the columns of position deletes", listed.FilePath(), objstore.ErrCorrupt)
	}
	defer paths.Close()
	defer positions.Close()
	set, url := Set{}, ""
	for i := range f.Rows() {
		path, err := paths.Row(i)
		if err != nil {
			return nil, err
		}
		position, err := positions.Row(i)
		if err != nil {
			return nil, err
		}
		if string(path[0].ByteArray()) != url {
			url = string(path[0].ByteArray())
		}
		n := position[0].Int64()
		if n < 0 || n > math.MaxUint32 {
			return nil, fmt.Errorf("%s deletes row %d of %s, and Tarn reads no file of over 2^32 rows", listed.FilePath(), n, url)
		}
		set.Add(url, uint32(n))
	}
	return set, nil
}

// Write stores a set that is not empty under a name in the bucket. All its data
// files must have the spec and the partition, which is by partition field id.
func Write(ctx context.Context, bucket objstore.Bucket, name string, set Set, spec iceberg.PartitionSpec, partition map[int]any) (iceberg.DataFile, error) {
	var out bytes.Buffer
	w := parquet.NewGenericWriter[row](&out, parquet.Compression(&parquet.Zstd), parquet.DataPageVersion(1), parquet.DataPageStatistics(false))
	var urls []string
	var count int64
	var lowest, highest uint32 = math.MaxUint32, 0
	for _, url := range slices.Sorted(maps.Keys(set)) {
		if set[url].IsEmpty() {
			continue
		}
		urls, count = append(urls, url), count+int64(set[url].GetCardinality())
		lowest, highest = min(lowest, set[url].Minimum()), max(highest, set[url].Maximum())
		if err := writeRows(w, url, set[url]); err != nil {
			return nil, fmt.Errorf("encode %s: %w", name, err)
		}
	}
	if count == 0 {
		return nil, fmt.Errorf("encode %s: there is nothing to delete", name)
	}
	if err := w.Close(); err != nil {
		return nil, fmt.Errorf("encode %s: %w", name, err)
	}
	builder, err := iceberg.NewDataFileBuilder(spec, iceberg.EntryContentPosDeletes, layout.URL(bucket, name),
		iceberg.ParquetFile, partition, nil, nil, count, int64(out.Len()))
	if err != nil {
		return nil, fmt.Errorf("describe %s: %w", name, err)
	}
	// Whole URLs, not cut short as other bounds are, let engines tell which data files are spared.
	long := func(n uint32) []byte { return binary.LittleEndian.AppendUint64(nil, uint64(n)) }
	builder.ValueCounts(map[int]int64{pathID: count, positionID: count}).NullValueCounts(map[int]int64{pathID: 0, positionID: 0}).
		LowerBoundValues(map[int][]byte{pathID: []byte(urls[0]), positionID: long(lowest)}).
		UpperBoundValues(map[int][]byte{pathID: []byte(urls[len(urls)-1]), positionID: long(highest)})
	return builder.Build(), bucket.Put(ctx, name, out.Bytes())
}

func writeRows(w *parquet.GenericWriter[row], url string, positions *roaring.Bitmap) error {
	var some [256]uint32
	rows := make([]row, 0, len(some))
	for next := positions.ManyIterator(); ; rows = rows[:0] {
		for _, position := range some[:next.NextMany(some[:])] {
			rows = append(rows, row{url, int64(position)})
		}
		if _, err := w.Write(rows); err != nil || len(rows) == 0 {
			return err
		}
	}
}
