package datafile

import (
	"fmt"

	"github.com/tarn/tarn/tabletopic/internal/anyfile"
	"github.com/tarn/tarn/tabletopic/internal/columns"
)

// Copier copies some columns of single rows to a buffer, out of a file of any engine.
type Copier struct {
	into   *columns.Buffer
	leaves []copiedLeaf
}

type copiedLeaf struct {
	converter
	// from is nil if the file is older than the column.
	from *anyfile.Column
}

// NewCopier takes top-level columns of the buffer's layout.
func NewCopier(f *anyfile.File, into *columns.Buffer, wanted []*columns.Column) *Copier {
	c := &Copier{into: into}
	for _, column := range wanted {
		for _, leaf := range into.Layout.Leaves[column.First:column.End] {
			c.leaves = append(c.leaves, copiedLeaf{converterOf(leaf), f.Column(leaf.ID)})
		}
	}
	return c
}

// Copy adds a row, which must follow the last one, and returns its number in the buffer.
func (c *Copier) Copy(row int64) (int, error) {
	for _, l := range c.leaves {
		if l.from == nil {
			continue
		}
		if l.from.Definition() != int(l.column.Def) {
			return 0, fmt.Errorf("a file holds column %q as required, and the table as optional: rewrite the file", l.column.Name)
		}
		values, err := l.from.Row(row)
		if err != nil {
			return 0, err
		}
		leaf := &c.into.Leaves[l.column.First]
		before := len(leaf.Data)
		l.appendCells(leaf, values)
		c.into.Grew(len(leaf.Data) - before)
	}
	index, _ := c.into.EndRow()
	return index, nil
}
