package codec

import (
	"fmt"

	"github.com/tarn/tarn/internal/limits"
)

// Kind is an Iceberg type without its parameters.
type Kind string

// The kinds, with the field of a Value that holds each. They are stored: never rename them.
const (
	Boolean     Kind = "boolean"     // Int, 0 or 1
	Int         Kind = "int"         // Int, within 32 bits
	Long        Kind = "long"        // Int
	Float       Kind = "float"       // Float(), exactly a float32
	Double      Kind = "double"      // Float()
	Decimal     Kind = "decimal"     // Bytes: the unscaled Int128, within the precision
	Date        Kind = "date"        // Int: days since 1970, within 32 bits
	Time        Kind = "time"        // Int: microseconds since midnight
	Timestamp   Kind = "timestamp"   // Int: microseconds since 1970, in no zone
	TimestampTz Kind = "timestamptz" // Int: microseconds since 1970 UTC
	String      Kind = "string"      // Bytes, valid UTF-8
	UUID        Kind = "uuid"        // Bytes, 16 of them
	Fixed       Kind = "fixed"       // Bytes, Size of them
	Binary      Kind = "binary"      // Bytes
	Struct      Kind = "struct"      // Items, one for each field
	List        Kind = "list"        // Items
	Map         Kind = "map"         // Items: key, value, key, value; keys are distinct and never null
)

// Type is a finite tree: a codec cuts a recursive schema where it recurs.
// Every value but a map's key may be null.
type Type struct {
	Kind      Kind `json:"kind"`
	Precision int  `json:"precision,omitempty"`
	Scale     int  `json:"scale,omitempty"`
	Size      int  `json:"size,omitempty"`
	// Fields may be empty.
	Fields []Field `json:"fields,omitempty"`
	// Key is the primitive type of a map's keys.
	Key *Type `json:"key,omitempty"`
	// Elem is the type of a list's elements or a map's values.
	Elem *Type `json:"elem,omitempty"`
}

// Field is a member of a struct.
type Field struct {
	// Name may be any text. The column's name is derived from it.
	Name string `json:"name"`
	// Key identifies the field across versions of a schema, if its name does not.
	Key string `json:"key,omitempty"`
	// Aliases are further keys, tried when no column has Key.
	Aliases []string `json:"aliases,omitempty"`
	// Own marks a field that Tarn adds, which alone may have a reserved name.
	Own  bool   `json:"own,omitempty"`
	Doc  string `json:"-"`
	Type *Type  `json:"type"`
}

// Identity returns the key that finds the field's column.
func (f *Field) Identity() string {
	if f.Key != "" {
		return f.Key
	}
	return f.Name
}

// Of returns the type of a kind that has no parameters.
func Of(k Kind) *Type { return &Type{Kind: k} }

// DecimalOf returns decimal(precision, scale).
func DecimalOf(precision, scale int) *Type {
	return &Type{Kind: Decimal, Precision: precision, Scale: scale}
}

// StructOf returns a struct of the fields.
func StructOf(fields ...Field) *Type { return &Type{Kind: Struct, Fields: fields} }

// ListOf returns list<elem>.
func ListOf(elem *Type) *Type { return &Type{Kind: List, Elem: elem} }

// MapOf returns map<key, elem>.
func MapOf(key, elem *Type) *Type { return &Type{Kind: Map, Key: key, Elem: elem} }

// Nested reports whether values of the kind hold other values.
func (k Kind) Nested() bool { return k == Struct || k == List || k == Map }

// Errors for a schema or a record that is past a limit.
var (
	ErrTooDeep = fmt.Errorf("nested more than %d levels deep", limits.RowDepth)
	ErrTooWide = fmt.Errorf("the schema maps to more than %d columns", limits.SchemaColumns)
	ErrTooMany = fmt.Errorf("the record holds more than %d values", limits.RowValues)
)

// Check refuses a type that is too deep or too wide for a table. It stops at
// the limit, so subtrees may be shared.
func (t *Type) Check() error {
	room := limits.SchemaColumns
	return t.check(0, &room)
}

func (t *Type) check(depth int, room *int) error {
	if depth > limits.RowDepth {
		return ErrTooDeep
	}
	if t.Elem != nil {
		if t.Key != nil {
			*room--
		}
		return t.Elem.check(depth+1, room)
	}
	if len(t.Fields) == 0 {
		if *room--; *room < 0 {
			return ErrTooWide
		}
	}
	for _, f := range t.Fields {
		if err := f.Type.check(depth+1, room); err != nil {
			return err
		}
	}
	return nil
}
