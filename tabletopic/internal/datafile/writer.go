package datafile

import (
	"bytes"
	"encoding/binary"
	"strconv"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/tabletopic/internal/codec"
	"github.com/tarn/tarn/tabletopic/internal/columns"
)

const (
	// A block ends at either bound. The second matters in wide tables of mostly nulls.
	blockBytes = 512 * limits.KiB
	blockCells = 1 << 20
	// footerBoundBytes is the longest bound that the Parquet footer keeps.
	footerBoundBytes = 64
)

// Row picks a row of a buffer, and describes the record that it was made from.
type Row struct {
	Position
	Index       int
	Timestamp   int64
	Size, Cells int32
	Checksum    uint32
}

// Run is a file's rows of one Kafka partition.
type Run struct {
	Partition      int32
	FirstRow, Rows int64
	// Base is the first row's offset, and End one more than the last row's.
	Base, End           int64
	MaxTimestamp, Bytes int64
}

// Summary describes a finished file.
type Summary struct {
	Size, Rows int64
	Runs       []Run
	Stats
}

// Writer makes one file. It holds in memory whatever has not been taken.
type Writer struct {
	layout     *columns.Layout
	converters []converter
	tallies    []tally
	parquet    *parquet.GenericWriter[any]
	out        bytes.Buffer
	taken      int64
	blocks     []Block
	summary    Summary
	values     []parquet.Value
}

// NewWriter returns a writer for buffers with the layout.
func NewWriter(l *columns.Layout) *Writer {
	w := &Writer{layout: l, tallies: make([]tally, len(l.Leaves))}
	for _, c := range l.Leaves {
		w.converters = append(w.converters, converterOf(c))
	}
	return w
}

// begin fixes the encodings, by the first row group.
func (w *Writer) begin(b *columns.Buffer, rows []Row) {
	encodings := make([]encoding.Encoding, len(w.converters))
	for i := range encodings {
		encodings[i] = chooseEncoding(&w.converters[i], &b.Leaves[i], rows)
	}
	w.parquet = parquet.NewGenericWriter[any](&w.out,
		parquet.NewSchema("table", nodeOf(w.layout.Root, encodings)),
		parquet.Compression(&parquet.Zstd),
		parquet.DataPageVersion(1),
		parquet.DataPageStatistics(false),
		parquet.WriteBufferSize(0),
	)
}

// WriteGroup adds a row group. The rows follow the earlier ones in order of position.
func (w *Writer) WriteGroup(b *columns.Buffer, rows []Row) error {
	if err := w.WriteBlocks(b, rows); err != nil || w.parquet == nil {
		return err
	}
	return w.parquet.Flush()
}

// WriteBlocks is WriteGroup that leaves the row group open for more.
func (w *Writer) WriteBlocks(b *columns.Buffer, rows []Row) error {
	if len(rows) == 0 {
		return nil
	} else if w.parquet == nil {
		w.begin(b, rows)
	}
	blocks := cut(rows)
	for i, column := range w.parquet.ColumnWriters() {
		for _, block := range blocks {
			if err := w.writePage(column, i, &b.Leaves[i], block); err != nil {
				return err
			}
		}
	}
	for _, block := range blocks {
		entry := Block{Rows: len(block), First: block[0].Position, Last: block[len(block)-1].Position, Checksum: BlockChecksum(block)}
		for i := range block {
			entry.Bytes += int(block[i].Size)
			w.count(&block[i])
		}
		w.blocks = append(w.blocks, entry)
	}
	return nil
}

// Buffered returns about how many bytes of the file have not been taken.
func (w *Writer) Buffered() int {
	if w.parquet == nil {
		return 0
	}
	return int(w.parquet.Size() - w.taken)
}

// TakeGroup ends the row group, and returns the file's bytes up to there. They
// are valid until the next call of any method.
func (w *Writer) TakeGroup() ([]byte, error) {
	err := w.parquet.Flush()
	w.taken += int64(w.out.Len())
	return w.out.Next(w.out.Len()), err
}

func cut(rows []Row) (blocks [][]Row) {
	start, size, cells := 0, 0, 0
	for i := range rows {
		size, cells = size+int(rows[i].Size), cells+int(rows[i].Cells)
		if size >= blockBytes || cells >= blockCells || i == len(rows)-1 {
			blocks = append(blocks, rows[start:i+1])
			start, size, cells = i+1, 0, 0
		}
	}
	return blocks
}

