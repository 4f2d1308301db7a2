package jsondoc

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/tabletopic/internal/codec"
)

// Compile returns the codec for a JSON Schema. The library forgets the order of
// properties, so the columns take theirs from the schema's text.
func Compile(s *jsonschema.Schema, text string) (codec.Codec, error) {
	var compact bytes.Buffer
	_ = json.Compact(&compact, bytes.TrimPrefix([]byte(text), byteOrderMark)) // without it, columns go by name
	m := mapper{text: compact.Bytes(), places: map[string]uint{}, open: map[*jsonschema.Schema]bool{}}
	t := m.typeOf([]*jsonschema.Schema{s}, 0)
	if m.err != nil {
		return nil, m.err
	}
	if t == nil {
		t = codec.StructOf()
	}
	return New(t), nil
}

type mapper struct {
	text   []byte
	places map[string]uint
	// open has the schemas around the current place.
	open   map[*jsonschema.Schema]bool
	visits int
	err    error
}

// gather appends s and all that it refers to or combines. A value may match any
// of them, so the columns must suit them all.
func (m *mapper) gather(all []*jsonschema.Schema, s *jsonschema.Schema) []*jsonschema.Schema {
	if s == nil || m.err != nil || slices.Contains(all, s) {
		return all
	}
	if m.visits++; m.visits > 8*limits.SchemaColumns {
		m.err = codec.ErrTooWide
	}
	all = append(all, s)
	for _, part := range slices.Concat([]*jsonschema.Schema{s.Ref, s.Then, s.Else}, s.AllOf, s.AnyOf, s.OneOf) {
		all = m.gather(all, part)
	}
	return all
}

// typeOf returns nil for a value that has no one type, or holds itself. Such a value goes to _kafka_overflow.
func (m *mapper) typeOf(schemas []*jsonschema.Schema, depth int) *codec.Type {
	var all []*jsonschema.Schema
	for _, s := range schemas {
		all = m.gather(all, s)
	}
	if depth > limits.RowDepth {
		m.err = codec.ErrTooDeep
	}
	if m.err != nil {
		return nil
	}
	meant := meanings(schemas)
	if slices.ContainsFunc(meant, func(s *jsonschema.Schema) bool { return m.open[s] }) {
		return nil
	}
	for _, s := range meant {
		m.open[s] = true
		defer delete(m.open, s)
	}
	switch sortOf(all) {
	case "boolean":
		return codec.Of(codec.Boolean)
	case "integer":
		return codec.Of(codec.Long)
	case "number":
		return codec.Of(codec.Double)
	case "string":
		return stringType(all)
	case "array":
		if elem := m.typeOf(itemsOf(all), depth+1); elem != nil {
			return codec.ListOf(elem)
		}
	case "object":
		return m.object(all, depth)
	}
	return nil
}

// meanings returns the schemas, and the objects that they stand for or offer as
// alternatives. It leaves out allOf, because a shared base is no recursion.
func meanings(schemas []*jsonschema.Schema) []*jsonschema.Schema {
	all := slices.Clone(schemas)
	for i := 0; i < len(all); i++ {
		for _, s := range slices.Concat([]*jsonschema.Schema{all[i].Ref}, all[i].AnyOf, all[i].OneOf) {
			if s != nil && !slices.Contains(all, s) {
				all = append(all, s)
			}
		}
	}
	objects := slices.DeleteFunc(all[len(schemas):], func(s *jsonschema.Schema) bool { return len(s.Properties) == 0 })
	return all[:len(schemas)+len(objects)]
}

// sortOf returns the one JSON type, other than null, that the schemas speak of.
func sortOf(all []*jsonschema.Schema) string {
	sorts := map[string]bool{}
	for _, s := range all {
		var values []any
		switch {
		case s.Types != nil:
			for _, name := range s.Types.ToStrings() {
				sorts[name] = true
			}
		case len(s.Properties) > 0:
			sorts["object"] = true
		case s.Enum != nil:
			values = s.Enum.Values
		case s.Const != nil:
			values = []any{*s.Const}
		}
		for _, v := range values {
			sorts[sortOfValue(v)] = true
		}
	}
	if delete(sorts, "null"); sorts["number"] {
		delete(sorts, "integer")
	}
	if names := slices.Collect(maps.Keys(sorts)); len(names) == 1 {
		return names[0]
	}
	return ""
}

func sortOfValue(v any) string {
	switch v := v.(type) {
	case nil:
		return "null"
	case bool:
		return "boolean"
	case string:
		return "string"
	case json.Number:
		if _, err := v.Int64(); err == nil {
			return "integer"
		}
		return "number"
	default:
		return "other"
	}
}

func stringType(all []*jsonschema.Schema) *codec.Type {
	for _, s := range all {
		if s.Format != nil && s.Format.Name == "date-time" {
			return codec.Of(codec.TimestampTz)
		}
		if s.Format != nil && s.Format.Name == "date" {
			return codec.Of(codec.Date)
		}
	}
	return codec.Of(codec.String)
}

func itemsOf(all []*jsonschema.Schema) (items []*jsonschema.Schema) {
	for _, s := range all {
		switch old := s.Items.(type) {
		case *jsonschema.Schema:
			items = append(items, old)
		case []*jsonschema.Schema:
			items = append(items, old...)
		}
		if items = append(items, s.PrefixItems...); s.Items2020 != nil {
			items = append(items, s.Items2020)
		}
	}
	return items
}

func (m *mapper) object(all []*jsonschema.Schema, depth int) *codec.Type {
	properties := map[string][]*jsonschema.Schema{}
	var others []*jsonschema.Schema
	for _, s := range all {
		for name, property := range s.Properties {
			properties[name] = append(properties[name], property)
		}
		if additional, ok := s.AdditionalProperties.(*jsonschema.Schema); ok {
			others = append(others, additional)
		}
	}
	if len(properties) > limits.SchemaColumns {
		m.err = codec.ErrTooWide
		return nil
	}
	if len(properties) == 0 && depth > 0 {
		if elem := m.typeOf(others, depth+1); elem != nil {
			return codec.MapOf(codec.Of(codec.String), elem)
		}
		return nil
	}
	t := codec.StructOf()
	for _, name := range slices.SortedFunc(maps.Keys(properties), m.compare) {
		if field := m.typeOf(properties[name], depth+1); field != nil {
			t.Fields = append(t.Fields, codec.Field{Name: name, Doc: properties[name][0].Description, Type: field})
		}
	}
	return t
}

// compare orders properties by where their names first open a schema.
func (m *mapper) compare(a, b string) int {
	place := func(name string) uint {
		if _, ok := m.places[name]; !ok {
			m.places[name] = uint(bytes.Index(m.text, append(appendString(nil, []byte(name), 0), ":{"...)))
		}
		return m.places[name]
	}
	return cmp.Or(cmp.Compare(place(a), place(b)), cmp.Compare(a, b))
}
