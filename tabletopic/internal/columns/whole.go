package columns

import "github.com/tarn/tarn/tabletopic/internal/codec"

// Whole returns the type of all the layout's columns, and the ids that bind it to them.
func (l *Layout) Whole() (t *codec.Type, ids []int) {
	t = l.Root.wholeType(&ids)
	return t, ids
}

func (c *Column) wholeType(ids *[]int) *codec.Type {
	switch c.Kind {
	case codec.List:
		return codec.ListOf(c.Children[0].wholeType(ids))
	case codec.Map:
		return codec.MapOf(c.Children[0].wholeType(ids), c.Children[1].wholeType(ids))
	}
	t := &codec.Type{Kind: c.Kind, Precision: c.Precision, Scale: c.Scale, Size: c.Size}
	for _, child := range c.Children {
		if child.Kind != "" {
			*ids = append(*ids, child.ID)
			t.Fields = append(t.Fields, codec.Field{Name: child.Name, Type: child.wholeType(ids)})
		}
	}
	return t
}

// Memory returns the bytes that the buffer takes, however it was filled.
func (b *Buffer) Memory() (n int) {
	for i := range b.Leaves {
		l := &b.Leaves[i]
		n += cap(l.Cells)*cellBytes + cap(l.Data) + 4*cap(l.ends)
	}
	return n
}
