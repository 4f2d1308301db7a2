package debezium

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/tarn/tarn/tabletopic/internal/codec"
	"github.com/tarn/tarn/tabletopic/internal/codec/jsondoc"
)

// connectSchema is a schema as Connect's JSON converter writes it.
type connectSchema struct {
	Type, Name, Field, Doc string
	Parameters             map[string]string
	Fields                 []connectSchema
	Items, Keys, Values    *connectSchema
}

var connectKinds = map[string]codec.Kind{
	"boolean": codec.Boolean, "int8": codec.Int, "int16": codec.Int, "int32": codec.Int, "int64": codec.Long,
	"float": codec.Float, "double": codec.Double, "string": codec.String, "bytes": codec.Binary,
}

// CompileJSON returns the mapping for events that came with a schema.
func CompileJSON(schema []byte) (*Row, error) {
	var envelope connectSchema
	if err := json.Unmarshal(schema, &envelope); err != nil {
		return nil, fmt.Errorf("the event's schema: %w", err)
	}
	at := slices.IndexFunc(envelope.Fields, func(f connectSchema) bool { return f.Field == "after" && f.Type == "struct" })
	if at < 0 {
		return nil, errNoAfter
	}
	after := envelope.Fields[at]
	after.Name = "" // a row is a struct, whatever it is called
	root, err := after.compile()
	if err != nil {
		return nil, fmt.Errorf("the event's schema: %w", err)
	}
	return &Row{root}, root.column.Check()
}

func (s *connectSchema) compile() (*node, error) {
	var parts []*connectSchema
	switch {
	case s == nil:
		return nil, errors.New("an array or a map does not say what it holds")
	case s.Type == "array":
		parts = append(parts, s.Items)
	case s.Type == "map":
		parts = append(parts, s.Keys, s.Values)
	case s.Type == "struct":
		for i := range s.Fields {
			parts = append(parts, &s.Fields[i])
		}
	case connectKinds[s.Type] == "":
		return nil, fmt.Errorf("%.40q is no type of Kafka Connect's", s.Type)
	}
	var children []*node
	for _, part := range parts {
		child, err := part.compile()
		if err != nil {
			return nil, err
		}
		children = append(children, child)
	}

	wire, byName := codec.Of(connectKinds[s.Type]), map[string]int{}
	switch s.Type {
	case "array":
		wire = codec.ListOf(children[0].wire)
	case "map":
		if wire = codec.MapOf(children[0].wire, children[1].wire); wire.Key.Kind.Nested() {
			return nil, fmt.Errorf("a map's keys are of type %s, which no table holds", wire.Key.Kind)
		}
	case "struct":
		wire = codec.StructOf()
		for i, f := range s.Fields {
			wire.Fields, byName[f.Field] = append(wire.Fields, codec.Field{Name: f.Field, Doc: f.Doc, Type: children[i].wire}), i
		}
	}
	n := newNode(wire, meaning{s.Name, s.Parameters}, children)
	n.byName = byName
	return n, nil
}

// DecodeJSON reads an event's After, for Map.
func (r *Row) DecodeJSON(a *codec.Arena, after []byte) (codec.Value, error) {
	return r.root.decode(a, after)
}

func (n *node) decode(a *codec.Arena, text []byte) (v codec.Value, err error) {
	switch {
	case a.Full():
		return v, codec.ErrTooMany
	case isNull(text):
		return v, nil
	case n.wire.Kind == codec.Struct && text[0] == '{':
		return n.decodeStruct(a, text)
	case n.wire.Kind == codec.Map && (text[0] == '{' || text[0] == '['):
		return n.decodeMap(a, text)
	case n.wire.Kind == codec.List && text[0] == '[':
		v.Set = true
		err = jsondoc.Items(text, func(text []byte) error {
			item, err := n.children[0].decode(a, text)
			a.Append(&v, item)
			return err
		})
		return v, err
	}
	v, ok := n.decodeScalar(a, text)
	if !ok {
		return v, fmt.Errorf("%.40q is not the %s that the event's schema describes", text, n.column.Kind)
	}
	return v, nil
}

func (n *node) decodeStruct(a *codec.Arena, text []byte) (codec.Value, error) {
	v := a.Struct(len(n.children))
	err := jsondoc.Members(text, func(name, text []byte) (err error) {
		at, known := n.byName[string(name)]
		if !known {
			return fmt.Errorf("the event's schema has no field %.100q", name)
		}
		if v.Items[at], err = n.children[at].decode(a, text); err != nil {
			return fmt.Errorf("column %.100q: %w", name, err)
		}
		return nil
	})
	return v, err
}

// decodeMap reads an object or, as maps whose keys are not strings come, an array of pairs.
func (n *node) decodeMap(a *codec.Arena, text []byte) (v codec.Value, err error) {
	v.Set = true
	seen := map[string]bool{}
	pair := func(key, value []byte) error {
		k, err := n.children[0].decode(a, key)
		if err != nil {
			return err
		}
		identity := strconv.FormatInt(k.Int, 10) + string(k.Bytes)
		if !k.Set || seen[identity] {
			return fmt.Errorf("a map's key %.64s is null or repeated", key)
		}
		seen[identity] = true
		item, err := n.children[1].decode(a, value)
		a.Append(&v, k)
		a.Append(&v, item)
		return err
	}
	if text[0] == '{' {
		err = jsondoc.Members(text, func(name, value []byte) error { return pair(quote(name), value) })
		return v, err
	}
	err = jsondoc.Items(text, func(text []byte) error {
		var both []json.RawMessage
		if json.Unmarshal(text, &both) != nil || len(both) != 2 {
			return errors.New("a map's entry is not a pair")
		}
		return pair(both[0], both[1])
	})
	return v, err
}

func quote(text []byte) []byte {
	quoted, _ := json.Marshal(string(text)) // strings always marshal
	return quoted
}

func (n *node) decodeScalar(a *codec.Arena, text []byte) (codec.Value, bool) {
	quoted := text[0] == '"'
	if quoted {
		text, _ = jsondoc.Unquote(a, text)
	}
	switch kind := n.wire.Kind; {
	case kind == codec.String:
		return codec.BytesValue(text), quoted
	case kind == codec.Boolean:
		return codec.BoolValue(string(text) == "true"), string(text) == "true" || string(text) == "false"
	case kind == codec.Int || kind == codec.Long:
		i, err := strconv.ParseInt(string(text), 10, 64)
		return codec.IntValue(i), err == nil && (kind == codec.Long || i == int64(int32(i)))
	case kind == codec.Float: // NaN and the infinities come in quotes
		f, err := strconv.ParseFloat(string(text), 32)
		return codec.FloatValue(f), err == nil
	case kind == codec.Double:
		f, err := strconv.ParseFloat(string(text), 64)
		return codec.FloatValue(f), err == nil
	case kind == codec.Binary && quoted:
		b, err := base64.StdEncoding.AppendDecode(a.Buffer(len(text)), text)
		return codec.BytesValue(b), err == nil
	case n.isDecimal: // the converter's decimal.format=NUMERIC
		b, err := unscale(string(text), n.scale)
		return codec.BytesValue(b), err == nil
	default:
		return codec.Value{}, false
	}
}
