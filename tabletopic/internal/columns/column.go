// Package columns lays values out in a table's columns.
//
// A [Draft] finds or makes the column for each field of a codec's type, which
// is where schemas evolve. A [Binding] is the result, compiled against a
// [Layout]. With it a [Buffer] takes values apart into leaves, with Parquet's
// repetition and definition levels, and a [Cursor] puts them together again.
package columns

import (
	"github.com/apache/iceberg-go"

	"github.com/tarn/tarn/tabletopic/internal/codec"
)

// Column is a field of a table, or a list's element, or a map's key or value.
type Column struct {
	ID   int    `json:"id,omitempty"`
	Name string `json:"name,omitempty"`
	// Kind is empty for a type that somebody else added and Tarn cannot write.
	Kind      codec.Kind `json:"kind,omitempty"`
	Precision int        `json:"precision,omitempty"`
	Scale     int        `json:"scale,omitempty"`
	Size      int        `json:"size,omitempty"`
	// Children are a struct's fields, a list's element, or a map's key and value.
	Children []*Column `json:"children,omitempty"`

	// First and End bound the leaves at or under the column.
	First, End int `json:"-"`
	// Def is the definition level at which the column is not null. Rep is the
	// number of lists and maps around it.
	Def, Rep uint8 `json:"-"`

	// field keeps what Tarn does not interpret, so that evolution preserves it.
	field iceberg.NestedField
}

// Layout is a tree of columns with its leaves numbered, as a file stores them.
// Everything in it is optional but the keys of maps.
type Layout struct {
	Root   *Column
	Leaves []*Column
}

// LayoutOf returns the layout of a table's files.
func LayoutOf(s *iceberg.Schema) *Layout { return NewLayout(rootOf(s)) }

// NewLayout numbers the columns under root, and keeps them.
func NewLayout(root *Column) *Layout {
	l := &Layout{Root: root}
	l.number(root, 0, 0)
	return l
}

func (l *Layout) number(c *Column, def, rep uint8) {
	c.First, c.Def, c.Rep = len(l.Leaves), def, rep
	switch c.Kind {
	case "":
	case codec.Struct:
		for _, child := range c.Children {
			l.number(child, def+1, rep)
		}
	case codec.List:
		l.number(c.Children[0], def+2, rep+1)
	case codec.Map:
		l.number(c.Children[0], def+1, rep+1)
		l.number(c.Children[1], def+2, rep+1)
	default:
		l.Leaves = append(l.Leaves, c)
	}
	c.End = len(l.Leaves)
}

// InBytes reports whether the leaf's values are byte strings.
func (c *Column) InBytes() bool {
	switch c.Kind {
	case codec.String, codec.Binary, codec.Fixed, codec.UUID, codec.Decimal:
		return true
	default:
		return false
	}
}

func (c *Column) clone() *Column {
	twin := *c
	twin.Children = make([]*Column, len(c.Children))
	for i, child := range c.Children {
		twin.Children[i] = child.clone()
	}
	return &twin
}

func (c *Column) countLeaves() (n int) {
	for _, child := range c.Children {
		n += child.countLeaves()
	}
	return max(n, 1)
}
