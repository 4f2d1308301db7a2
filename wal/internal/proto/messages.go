package proto

import (
	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/internal/wire"
	"github.com/tarn/tarn/wal/internal/entries"
)

type kind byte

const (
	kindHello kind = iota + 1
	kindRefusal
	kindOpen
	kindEntries
	kindSynced
	kindProbe
	kindAlive
	kindSeal
	kindSealed
	kindRead
	kindSealAll
	kindAllSealed
)

// Message is a pointer to one of this package's messages.
type Message interface {
	kind() kind
	encode(*wire.Writer)
	decode(*wire.Reader)
}

// Hello says which disk answers at this address. A client that wanted another
// node must take it for "I don't know".
type Hello struct {
	Node string
	// Boot counts the node's starts.
	Boot uint64
}

func (*Hello) kind() kind              { return kindHello }
func (m *Hello) encode(w *wire.Writer) { w.Text(m.Node); w.Uint(m.Boot) }
func (m *Hello) decode(r *wire.Reader) { m.Node, m.Boot = r.Text(), r.Uint() }

// Refusal is a node's last word on a connection.
type Refusal struct {
	// Sealed means that the writer is sealed, for ever.
	Sealed bool
	Reason string
}

func (m *Refusal) Error() string         { return "refused: " + m.Reason }
func (*Refusal) kind() kind              { return kindRefusal }
func (m *Refusal) encode(w *wire.Writer) { w.Bool(m.Sealed); w.Text(m.Reason) }
func (m *Refusal) decode(r *wire.Reader) { m.Sealed, m.Reason = r.Bool(), r.Text() }

// Open turns the connection into a stream of one ledger's entries.
type Open struct {
	Broker int32
	Ledger entries.Ledger
	// From is the first entry that the writer still needs of this ledger.
	From uint64
}

func (*Open) kind() kind { return kindOpen }

func (m *Open) encode(w *wire.Writer) {
	w.Int(int64(m.Broker))
	writeLedger(w, m.Ledger)
	w.Uint(m.From)
}

func (m *Open) decode(r *wire.Reader) {
	m.Broker, m.Ledger, m.From = int32(r.Int()), readLedger(r), r.Uint()
}

// Entries describes the consecutive entries in its frame.
type Entries struct {
	First uint64
	// Trim says that the writer's entries before it are in a committed flush.
	Trim uint64
}

func (*Entries) kind() kind              { return kindEntries }
func (m *Entries) encode(w *wire.Writer) { w.Uint(m.First); w.Uint(m.Trim) }
func (m *Entries) decode(r *wire.Reader) { m.First, m.Trim = r.Uint(), r.Uint() }

// Synced says that every needed entry of the ledger before End is on disk.
type Synced struct {
	End uint64
	// Filling asks the writer to flush.
	Filling bool
}

func (*Synced) kind() kind              { return kindSynced }
func (m *Synced) encode(w *wire.Writer) { w.Uint(m.End); w.Bool(m.Filling) }
func (m *Synced) decode(r *wire.Reader) { m.End, m.Filling = r.Uint(), r.Bool() }

// Probe asks whether the writer is still unsealed. It travels on a connection
// of its own, so that it passes entries which wait for room.
type Probe struct {
	Broker int32
	Ledger entries.Ledger
	// Trim is as in Entries.
	Trim uint64
	// InStep says that the node has caught up, so it is a full copy again.
	InStep bool
}

func (*Probe) kind() kind { return kindProbe }

func (m *Probe) encode(w *wire.Writer) {
	w.Int(int64(m.Broker))
	writeLedger(w, m.Ledger)
	w.Uint(m.Trim)
	w.Bool(m.InStep)
}

func (m *Probe) decode(r *wire.Reader) {
	m.Broker, m.Ledger, m.Trim, m.InStep = int32(r.Int()), readLedger(r), r.Uint(), r.Bool()
}

// Alive answers the probe of a writer that is not sealed.
type Alive struct{ Filling bool }

