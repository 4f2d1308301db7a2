package extent

import (
	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/internal/wire"
)

// Numbers are varints unless marked, and a list is a count and its items.
// Whatever embeds these carries the version and the checksum.
//
//	extent    kind:u8 base end-base bytes maxTimestamp firstWrite lastWrite-firstWrite [abort]
//	          then by kind: span | [file] | span level:u8
//	span      writer seq objectSize pos len indexLen crc:u32
//	file      path size firstRow rows
//	abort     producerID first last-first
//	producer  id epoch coordinatorEpoch txnFirst lastTimestamp lastWrite [sent]
//	sent      firstSequence lastSequence baseOffset timestamp
//	slice     topic:16 index extent epoch stable [producer]
//	footer    origin:u8 writer firstEntry endEntry [slice]

// Encode appends the extent.
func (e *Extent) Encode(w *wire.Writer) {
	w.Byte(byte(e.Kind))
	w.Int(e.Base)
	w.Int(e.End - e.Base)
	w.Int(e.Bytes)
	w.Int(e.MaxTimestamp)
	w.Int(e.FirstWrite)
	w.Int(e.LastWrite - e.FirstWrite)
	wire.WriteList(w, e.Aborts, (*Abort).encode)
	switch e.Kind {
	case Segment:
		e.Span.Encode(w)
	case Table:
		wire.WriteList(w, e.Files, (*File).encode)
	case Page:
		e.Span.Encode(w)
		w.Byte(e.Level)
	}
}

// Decode is the inverse of Encode.
func (e *Extent) Decode(r *wire.Reader) {
	e.Kind = Kind(r.Byte())
	e.Base = r.Int()
	e.End = e.Base + r.Int()
	e.Bytes = r.Int()
	e.MaxTimestamp = r.Int()
	e.FirstWrite = r.Int()
	e.LastWrite = e.FirstWrite + r.Int()
	e.Aborts = wire.ReadList(r, (*Abort).decode)
	switch e.Kind {
	case Segment:
		e.Span.Decode(r)
	case Table:
		e.Files = wire.ReadList(r, (*File).decode)
	case Page:
		e.Span.Decode(r)
		e.Level = r.Byte()
	default:
		r.Fail(wire.ErrMalformed)
	}
}

// Encode appends the span.
func (s *Span) Encode(w *wire.Writer) {
	w.Uint(uint64(s.Object.Writer))
	w.Uint(s.Object.Seq)
	w.Int(s.ObjectSize)
	w.Int(s.Pos)
	w.Int(s.Len)
	w.Int(s.IndexLen)
	w.Fixed32(s.CRC)
}

// Decode is the inverse of Encode.
func (s *Span) Decode(r *wire.Reader) {
	s.Object = ids.Object{Writer: ids.Writer(r.Uint()), Seq: r.Uint()}
	s.ObjectSize, s.Pos, s.Len, s.IndexLen = r.Int(), r.Int(), r.Int(), r.Int()
	s.CRC = r.Fixed32()
}

func (f *File) encode(w *wire.Writer) {
	w.Text(f.Path)
	w.Int(f.Size)
	w.Int(f.FirstRow)
	w.Int(f.Rows)
}

func (f *File) decode(r *wire.Reader) {
	*f = File{Path: r.Text(), Size: r.Int(), FirstRow: r.Int(), Rows: r.Int()}
}

func (a *Abort) encode(w *wire.Writer) {
	w.Int(a.ProducerID)
	w.Int(a.First)
	w.Int(a.Last - a.First)
}

func (a *Abort) decode(r *wire.Reader) {
	a.ProducerID, a.First = r.Int(), r.Int()
	a.Last = a.First + r.Int()
}

// Encode appends the producer.
func (p *Producer) Encode(w *wire.Writer) {
	w.Int(p.ID)
	w.Int(int64(p.Epoch))
	w.Int(int64(p.CoordinatorEpoch))
	w.Int(p.TxnFirst)
	w.Int(p.LastTimestamp)
	w.Int(p.LastWrite)
	wire.WriteList(w, p.Recent, (*Sent).encode)
}

// Decode is the inverse of Encode.
func (p *Producer) Decode(r *wire.Reader) {
	p.ID, p.Epoch, p.CoordinatorEpoch = r.Int(), int16(r.Int()), int32(r.Int())
	p.TxnFirst, p.LastTimestamp, p.LastWrite = r.Int(), r.Int(), r.Int()
	p.Recent = wire.ReadList(r, (*Sent).decode)
}

func (s *Sent) encode(w *wire.Writer) {
	w.Int(int64(s.FirstSequence))
	w.Int(int64(s.LastSequence))
	w.Int(s.BaseOffset)
	w.Int(s.Timestamp)
}

func (s *Sent) decode(r *wire.Reader) {
	*s = Sent{FirstSequence: int32(r.Int()), LastSequence: int32(r.Int()), BaseOffset: r.Int(), Timestamp: r.Int()}
}

func (s *Slice) encode(w *wire.Writer) {
	w.Raw(s.Partition.Topic[:])
	w.Int(int64(s.Partition.Index))
	s.Encode(w)
	w.Int(int64(s.Epoch))
	w.Int(s.Stable)
	wire.WriteList(w, s.Producers, (*Producer).Encode)
}

func (s *Slice) decode(r *wire.Reader) {
	s.Partition = ids.Partition{Topic: ids.Topic(r.Raw(len(ids.Topic{}))), Index: int32(r.Int())}
	s.Decode(r)
	s.Epoch, s.Stable = int32(r.Int()), r.Int()
	s.Producers = wire.ReadList(r, (*Producer).Decode)
}

// Encode appends the footer.
func (f *Footer) Encode(w *wire.Writer) {
	w.Byte(byte(f.Origin))
	w.Uint(uint64(f.Writer))
	w.Uint(f.FirstEntry)
	w.Uint(f.EndEntry)
	wire.WriteList(w, f.Slices, (*Slice).encode)
}

// Decode is the inverse of Encode.
func (f *Footer) Decode(r *wire.Reader) {
	f.Origin, f.Writer = Origin(r.Byte()), ids.Writer(r.Uint())
	f.FirstEntry, f.EndEntry = r.Uint(), r.Uint()
	f.Slices = wire.ReadList(r, (*Slice).decode)
}
