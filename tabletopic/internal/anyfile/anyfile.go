// Package anyfile reads single columns of a table's Parquet files, whichever
// engine wrote them. It goes by Iceberg's field ids alone, and holds one page of
// a column at a time.
package anyfile

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/parquet-go/parquet-go"

	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/objstore"
	"github.com/tarn/tarn/tabletopic/internal/layout"
)

// requestBytes is how much of a column one request reads. A file that is no larger is read whole.
const requestBytes = 512 * limits.KiB

// File is an open file. Neither it nor its columns are safe for concurrent use.
type File struct {
	parquet *parquet.File
	remote  *remote
}

// remote is a file in a bucket as an io.ReaderAt.
type remote struct {
	ctx    context.Context
	bucket objstore.Bucket
	name   string
	size   int64
	// err is the bucket's first failure, which parquet-go might take for the end of the data.
	err error
}

func (r *remote) ReadAt(p []byte, pos int64) (int, error) {
	if pos < 0 || pos >= r.size {
		return 0, io.EOF
	}
	data, err := r.bucket.Get(r.ctx, r.name, pos, min(int64(len(p)), r.size-pos))
	if err != nil {
		r.err = cmp.Or(r.err, err)
		return 0, err
	}
	if n := copy(p, data); n < len(p) {
		return n, io.EOF
	}
	return len(p), nil
}

// guard runs parquet-go on bytes that may be damaged, and says whose fault a failure is.
func (r *remote) guard(read func() error) (err error) {
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("%v", fault)
		}
		if r.err != nil {
			err = fmt.Errorf("reading %s: %w", r.name, r.err)
		} else if err != nil {
			err = fmt.Errorf("reading %s: %w: %v", r.name, objstore.ErrCorrupt, err)
		}
	}()
	return read()
}

// Open reads the footer of a file that a manifest lists. ctx holds for all later reads too.
func Open(ctx context.Context, bucket objstore.Bucket, listed iceberg.DataFile) (*File, error) {
	if listed.FileFormat() != iceberg.ParquetFile {
		return nil, fmt.Errorf("%s is %s, and Tarn reads only Parquet: rewrite it", listed.FilePath(), listed.FileFormat())
	}
	name, err := layout.NameOf(bucket, listed.FilePath())
	if err != nil {
		return nil, err
	}
	f := &File{remote: &remote{ctx: ctx, bucket: bucket, name: name, size: listed.FileSizeBytes()}}
	return f, f.remote.guard(func() (err error) {
		var from io.ReaderAt = f.remote
		if f.remote.size <= requestBytes {
			whole := make([]byte, f.remote.size)
			if _, err := from.ReadAt(whole, 0); err != nil {
				return err
			}
			from = bytes.NewReader(whole)
		}
		f.parquet, err = parquet.OpenFile(from, f.remote.size, parquet.SkipMagicBytes(true), parquet.SkipPageIndex(true),
			parquet.SkipBloomFilters(true), parquet.OptimisticRead(true), parquet.ReadBufferSize(requestBytes))
		return err
	})
}

// Rows returns how many rows the file has.
func (f *File) Rows() int64 { return f.parquet.NumRows() }

// Column returns a reader of the leaf with a field id, or nil if the file has none.
func (f *File) Column(id int) *Column {
	leaf := find(f.parquet.Root(), id)
	if leaf == nil {
		return nil
	}
	return &Column{remote: f.remote, leaf: leaf, groups: f.parquet.RowGroups()}
}

func find(c *parquet.Column, id int) *parquet.Column {
	for _, child := range c.Columns() {
		if child.Leaf() && child.ID() == id {
			return child
		} else if leaf := find(child, id); leaf != nil {
			return leaf
		}
	}
	return nil
}

// Column reads a leaf from front to back.
type Column struct {
	remote *remote
	leaf   *parquet.Column
	// groups are those not yet begun, and groupEnd is the row that they start at.
	groups               []parquet.RowGroup
	groupStart, groupEnd int64
	chunk                parquet.ColumnChunk
	pages                parquet.Pages
	page                 parquet.Page
	// values are the page's. Those from at on belong to the rows [row, pageEnd).
	values       []parquet.Value
	at           int
	row, pageEnd int64
}

// Definition returns the definition level of a value that is not null.
func (c *Column) Definition() int { return c.leaf.MaxDefinitionLevel() }

// Row returns a row's values, which are exactly one unless the leaf is in a list
// or a map. They are valid until the next call, which must be for a later row.
func (c *Column) Row(row int64) ([]parquet.Value, error) {
	for row >= c.pageEnd {
		if err := c.remote.guard(func() error { return c.turn(row) }); err != nil {
			return nil, err
		}
	}
	start := c.at
	for ; c.row <= row; c.row++ {
		for start, c.at = c.at, c.at+1; c.at < len(c.values) && c.values[c.at].RepetitionLevel() > 0; {
			c.at++
		}
	}
	if start == c.at || c.at > len(c.values) {
		return nil, fmt.Errorf("reading %s: %w: column %s has no row %d", c.remote.name, objstore.ErrCorrupt, c.leaf.Name(), row)
	}
	return c.values[start:c.at], nil
}

// turn loads the page with the row, or the next one if the file cannot say which that is.
func (c *Column) turn(row int64) (err error) {
	if c.page != nil {
		parquet.Release(c.page)
		c.page = nil
	}
	for row >= c.groupEnd {
		if c.Close(); len(c.groups) == 0 {
			return fmt.Errorf("it has no row %d", row)
		}
		c.chunk, c.groupStart = c.groups[0].ColumnChunks()[c.leaf.Index()], c.groupEnd
		c.groups, c.groupEnd, c.pageEnd = c.groups[1:], c.groupEnd+c.groups[0].NumRows(), c.groupEnd
	}
	if c.pages == nil {
		c.pages = c.chunk.Pages()
	}
	if row > c.pageEnd {
		if _, err := c.chunk.OffsetIndex(); err == nil {
			if err := c.pages.SeekToRow(row - c.groupStart); err != nil {
				return err
			}
			c.pageEnd = row
		}
	}
	if c.page, err = c.pages.ReadPage(); err != nil {
		return err
	}
	c.values = slices.Grow(c.values[:0], int(c.page.NumValues()))[:c.page.NumValues()]
	for reader, rest := c.page.Values(), c.values; len(rest) > 0; {
		n, err := reader.ReadValues(rest)
		if rest = rest[n:]; len(rest) > 0 && (err != nil || n == 0) {
			return cmp.Or(err, io.ErrNoProgress)
		}
	}
	if len(c.values) > 0 && c.values[0].RepetitionLevel() > 0 {
		return errors.New("a row spans two pages")
	}
	c.at, c.row, c.pageEnd = 0, c.pageEnd, c.pageEnd+c.page.NumRows()
	return nil
}

// Close returns the column's buffers for others to use.
func (c *Column) Close() {
	if c.pages != nil {
		_ = c.pages.Close() // it only returns buffers
		c.pages = nil
	}
}
