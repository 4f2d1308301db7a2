package debezium

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tarn/tarn/tabletopic/internal/codec"
)

// Row maps the rows of one version of a source table.
type Row struct{ root *node }

// node is a place in a row: the type that arrives there, and its column's.
type node struct {
	wire, column *codec.Type
	// children are a struct's fields, a list's element, or a map's key and value.
	children []*node
	// convert, if set, makes the column's value of one that is not null.
	convert conversion
	// scale is that of a decimal that arrives as bytes.
	scale     int
	isDecimal bool
	byName    map[string]int
}

// meaning is the name and the parameters by which Connect says what a value stands for.
type meaning struct {
	name       string
	parameters map[string]string
}

func newNode(wire *codec.Type, means meaning, children []*node) *node {
	n := &node{wire: wire, column: wire, children: children}
	switch {
	case n.interpret(means) || children == nil:
	case wire.Kind == codec.List:
		n.column = codec.ListOf(children[0].column)
	case wire.Kind == codec.Map:
		n.column = codec.MapOf(children[0].column, children[1].column)
	default:
		n.column = codec.StructOf(slices.Clone(wire.Fields)...)
		for i, child := range children {
			n.column.Fields[i].Type = child.column
		}
	}
	return n
}

// Type returns the struct of the row's columns.
func (r *Row) Type() *codec.Type { return r.root.column }

// Map turns a row as it arrived into one of Type, in place. It also returns the
// fields that the event left out as unchanged, which are null.
func (r *Row) Map(a *codec.Arena, op Op, row *codec.Value) (unchanged []int, err error) {
	unchanged = Unchanged(op, r.root.wire, row)
	for i, child := range r.root.children {
		if err := child.apply(a, &row.Items[i]); err != nil {
			return nil, fmt.Errorf("column %.100q: %w", r.root.wire.Fields[i].Name, err)
		}
	}
	return unchanged, nil
}

func (n *node) apply(a *codec.Arena, v *codec.Value) (err error) {
	switch {
	case !v.Set:
	case n.convert != nil:
		*v, err = n.convert(a, v)
	case len(n.children) > 0:
		for i := 0; i < len(v.Items) && err == nil; i++ {
			err = n.children[i%len(n.children)].apply(a, &v.Items[i])
		}
	}
	return err
}

var errNoAfter = errors.New("the schema has no struct named after, so it is not that of Debezium's change events: if a transform flattens them, set tarn.table.write=upsert")
