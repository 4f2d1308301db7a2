package extent

import (
	"slices"

	"github.com/tarn/tarn/internal/ids"
)

// Origin says which job wrote a segment.
type Origin uint8

// The origins are stored: never renumber them.
const (
	// Flush segments hold what an owner appended since its last flush.
	Flush Origin = 1
	// Recovery segments hold what a dead owner had appended and not flushed.
	Recovery Origin = 2
	// Rewrite segments hold records that were in other segments before.
	Rewrite Origin = 3
)

// Footer lists what a segment holds. With a checkpoint, the footers of later
// flushes give a partition's whole state, so that nobody scans the log.
type Footer struct {
	Origin Origin
	// Writer is whose WAL entries [FirstEntry, EndEntry) the segment replaces.
	Writer               ids.Writer
	FirstEntry, EndEntry uint64
	// Slices are sorted by partition, then offset. A flush has one a partition.
	Slices []Slice
}

// Find returns the partition's first slice, or nil.
func (f *Footer) Find(p ids.Partition) *Slice {
	i, ok := slices.BinarySearchFunc(f.Slices, p, func(s Slice, p ids.Partition) int { return s.Partition.Compare(p) })
	if !ok {
		return nil
	}
	return &f.Slices[i]
}

// Slice is one partition's part of a segment.
type Slice struct {
	Partition ids.Partition
	Extent
	// Epoch is the leader epoch of the slice's writer.
	Epoch int32
	// Stable is the last stable offset as of End.
	Stable int64
	// Producers holds the state as of End of those who wrote in the slice.
	// A Rewrite has none.
	Producers []Producer
}
