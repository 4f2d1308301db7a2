package debezium

import (
	"hash/maphash"
	"slices"
	"strings"

	"github.com/twmb/avro"

	"github.com/tarn/tarn/tabletopic/internal/codec"
)

// Avro takes apart the events of one Avro schema, as its codec decodes them.
type Avro struct {
	Row
	// These are places among the event's fields. source may be -1.
	op, after, source int
}

// CompileAvro takes a schema, and the type that its codec gives.
func CompileAvro(s *avro.Schema, t *codec.Type) (*Avro, error) {
	field := func(name string, kind codec.Kind) int {
		return slices.IndexFunc(t.Fields, func(f codec.Field) bool { return f.Name == name && f.Type.Kind == kind })
	}
	x := &Avro{op: field("op", codec.String), after: field("after", codec.Struct), source: field("source", codec.Struct)}
	records := records{}
	records.collect(s.Root())
	envelope := records.resolve(s.Root())
	if x.op < 0 || x.after < 0 || len(envelope.Fields) != len(t.Fields) {
		return nil, errNoAfter
	}
	after := *records.resolve(&envelope.Fields[x.after].Type)
	after.Props = nil // a row is a struct, whatever it is called
	x.root = records.compile(&after, t.Fields[x.after].Type)
	return x, nil
}

// Open returns what a decoded event does, and its row, for Map.
func (x *Avro) Open(event *codec.Value) (e Event, row codec.Value, err error) {
	if !event.Set {
		return e, row, errNoEvent
	}
	row = event.Items[x.after]
	if x.source >= 0 {
		var h maphash.Hash
		h.SetSeed(sourceSeed)
		hashValue(&h, &event.Items[x.source])
		e.Source = h.Sum64()
	}
	e.Op, err = parseOp(event.Items[x.op].Bytes, row.Set)
	return e, row, err
}

func hashValue(h *maphash.Hash, v *codec.Value) {
	maphash.WriteComparable(h, v.Int)
	_, _ = h.Write(v.Bytes) // it never fails
	for i := range v.Items {
		hashValue(h, &v.Items[i])
	}
}

// records are a schema's records, by full name and by short name.
type records map[string]*avro.SchemaNode

func (r records) collect(s *avro.SchemaNode) {
	if s == nil {
		return
	}
	if s.Type == "record" {
		r[s.Name], r[s.Namespace+"."+s.Name], r[s.Name[strings.LastIndexByte(s.Name, '.')+1:]] = s, s, s
	}
	for i := range s.Fields {
		r.collect(&s.Fields[i].Type)
	}
	for i := range s.Branches {
		r.collect(&s.Branches[i])
	}
	r.collect(s.Items)
	r.collect(s.Values)
}

// resolve looks through a union with null, and through a record's name.
func (r records) resolve(s *avro.SchemaNode) *avro.SchemaNode {
	if others := slices.DeleteFunc(slices.Clone(s.Branches), func(b avro.SchemaNode) bool { return b.Type == "null" }); len(others) == 1 {
		s = &others[0]
	}
	if named := r[s.Type]; named != nil {
		return named
	}
	return s
}

func (r records) compile(s *avro.SchemaNode, wire *codec.Type) *node {
	s = r.resolve(s)
	var children []*node
	switch {
	case wire.Kind == codec.List && s.Items != nil:
		children = append(children, r.compile(s.Items, wire.Elem))
	case wire.Kind == codec.Map && s.Values != nil:
		children = append(children, newNode(wire.Key, meaning{}, nil), r.compile(s.Values, wire.Elem))
	case wire.Kind == codec.Struct && len(s.Fields) == len(wire.Fields):
		for i := range s.Fields {
			children = append(children, r.compile(&s.Fields[i].Type, wire.Fields[i].Type))
		}
	}
	// Where Avro has a logical type of its own, the codec has already changed the kind, and no name matches.
	means := meaning{parameters: map[string]string{}}
	means.name, _ = s.Props["connect.name"].(string)
	parameters, _ := s.Props["connect.parameters"].(map[string]any)
	for name, value := range parameters {
		means.parameters[name], _ = value.(string)
	}
	return newNode(wire, means, children)
}
