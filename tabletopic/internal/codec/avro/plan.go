// Package avro is the codec for Avro's binary encoding. docs/types.md has the mapping.
//
// A shape is empty, or one byte of flags for the habits that a writer has
// throughout a record: bit 0, blocks that state their size; bit 1, UUIDs in
// capitals. Padded varints and collections in several blocks are read, and left
// to a patch. A description is the JSON of the plan's nodes.
package avro

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/avro"

	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/tabletopic/internal/codec"
)

const (
	sizedBlocks = 1 << iota
	upperUUIDs
)

// definition is a type of the schema. Others are named by their place in the
// list, so that a recursive schema is finite. The first one is the root.
type definition struct {
	Type      string   `json:"type"`
	Logical   string   `json:"logical,omitempty"`
	Name      string   `json:"name,omitempty"`
	Size      int      `json:"size,omitempty"`
	Precision int      `json:"precision,omitempty"`
	Scale     int      `json:"scale,omitempty"`
	Symbols   []string `json:"symbols,omitempty"`
	// Members are a record's fields, a union's branches, or a collection's one item type.
	Members []member `json:"members,omitempty"`
}

type member struct {
	Name    string   `json:"name,omitempty"`
	Aliases []string `json:"aliases,omitempty"`
	Type    int      `json:"type"`
	doc     string
}

// op is how a value is read and written.
type op uint8

const (
	opNull op = iota
	opBoolean
	opInt
	opLong
	opFloat
	opDouble
	opBytes
	opString
	opEnum
	opRecord
	opArray
	opMap
	opOptional // a union with at most one branch that is not null
	opUnion
	opDecimal
	opLongDecimal // with more digits than Iceberg's, as text
	opUUID
	opTime
	opMillis
	opDuration
	opRecursive // a record inside itself, as its own Avro bytes
)

// node is a definition at one place in the value.
type node struct {
	*definition
	op       op
	children []*node
	// A union has for each branch its field in the struct, or -1 for null.
	slots []int
	// An enum has its symbols both ways.
	symbols [][]byte
	indexes map[string]int
}

// plan implements codec.Codec.
type plan struct {
	definitions []definition
	root        *node
	typ         *codec.Type
}

// Compile returns the codec of a schema.
func Compile(s *avro.Schema) (codec.Codec, error) {
	f := flattener{named: map[string]int{}}
	if _, err := f.flatten(s.Root(), ""); err != nil {
		return nil, err
	}
	return newPlan(f.definitions)
}

// Load returns the codec that gave a description.
func Load(description []byte) (codec.Codec, error) {
	var definitions []definition
	if err := json.Unmarshal(description, &definitions); err != nil {
		return nil, err
	}
	return newPlan(definitions)
}

func (p *plan) Type() *codec.Type { return p.typ }

func (p *plan) Describe() []byte {
	text, _ := json.Marshal(p.definitions) // strings and numbers always marshal
	return text
}

type flattener struct {
	definitions []definition
	named       map[string]int
}

func (f *flattener) flatten(n *avro.SchemaNode, namespace string) (int, error) {
	at := len(f.definitions)
	d := definition{Type: n.Type, Logical: n.LogicalType, Size: n.Size, Precision: n.Precision, Scale: n.Scale, Symbols: n.Symbols}
	var inner []*avro.SchemaNode
	switch n.Type {
	case "null", "boolean", "int", "long", "float", "double", "bytes", "string":
	case "array":
		inner, d.Members = append(inner, n.Items), make([]member, 1)
	case "map":
		inner, d.Members = append(inner, n.Values), make([]member, 1)
	case "union":
		for i := range n.Branches {
			inner, d.Members = append(inner, &n.Branches[i]), append(d.Members, member{})
		}
	case "record", "error", "enum", "fixed":
		if d.Name = n.Name; n.Namespace != "" && !strings.Contains(n.Name, ".") {
			d.Name = n.Namespace + "." + n.Name
		}
		f.named[d.Name], namespace = at, d.Name[:max(0, strings.LastIndexByte(d.Name, '.'))]
		for i, field := range n.Fields {
			inner, d.Members = append(inner, &n.Fields[i].Type), append(d.Members, member{Name: field.Name, Aliases: field.Aliases, doc: field.Doc})
		}
	default:
		for _, name := range []string{namespace + "." + n.Type, strings.TrimPrefix(n.Type, ".")} {
			if known, ok := f.named[name]; ok {
				return known, nil
			}
		}
		return 0, fmt.Errorf("the type %q is not defined", n.Type)
	}
	f.definitions = append(f.definitions, d)
	for i, child := range inner {
		var err error
		if d.Members[i].Type, err = f.flatten(child, namespace); err != nil {
			return 0, err
		}
	}
	return at, nil
}

func newPlan(definitions []definition) (codec.Codec, error) {
	if len(definitions) == 0 {
		return nil, errors.New("the schema is empty")
	}
	e := expander{definitions: definitions, open: make([]bool, len(definitions)), enums: map[int]*node{}}
	root, typ, err := e.expand(0, 0)
	if err != nil {
		return nil, err
	}
	return &plan{definitions: definitions, root: root, typ: typ}, nil
}

// expander writes the definitions out as a tree.
type expander struct {
	definitions []definition
	// open marks the records around the current place.
	open  []bool
	enums map[int]*node
	nodes int
}

