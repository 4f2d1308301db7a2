package round

import (
	"github.com/tarn/tarn/internal/wire"
	"github.com/tarn/tarn/tabletopic/internal/rows"
)

// Merge says which files of one table a round's files replace. They hold the
// same rows, less those that were deleted. Files are named by their URLs.
//
//	merge  deadLetters:u8 snapshot [group] [url] [url] [url]
//	group  [url] url [piece] path size [run]
//	piece  input firstRow rows
//	run    partition base end firstRow rows
type Merge struct {
	DeadLetters bool
	// Snapshot is the one that the merge was planned on.
	Snapshot int64
	Groups   []Group
	// Deletes are the delete files that the merge allowed for, and Dropped those of them that it makes needless.
	Deletes, Dropped []string
	// Absent are data files that the snapshot lacks, and that dropped files delete from. They are sorted.
	Absent []string
}

// Group is data files that became one.
type Group struct {
	Inputs []string
	// Output is empty if no row was left.
	Output string
	// Pieces say where the rows went, for deletes that come too late for the merge.
	Pieces []rows.Piece
	// Path and Size are the output's in the bucket, and Runs its rows. There are
	// no runs unless it has every row of the inputs, and so can serve the stream.
	Path string
	Size int64
	Runs []Run
}

// Run is a file's rows of one Kafka partition, and the offsets that they span.
type Run struct {
	Partition                 int32
	Base, End, FirstRow, Rows int64
}

// encode writes whether there is a merge, and then the merge.
func (m *Merge) encode(w *wire.Writer) {
	if w.Bool(m != nil); m == nil {
		return
	}
	w.Bool(m.DeadLetters)
	w.Int(m.Snapshot)
	wire.WriteList(w, m.Groups, (*Group).encode)
	writeURLs(w, m.Deletes)
	writeURLs(w, m.Dropped)
	writeURLs(w, m.Absent)
}

func decodeMerge(in *wire.Reader) *Merge {
	if !in.Bool() {
		return nil
	}
	return &Merge{
		DeadLetters: in.Bool(), Snapshot: in.Int(), Groups: wire.ReadList(in, (*Group).decode),
		Deletes: readURLs(in), Dropped: readURLs(in), Absent: readURLs(in),
	}
}

func (g *Group) encode(w *wire.Writer) {
	writeURLs(w, g.Inputs)
	w.Text(g.Output)
	wire.WriteList(w, g.Pieces, func(p *rows.Piece, w *wire.Writer) { writeInts(w, int64(p.Input), p.FirstRow, p.Rows) })
	w.Text(g.Path)
	w.Int(g.Size)
	wire.WriteList(w, g.Runs, func(r *Run, w *wire.Writer) { writeInts(w, int64(r.Partition), r.Base, r.End, r.FirstRow, r.Rows) })
}

func (g *Group) decode(in *wire.Reader) {
	g.Inputs, g.Output = readURLs(in), in.Text()
	g.Pieces = wire.ReadList(in, func(p *rows.Piece, in *wire.Reader) {
		if *p = (rows.Piece{Input: int(in.Int()), FirstRow: in.Int(), Rows: in.Int()}); p.Input < 0 || p.Input >= len(g.Inputs) {
			in.Fail(wire.ErrMalformed)
		}
	})
	g.Path, g.Size = in.Text(), in.Int()
	g.Runs = wire.ReadList(in, func(r *Run, in *wire.Reader) {
		*r = Run{Partition: int32(in.Int()), Base: in.Int(), End: in.Int(), FirstRow: in.Int(), Rows: in.Int()}
	})
}

func writeInts(w *wire.Writer, numbers ...int64) {
	for _, n := range numbers {
		w.Int(n)
	}
}

func writeURLs(w *wire.Writer, urls []string) {
	wire.WriteList(w, urls, func(url *string, w *wire.Writer) { w.Text(*url) })
}

func readURLs(in *wire.Reader) []string {
	return wire.ReadList(in, func(url *string, in *wire.Reader) { *url = in.Text() })
}
