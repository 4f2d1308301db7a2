// Package extent describes where a partition's offsets are stored. Segment
// footers and checkpoints both hold these descriptions, in the encoding that
// encode.go draws.
package extent

import "github.com/tarn/tarn/internal/ids"

// Kind says what holds an extent's records.
type Kind uint8

// The kinds are stored: never renumber them.
const (
	// Segment extents are Kafka batches in a slice of a segment.
	Segment Kind = 1
	// Table extents are rows in Parquet files.
	Table Kind = 2
	// Page extents stand for a list of older extents that has moved to the bucket.
	Page Kind = 3
)

// Extent is a run of one partition's offsets, and where its records are.
// Offsets may be missing inside an extent and between two of them.
type Extent struct {
	Kind Kind
	// Base and End bound the offsets, End exclusive. The storage may hold more
	// on either side; readers ignore that.
	Base, End int64
	// Bytes is the size as Kafka batches, which is what retention.bytes counts.
	Bytes int64
	// MaxTimestamp is at least the largest record timestamp, or -1 if none has one.
	MaxTimestamp int64
	// FirstWrite and LastWrite are when the records reached a broker, in Unix milliseconds.
	FirstWrite, LastWrite int64
	// Aborts are the aborted transactions that overlap the extent. Table
	// extents have none, because they leave out aborted records.
	Aborts []Abort

	// Span locates a Segment or Page extent.
	Span Span
	// Level counts the pages from a Page extent down to its deepest leaf.
	Level uint8
	// Files hold the rows of a Table extent.
	Files []File
}

// Overlaps reports whether the extent shares an offset with [base, end).
func (e *Extent) Overlaps(base, end int64) bool { return e.Base < end && base < e.End }

// Clip returns the part of the extent inside [base, end), which it must
// overlap. Its size is an estimate, in proportion to the offsets kept.
func (e Extent) Clip(base, end int64) Extent {
	whole := e.End - e.Base
	e.Base, e.End = max(e.Base, base), min(e.End, end)
	if kept := e.End - e.Base; kept < whole {
		e.Bytes = int64(float64(e.Bytes) * float64(kept) / float64(whole))
		e.Aborts = e.WithAborts(nil, e.Aborts)
	}
	return e
}

// WithAborts returns have, plus those of more that overlap the extent and are
// new. It changes neither argument.
func (e *Extent) WithAborts(have, more []Abort) []Abort {
	if e.Kind == Table || len(more) == 0 {
		return have
	}
	seen := make(map[int64]bool, len(have)) // a marker's offset identifies its transaction
	for _, a := range have {
		seen[a.Last] = true
	}
	have = have[:len(have):len(have)]
	for _, a := range more {
		if e.Overlaps(a.First, a.Last+1) && !seen[a.Last] {
			seen[a.Last] = true
			have = append(have, a)
		}
	}
	return have
}

// Span is a checksummed range of an object under segments/.
type Span struct {
	Object ids.Object
	// ObjectSize tells how much of an object is still in use, without asking the bucket.
	ObjectSize int64
	Pos, Len   int64
	// IndexLen is the length of the block index that ends a slice; 0 if the span is one block.
	IndexLen int64
	// CRC is the CRC-32C of the block index, or of the whole span if it has none.
	CRC uint32
}

// File is a run of one partition's rows, in offset order, in a Parquet file.
type File struct {
	// Path is the file's name in the bucket.
	Path           string
	Size           int64
	FirstRow, Rows int64
}

// Abort is an aborted transaction: its first record, and its marker.
type Abort struct {
	ProducerID  int64
	First, Last int64
}

// Join returns a Segment extent, as yet without a Span, for the records of
// adjacent extents.
func Join(parts []Extent) Extent {
	whole := Extent{Kind: Segment, Base: parts[0].Base, End: parts[len(parts)-1].End, MaxTimestamp: -1, FirstWrite: parts[0].FirstWrite}
	var aborts []Abort
	for i := range parts {
		part := &parts[i]
		whole.Bytes += part.Bytes
		whole.MaxTimestamp = max(whole.MaxTimestamp, part.MaxTimestamp)
		whole.FirstWrite, whole.LastWrite = min(whole.FirstWrite, part.FirstWrite), max(whole.LastWrite, part.LastWrite)
		aborts = append(aborts, part.Aborts...)
	}
	whole.Aborts = whole.WithAborts(nil, aborts)
	return whole
}
