package columns

import (
	"github.com/apache/iceberg-go"

	"github.com/tarn/tarn/tabletopic/internal/codec"
)

var primitives = map[codec.Kind]iceberg.Type{
	codec.Boolean:     iceberg.BooleanType{},
	codec.Int:         iceberg.Int32Type{},
	codec.Long:        iceberg.Int64Type{},
	codec.Float:       iceberg.Float32Type{},
	codec.Double:      iceberg.Float64Type{},
	codec.Date:        iceberg.DateType{},
	codec.Time:        iceberg.TimeType{},
	codec.Timestamp:   iceberg.TimestampType{},
	codec.TimestampTz: iceberg.TimestampTzType{},
	codec.String:      iceberg.StringType{},
	codec.UUID:        iceberg.UUIDType{},
	codec.Binary:      iceberg.BinaryType{},
}

func rootOf(s *iceberg.Schema) *Column {
	return columnOf(iceberg.NestedField{Type: &iceberg.StructType{FieldList: s.Fields()}})
}

func columnOf(f iceberg.NestedField) *Column {
	c := &Column{ID: f.ID, Name: f.Name, field: f}
	var children []iceberg.NestedField
	switch t := f.Type.(type) {
	case *iceberg.StructType:
		c.Kind, children = codec.Struct, t.Fields()
	case *iceberg.ListType:
		c.Kind, children = codec.List, t.Fields()
	case *iceberg.MapType:
		c.Kind, children = codec.Map, t.Fields()
	case iceberg.DecimalType:
		c.Kind, c.Precision, c.Scale = codec.Decimal, t.Precision(), t.Scale()
	case iceberg.FixedType:
		c.Kind, c.Size = codec.Fixed, t.Len()
	default:
		for kind, primitive := range primitives {
			if primitive.Equals(t) {
				c.Kind = kind
			}
		}
	}
	writable := false
	for _, f := range children {
		child := columnOf(f)
		if child.Kind == "" && c.Kind != codec.Struct {
			return &Column{ID: c.ID, Name: c.Name, field: c.field}
		}
		c.Children, writable = append(c.Children, child), writable || child.Kind != ""
	}
	if c.Kind == codec.Struct && c.ID != 0 && !writable {
		return &Column{ID: c.ID, Name: c.Name, field: c.field}
	}
	return c
}

func (c *Column) icebergField() iceberg.NestedField {
	f := c.field
	f.ID, f.Name = c.ID, c.Name
	children := make([]iceberg.NestedField, len(c.Children))
	for i, child := range c.Children {
		children[i] = child.icebergField()
	}
	switch c.Kind {
	case "":
	case codec.Struct:
		f.Type = &iceberg.StructType{FieldList: children}
	case codec.List:
		elem := children[0]
		f.Type = &iceberg.ListType{ElementID: elem.ID, Element: elem.Type, ElementRequired: elem.Required}
	case codec.Map:
		key, value := children[0], children[1]
		f.Type = &iceberg.MapType{KeyID: key.ID, KeyType: key.Type, ValueID: value.ID, ValueType: value.Type, ValueRequired: value.Required}
	case codec.Decimal:
		f.Type = iceberg.DecimalTypeOf(c.Precision, c.Scale)
	case codec.Fixed:
		f.Type = iceberg.FixedTypeOf(c.Size)
	default:
		f.Type = primitives[c.Kind]
	}
	return f
}
