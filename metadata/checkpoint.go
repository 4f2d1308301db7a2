package metadata

import (
	"github.com/tarn/tarn/internal/extent"
	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/internal/wire"
)

// A checkpoint is the value of a partition's key. Numbers are varints, a list
// is a count and its items, and package extent draws the shared parts.
//
//	checkpoint  version:u8 owner epoch moveTo pinned:u8
//	            start end stable tableEnd cleanEnd cleanDue
//	            [epoch firstOffset] [extent] [producer] hasOlder:u8 span?
//	page        version:u8 [extent]  or  version:u8 [producer]
//
// etcd checksums the checkpoint, and the span that points at a page checksums it.
const checkpointFormat = 1

// Ownership says who may append to a partition.
type Ownership struct {
	// Owner is 0 while there is none.
	Owner ids.Writer
	// Epoch is Kafka's leader epoch. It rises with each new owner.
	Epoch int32
	// MoveTo asks the owner to hand the partition over.
	MoveTo ids.Writer
	// Pinned partitions were placed by an operator, and balancing leaves them.
	Pinned bool
}

// EpochStart is the first offset written in a leader epoch.
type EpochStart struct {
	Epoch  int32
	Offset int64
}

// checkpoint's lists are shared between copies: replace them, never change them.
type checkpoint struct {
	Ownership
	// Start is the first offset that Fetch serves, End the next to be flushed,
	// and Stable the first that belongs to an open transaction, or End.
	Start, End, Stable int64
	// TableEnd is the first offset that the topic's table lacks.
	TableEnd int64
	// CleanEnd is the first offset that key compaction has not seen, and
	// CleanDue when a tombstone that it kept expires, in Unix milliseconds, or 0.
	CleanEnd, CleanDue int64
	// Epochs lists the epochs in which something was written, oldest first.
	Epochs []EpochStart

	extents []extent.Extent
	// producers overrides olderProducers, a page in the bucket.
	producers      []extent.Producer
	olderProducers *extent.Span

	revision int64
}

func (c *checkpoint) encode() []byte {
	var w wire.Writer
	w.Byte(checkpointFormat)
	w.Uint(uint64(c.Owner))
	w.Int(int64(c.Epoch))
	w.Uint(uint64(c.MoveTo))
	w.Bool(c.Pinned)
	for _, v := range [...]int64{c.Start, c.End, c.Stable, c.TableEnd, c.CleanEnd, c.CleanDue} {
		w.Int(v)
	}
	wire.WriteList(&w, c.Epochs, func(e *EpochStart, w *wire.Writer) {
		w.Int(int64(e.Epoch))
		w.Int(e.Offset)
	})
	wire.WriteList(&w, c.extents, (*extent.Extent).Encode)
	wire.WriteList(&w, c.producers, (*extent.Producer).Encode)
	if w.Bool(c.olderProducers != nil); c.olderProducers != nil {
		c.olderProducers.Encode(&w)
	}
	return w.Buf
}

func decodeCheckpoint(value []byte, revision int64) (*checkpoint, error) {
	r := wire.NewReader(value)
	r.Version("checkpoint", checkpointFormat)
	c := &checkpoint{revision: revision}
	c.Ownership = Ownership{Owner: ids.Writer(r.Uint()), Epoch: int32(r.Int()), MoveTo: ids.Writer(r.Uint()), Pinned: r.Bool()}
	for _, v := range [...]*int64{&c.Start, &c.End, &c.Stable, &c.TableEnd, &c.CleanEnd, &c.CleanDue} {
		*v = r.Int()
	}
	c.Epochs = wire.ReadList(r, func(e *EpochStart, r *wire.Reader) { e.Epoch, e.Offset = int32(r.Int()), r.Int() })
	c.extents = wire.ReadList(r, (*extent.Extent).Decode)
	c.producers = wire.ReadList(r, (*extent.Producer).Decode)
	if r.Bool() {
		c.olderProducers = new(extent.Span)
		c.olderProducers.Decode(r)
	}
	return c, r.Close()
}

func encodePage[T any](items []T, encode func(*T, *wire.Writer)) []byte {
	w := wire.Writer{Buf: []byte{checkpointFormat}}
	wire.WriteList(&w, items, encode)
	return w.Buf
}

func decodePage[T any](page []byte, decode func(*T, *wire.Reader)) ([]T, error) {
	r := wire.NewReader(page)
	r.Version("index page", checkpointFormat)
	items := wire.ReadList(r, decode)
	return items, r.Close()
}