func (*Alive) kind() kind              { return kindAlive }
func (m *Alive) encode(w *wire.Writer) { w.Bool(m.Filling) }
func (m *Alive) decode(r *wire.Reader) { m.Filling = r.Bool() }

// Seal makes the node refuse a writer, and older runs of its broker, for ever.
type Seal struct {
	Broker int32
	Writer ids.Writer
}

func (*Seal) kind() kind              { return kindSeal }
func (m *Seal) encode(w *wire.Writer) { w.Int(int64(m.Broker)); w.Uint(uint64(m.Writer)) }
func (m *Seal) decode(r *wire.Reader) { m.Broker, m.Writer = int32(r.Int()), ids.Writer(r.Uint()) }

// Sealed says that the seal is on disk, and what the node holds of the writer.
type Sealed struct{ entries.Holdings }

func (*Sealed) kind() kind { return kindSealed }

func (m *Sealed) encode(w *wire.Writer) {
	w.Uint(m.CleanSince)
	w.Uint(m.IntactSince)
	wire.WriteList(w, m.Runs, func(run *entries.Run, w *wire.Writer) {
		w.Uint(run.Seq)
		w.Uint(run.First)
		w.Uint(run.End)
	})
}

func (m *Sealed) decode(r *wire.Reader) {
	m.CleanSince, m.IntactSince = r.Uint(), r.Uint()
	m.Runs = wire.ReadList(r, func(run *entries.Run, r *wire.Reader) {
		run.Seq, run.First, run.End = r.Uint(), r.Uint(), r.Uint()
	})
}

// SealAll is Seal for every writer up to Last, whatever its broker.
type SealAll struct {
	Cluster string
	Last    ids.Writer
}

func (*SealAll) kind() kind              { return kindSealAll }
func (m *SealAll) encode(w *wire.Writer) { w.Text(m.Cluster); w.Uint(uint64(m.Last)) }
func (m *SealAll) decode(r *wire.Reader) { m.Cluster, m.Last = r.Text(), ids.Writer(r.Uint()) }

// AllSealed says that the seal is on disk, and all that the node holds.
type AllSealed struct {
	// IntactSince is as in entries.Holdings.
	IntactSince uint64
	Runs        []WriterRun
}

// WriterRun is a run of one writer's entries.
type WriterRun struct {
	Writer ids.Writer
	entries.Run
}

func (*AllSealed) kind() kind { return kindAllSealed }

func (m *AllSealed) encode(w *wire.Writer) {
	w.Uint(m.IntactSince)
	wire.WriteList(w, m.Runs, func(run *WriterRun, w *wire.Writer) {
		writeLedger(w, entries.Ledger{Writer: run.Writer, Seq: run.Seq})
		w.Uint(run.First)
		w.Uint(run.End)
	})
}

func (m *AllSealed) decode(r *wire.Reader) {
	m.IntactSince = r.Uint()
	m.Runs = wire.ReadList(r, func(run *WriterRun, r *wire.Reader) {
		run.Writer, run.Seq, run.First, run.End = ids.Writer(r.Uint()), r.Uint(), r.Uint(), r.Uint()
	})
}

// Read asks for a ledger's entries in [First, End). The frames that answer it
// may reach beyond the range on both sides.
type Read struct {
	Ledger     entries.Ledger
	First, End uint64
}

func (*Read) kind() kind { return kindRead }

func (m *Read) encode(w *wire.Writer) {
	writeLedger(w, m.Ledger)
	w.Uint(m.First)
	w.Uint(m.End)
}

func (m *Read) decode(r *wire.Reader) { m.Ledger, m.First, m.End = readLedger(r), r.Uint(), r.Uint() }

func writeLedger(w *wire.Writer, l entries.Ledger) { w.Uint(uint64(l.Writer)); w.Uint(l.Seq) }

func readLedger(r *wire.Reader) entries.Ledger {
	return entries.Ledger{Writer: ids.Writer(r.Uint()), Seq: r.Uint()}
}