func (w *Writer) writePage(column *parquet.ColumnWriter, i int, leaf *columns.Leaf, rows []Row) error {
	w.values = w.values[:0]
	for len(rows) > 0 {
		n := 1
		for n < len(rows) && rows[n].Index == rows[0].Index+n {
			n++
		}
		cells := leaf.Rows(rows[0].Index, rows[0].Index+n)
		w.tallies[i].add(&w.converters[i], leaf, cells)
		w.values, rows = w.converters[i].appendValues(w.values, leaf, cells), rows[n:]
	}
	if _, err := column.WriteRowValues(w.values); err != nil {
		return err
	}
	return column.Flush()
}

func (w *Writer) count(r *Row) {
	s := &w.summary
	if len(s.Runs) == 0 || s.Runs[len(s.Runs)-1].Partition != r.Partition {
		s.Runs = append(s.Runs, Run{Partition: r.Partition, FirstRow: s.Rows, Base: r.Offset, MaxTimestamp: -1})
	}
	run := &s.Runs[len(s.Runs)-1]
	run.End, run.MaxTimestamp = r.Offset+1, max(run.MaxTimestamp, r.Timestamp)
	run.Bytes += int64(r.Size)
	run.Rows++
	s.Rows++
}

// Finish returns the rest of the file, which must have a row. Its rows name no form but these.
func (w *Writer) Finish(forms []Form) ([]byte, Summary, error) {
	index, err := (&Index{Columns: w.layout.Root, Forms: forms, Blocks: w.blocks}).encode()
	if err != nil {
		return nil, Summary{}, err
	}
	w.parquet.SetKeyValueMetadata(versionKey, strconv.Itoa(version))
	w.parquet.SetKeyValueMetadata(indexKey, index)
	if err := w.parquet.Close(); err != nil {
		return nil, Summary{}, err
	}
	footer := w.parquet.File().Metadata()
	w.trimBounds(footer)
	encoded, err := thrift.Marshal(new(thrift.CompactProtocol), footer)
	if err != nil {
		return nil, Summary{}, err
	}
	data := w.out.Bytes()
	data = append(data[:len(data)-8-int(binary.LittleEndian.Uint32(data[len(data)-8:]))], encoded...)
	data = append(binary.LittleEndian.AppendUint32(data, uint32(len(encoded))), "PAR1"...)

	w.summary.Size, w.summary.Stats = w.taken+int64(len(data)), w.stats(footer)
	return data, w.summary, nil
}

// trimBounds drops the bounds, of column chunks and of pages, that would do harm.
func (w *Writer) trimBounds(footer *format.FileMetaData) {
	// parquet-go cuts a page's bounds to this length, and cannot raise this one.
	highest := bytes.Repeat([]byte{0xff}, parquet.DefaultColumnIndexSizeLimit)
	for _, group := range footer.RowGroups {
		for i := range group.Columns {
			chunk := &group.Columns[i]
			s := &chunk.MetaData.Statistics
			// Engines disagree on where NaN sorts, and on the order of UUIDs.
			disputed := w.tallies[i].nans > 0 || w.layout.Leaves[i].Kind == codec.UUID
			// For fixed lengths parquet-go leaves out pages of nulls, so the index has the wrong length.
			if disputed || chunk.MetaData.Type == format.FixedLenByteArray || bytes.HasPrefix(s.MaxValue, highest) {
				chunk.ColumnIndexOffset, chunk.ColumnIndexLength = 0, 0
			}
			// It copies whole values into the footer, however long.
			if disputed || max(len(s.MinValue), len(s.MaxValue)) > footerBoundBytes {
				*s = format.Statistics{NullCount: s.NullCount}
			}
		}
	}
}

func (w *Writer) stats(footer *format.FileMetaData) Stats {
	s := Stats{
		ColumnSizes: map[int]int64{}, ValueCounts: map[int]int64{}, NullCounts: map[int]int64{}, NaNCounts: map[int]int64{},
		Lower: map[int][]byte{}, Upper: map[int][]byte{},
	}
	for _, group := range footer.RowGroups {
		s.SplitOffsets = append(s.SplitOffsets, group.FileOffset)
	}
	for i, c := range w.layout.Leaves {
		// Tarn's own columns come last, and are worth keeping however wide the table.
		if i >= statsColumns*3/4 && i < len(w.layout.Leaves)-statsColumns/4 {
			continue
		}
		w.tallies[i].report(c, &s)
		for _, group := range footer.RowGroups {
			s.ColumnSizes[c.ID] += group.Columns[i].MetaData.TotalCompressedSize
		}
	}
	return s
}
