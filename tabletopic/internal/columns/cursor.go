package columns

import (
	"errors"

	"github.com/tarn/tarn/tabletopic/internal/codec"
)

// ErrLevels reports leaves that do not make up whole rows.
var ErrLevels = errors.New("the columns disagree on a row's structure")

// Seal finishes a buffer whose leaves were filled directly, with that many rows each.
func (b *Buffer) Seal(rows int) error {
	for i := range b.Leaves {
		l := &b.Leaves[i]
		found := len(l.Cells)
		if l.repeated && found > 0 {
			for at := 1; at < len(l.Cells); at++ {
				if l.Cells[at].Rep == 0 {
					l.ends = append(l.ends, uint32(at))
				}
			}
			l.ends = append(l.ends, uint32(len(l.Cells)))
			found = len(l.ends)
		}
		if found != rows {
			return ErrLevels
		}
	}
	b.rows = rows
	return nil
}

// Cursor reads values out of a buffer.
type Cursor struct {
	buffer *Buffer
	arena  *codec.Arena
	// at is the next cell of each leaf.
	at     []int
	broken bool
}

// NewCursor returns a cursor whose values point into b and a.
func NewCursor(b *Buffer, a *codec.Arena) *Cursor {
	return &Cursor{buffer: b, arena: a, at: make([]int, len(b.Leaves))}
}

// Read returns the struct that was written to a row with the binding.
func (r *Cursor) Read(binding *Binding, row int) (codec.Value, error) {
	v := r.arena.Struct(len(binding.children))
	for _, child := range binding.children {
		for i := child.column.First; i < child.column.End; i++ {
			r.at[i] = r.buffer.Leaves[i].start(row)
		}
		r.read(child, &v.Items[child.slot])
	}
	if r.broken {
		return codec.Value{}, ErrLevels
	}
	return v, nil
}

// read fills v, which is null. Every leaf under a column says alike whether the
// column is null and whether it repeats, so the first one decides.
func (r *Cursor) read(n *Binding, v *codec.Value) {
	c := n.column
	leaf := &r.buffer.Leaves[c.First]
	if r.at[c.First] >= len(leaf.Cells) {
		r.broken = true
		return
	}
	cell := leaf.Cells[r.at[c.First]]
	switch {
	case cell.Def < c.Def:
		r.skip(c)
	case n.bytes:
		v.Set, v.Bytes = true, leaf.Bytes(cell)
		r.at[c.First]++
	case len(c.Children) == 0:
		v.Set, v.Int = true, cell.Int
		r.at[c.First]++
	case c.Kind == codec.Struct:
		*v = r.arena.Struct(len(n.children))
		for _, child := range n.children {
			r.read(child, &v.Items[child.slot])
		}
		for _, idle := range n.idle {
			r.skip(idle)
		}
	case cell.Def == c.Def:
		v.Set = true
		r.skip(c)
	default:
		for more := true; more && !r.broken; {
			for _, child := range n.children {
				r.arena.Append(v, codec.Value{})
				r.read(child, &v.Items[len(v.Items)-1])
			}
			next := r.at[c.First]
			more = next < len(leaf.Cells) && leaf.Cells[next].Rep > c.Rep
		}
	}
}

// skip passes the cell that pad wrote in each leaf.
func (r *Cursor) skip(c *Column) {
	for i := c.First; i < c.End; i++ {
		r.at[i]++
	}
}