func (e *expander) expand(at, depth int) (*node, *codec.Type, error) {
	// A type that is used twice at each level doubles the tree, so this counts as it goes.
	if e.nodes++; e.nodes > 8*limits.SchemaColumns {
		return nil, nil, codec.ErrTooWide
	}
	if depth > 2*limits.RowDepth+1 { // a union around each level adds no level to the table
		return nil, nil, codec.ErrTooDeep
	}
	n := &node{definition: &e.definitions[at]}
	switch {
	case e.open[at] && n.Name != "":
		n.op = opRecursive
		return n, codec.Of(codec.Binary), nil
	case n.Type == "enum":
		return e.enum(at, n), codec.Of(codec.String), nil
	}
	e.open[at] = true
	defer func() { e.open[at] = false }()
	var fields []codec.Field
	for _, m := range n.Members {
		child, typ, err := e.expand(m.Type, depth+1)
		if err != nil {
			return nil, nil, err
		}
		n.children = append(n.children, child)
		fields = append(fields, codec.Field{Name: m.Name, Aliases: m.Aliases, Doc: m.doc, Type: typ})
	}
	switch n.Type {
	case "record", "error":
		n.op = opRecord
		return n, codec.StructOf(fields...), nil
	case "array":
		n.op = opArray
		return n, codec.ListOf(fields[0].Type), nil
	case "map":
		n.op = opMap
		return n, codec.MapOf(codec.Of(codec.String), fields[0].Type), nil
	case "union":
		return n, n.union(fields), nil
	default:
		return n, n.primitive(), nil
	}
}

func (e *expander) enum(at int, n *node) *node {
	if e.enums[at] == nil {
		n.op, n.indexes, e.enums[at] = opEnum, map[string]int{}, n
		for i, symbol := range n.Symbols {
			n.symbols, n.indexes[symbol] = append(n.symbols, []byte(symbol)), i
		}
	}
	return e.enums[at]
}

func (n *node) union(branches []codec.Field) *codec.Type {
	var fields []codec.Field
	for i, child := range n.children {
		if child.op == opNull {
			n.slots = append(n.slots, -1)
			continue
		}
		f := codec.Field{Name: child.Type, Type: branches[i].Type}
		if child.Name != "" {
			f.Name, f.Key = child.Name[strings.LastIndexByte(child.Name, '.')+1:], child.Name
		}
		n.slots, fields = append(n.slots, len(fields)), append(fields, f)
	}
	switch n.op = opOptional; len(fields) {
	case 0:
		return codec.Of(codec.Boolean)
	case 1:
		return fields[0].Type
	default:
		n.op = opUnion
		return codec.StructOf(fields...)
	}
}

type mapping struct {
	op   op
	kind codec.Kind
}

// mappings are by type, or by type and logical type. Avro says to ignore a
// logical type that is unknown or misplaced.
var mappings = map[string]mapping{
	"null":    {opNull, codec.Boolean},
	"boolean": {opBoolean, codec.Boolean},
	"int":     {opInt, codec.Int},
	"long":    {opLong, codec.Long},
	"float":   {opFloat, codec.Float},
	"double":  {opDouble, codec.Double},
	"bytes":   {opBytes, codec.Binary},
	"fixed":   {opBytes, codec.Binary},
	"string":  {opString, codec.String},

	"string uuid":                 {opUUID, codec.UUID},
	"int date":                    {opInt, codec.Date},
	"int time-millis":             {opTime, codec.Long}, // Spark cannot load a table that has a time column
	"long time-micros":            {opTime, codec.Long},
	"long timestamp-millis":       {opMillis, codec.TimestampTz},
	"long timestamp-micros":       {opLong, codec.TimestampTz},
	"long local-timestamp-millis": {opMillis, codec.Timestamp},
	"long local-timestamp-micros": {opLong, codec.Timestamp},
}

// largestFixed keeps well within what Parquet readers take as a fixed length.
const largestFixed = 1024

func (n *node) primitive() *codec.Type {
	m, ok := mappings[n.Type+" "+n.Logical]
	if !ok {
		m = mappings[n.Type]
	}
	n.op = m.op
	switch fixed := n.Type == "fixed"; {
	case n.op == opBytes && n.Logical == "decimal" && n.Precision > 0 && n.Scale >= 0 && n.Scale <= n.Precision:
		if n.op = opDecimal; n.Precision <= codec.MaxPrecision {
			return codec.DecimalOf(n.Precision, n.Scale)
		}
		n.op = opLongDecimal
		return codec.Of(codec.String)
	case fixed && n.Logical == "uuid" && n.Size == 16:
		return codec.Of(codec.UUID)
	case fixed && n.Logical == "duration" && n.Size == 12:
		n.op = opDuration
		long := codec.Of(codec.Long)
		return codec.StructOf(codec.Field{Name: "months", Type: long}, codec.Field{Name: "days", Type: long}, codec.Field{Name: "milliseconds", Type: long})
	case fixed && n.Size > 0 && n.Size <= largestFixed:
		return &codec.Type{Kind: codec.Fixed, Size: n.Size}
	default:
		return codec.Of(m.kind)
	}
}

// bare reports a schema of nothing but "bytes", whose values the registry's
// serializers write with no length.
func (p *plan) bare() bool { return p.root.op == opBytes && p.root.Type == "bytes" }
