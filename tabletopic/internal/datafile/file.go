package datafile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sort"

	"github.com/parquet-go/parquet-go"

	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/objstore"
	"github.com/tarn/tarn/tabletopic/internal/columns"
)

const (
	// A file up to wholeBytes is read in one request; of a larger one, first tailBytes.
	wholeBytes = 512 * limits.KiB
	tailBytes  = 64 * limits.KiB
	// readBuffer is how far parquet-go may read past the end of a page.
	readBuffer = 256
)

// File is an open file. It is safe for concurrent use.
type File struct {
	Index
	Path   string
	Layout *columns.Layout
	Rows   int64
	// Memory is about how many bytes the open file takes.
	Memory int64

	source *Source
	size   int64
	groups [][]columnChunk
}

type columnChunk struct {
	chunk *parquet.FileColumnChunk
	pages parquet.OffsetIndex
	// start is where the dictionary begins, if there is one.
	start int64
}

// Open reads a file's footer. Damage is reported as objstore.ErrCorrupt.
func (s *Source) Open(ctx context.Context, path string, size int64) (*File, error) {
	f := &File{Path: path, source: s, size: size}
	v := s.view(ctx, path, size)
	if size <= wholeBytes {
		v.want(span{0, size})
	} else {
		v.want(span{size - tailBytes, size})
	}
	if err := v.guard(func() error { return f.readFooter(v) }); err != nil {
		return nil, err
	}
	v.ctx, v.chunks = nil, nil // parquet-go keeps the view, and has no more use for it
	return f, nil
}

// guard runs parquet-go on bytes that may be damaged, and says whose fault a failure is.
func (v *view) guard(read func() error) (err error) {
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("%v", fault)
		}
		switch {
		case err == nil:
		case v.err != nil:
			err = fmt.Errorf("reading %s: %w", v.path, v.err)
		case errors.Is(err, ErrNewer):
			err = fmt.Errorf("reading %s: %w", v.path, err)
		default:
			v.forget()
			err = fmt.Errorf("reading %s: %w: %v", v.path, objstore.ErrCorrupt, err)
		}
	}()
	return read()
}

func (f *File) readFooter(v *view) error {
	file, err := parquet.OpenFile(v, f.size,
		parquet.SkipMagicBytes(true), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true), parquet.ReadBufferSize(readBuffer))
	if err != nil {
		return err
	}
	index, indexSize, err := decodeIndex(file.Lookup)
	if err != nil {
		return err
	}
	f.Index, f.Layout = index, columns.NewLayout(index.Columns)
	f.Memory = 2 * int64(indexSize)

	groups := file.Metadata().RowGroups
	v.want(span{max(0, groups[0].Columns[0].OffsetIndexOffset), f.size})
	for g, group := range file.RowGroups() {
		var chunks []columnChunk
		for i, generic := range group.ColumnChunks() {
			c := columnChunk{chunk: generic.(*parquet.FileColumnChunk), start: groups[g].Columns[i].MetaData.DictionaryPageOffset}
			if c.pages, err = c.chunk.OffsetIndexFrom(v); err != nil {
				return err
			}
			chunks = append(chunks, c)
			f.Memory += limits.KiB + 32*int64(c.pages.NumPages())
		}
		if len(chunks) != len(f.Layout.Leaves) {
			return errors.New("its columns are not those of its index")
		}
		f.groups = append(f.groups, chunks)
	}

	group, groupRow := 0, int64(0)
	for i := range f.Blocks {
		if groupRow == groups[group].NumRows {
			group, groupRow = group+1, 0
		}
		b := &f.Blocks[i]
		b.FirstRow, b.group, b.groupRow = f.Rows, group, groupRow
		f.Rows, groupRow = f.Rows+int64(b.Rows), groupRow+int64(b.Rows)
	}
	if f.Rows != file.NumRows() {
		return errors.New("its rows are not those of its index")
	}
	return nil
}

// BlockAt returns the block that holds a row.
func (f *File) BlockAt(row int64) int {
	return sort.Search(len(f.Blocks), func(i int) bool { return f.Blocks[i].FirstRow > row }) - 1
}

// spans returns where the blocks in [first, end) are, with their dictionaries.
func (f *File) spans(first, end int) (spans []span) {
	for _, b := range f.Blocks[first:end] {
		for _, c := range f.groups[b.group] {
			n := c.pages.NumPages()
			if c.start > 0 {
				spans = append(spans, f.clip(c.start, c.pages.Offset(0)))
			}
			page := sort.Search(n, func(i int) bool { return c.pages.FirstRowIndex(i) >= b.groupRow })
			for ; page < n && c.pages.FirstRowIndex(page) < b.groupRow+int64(b.Rows); page++ {
				spans = append(spans, f.clip(c.pages.Offset(page), c.pages.Offset(page)+c.pages.CompressedPageSize(page)))
			}
		}
	}
	return spans
}

func (f *File) clip(pos, end int64) span { return span{max(0, pos), min(f.size, end+readBuffer)} }

// ReadBlock puts a block's rows into a buffer, and reads ahead of it, but not as
// far as the block end. An error from check counts as damage to the file.
func (f *File) ReadBlock(ctx context.Context, block, end int, into *columns.Buffer, check func() error) error {
	v := f.source.view(ctx, f.Path, f.size)
	return v.guard(func() error {
		f.request(v, block, end)
		b := &f.Blocks[block]
		into.Reset()
		values := make([]parquet.Value, 512)
		for i, c := range f.groups[b.group] {
			k := converterOf(f.Layout.Leaves[i])
			if err := readPages(c.chunk.PagesFrom(v), b, values, func(values []parquet.Value) { k.appendCells(&into.Leaves[i], values) }); err != nil {
				return err
			}
		}
		if err := into.Seal(b.Rows); err != nil {
			return err
		}
		return check()
	})
}

func readPages(pages *parquet.FilePages, b *Block, values []parquet.Value, take func([]parquet.Value)) error {
	defer func() { _ = pages.Close() }() // it only returns buffers
	if err := pages.SeekToRow(b.groupRow); err != nil {
		return err
	}
	for rows := int64(0); rows < int64(b.Rows); {
		page, err := pages.ReadPage()
		if err != nil {
			return err
		}
		rows += page.NumRows()
		for reader := page.Values(); err == nil; {
			var n int
			n, err = reader.ReadValues(values)
			take(values[:n])
		}
		parquet.Release(page)
		if !errors.Is(err, io.EOF) {
			return err
		}
	}
	return nil
}
