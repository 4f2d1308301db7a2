package jsondoc

import (
	"slices"

	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/internal/pins"
	"github.com/tarn/tarn/tabletopic/internal/codec"
)

// Numbers are inferred as decimal(38, 9). Iceberg cannot widen a long to a
// double, and a double loses integers past 2^53: only a decimal holds 10, 10.5
// and a 64-bit id, in whichever order they arrive.
const inferredPrecision, inferredScale = 38, 9

// Survey gathers what documents show of their fields. The zero value is ready.
type Survey struct {
	scanner
	root    sample
	samples int
	scratch []byte
}

// What a value is, in order of preference when counts are equal.
const (
	isObject = iota
	isArray
	isNumber
	isBoolean
	isString
	sorts
)

// sample is what was seen at one path.
type sample struct {
	counts [sorts]int
	// fine says that a number did not fit the inferred decimal, and long that one would not fit a double.
	fine, long bool
	names      []string
	fields     map[string]*sample
	elem       *sample
}

// Add notes a document, unless it is invalid.
func (s *Survey) Add(data []byte) {
	s.open(data)
	if s.scratch = s.compact(s.scratch[:0], 0); s.close() == nil {
		s.open(data)
		s.value(&s.root, 0)
	}
}

// value takes a nil sample for a value that there is no room to note.
func (s *Survey) value(at *sample, depth int) {
	switch first := s.space(); {
	case at == nil:
		s.scratch = s.compact(s.scratch[:0], depth)
	case first == '{':
		at.counts[isObject]++
		for more := s.enter('}', depth); more; more = s.more('}') {
			s.scratch, _ = unescape(s.scratch[:0], s.string().raw)
			s.colon()
			s.value(s.field(at, s.scratch), depth+1)
		}
	case first == '[':
		if at.counts[isArray]++; at.elem == nil {
			at.elem = new(sample)
		}
		for more := s.enter(']', depth); more; more = s.more(']') {
			s.value(at.elem, depth+1)
		}
	case first == '"':
		s.string()
		at.counts[isString]++
	default:
		s.scalar(at)
	}
}

func (s *Survey) scalar(at *sample) {
	switch s.word() {
	case "null":
	case "true", "false":
		at.counts[isBoolean]++
	case "":
		at.counts[isNumber]++
		token := s.number()
		if f, ok := token.figure(s.scratch); ok {
			_, result := f.unscaled(inferredPrecision, inferredScale)
			at.fine, at.long = at.fine || result != exact, at.long || f.beyondDouble()
		}
	default:
		at.counts[isNumber]++
		at.fine = true
	}
}

func (s *Survey) field(object *sample, name []byte) *sample {
	field := object.fields[string(name)]
	if field == nil && len(name) <= limits.InferredNameBytes && s.samples < limits.TableColumns {
		if object.fields == nil {
			object.fields = map[string]*sample{}
		}
		field = new(sample)
		s.samples++
		object.names, object.fields[string(name)] = append(object.names, string(name)), field
	}
	return field
}

// Extend returns the struct known with the pins applied, and with the surveyed
// fields that it lacks. It also reports whether there is room for more.
func (s *Survey) Extend(known *codec.Type, pinned []pins.Pin) (t *codec.Type, room bool) {
	e := extender{room: limits.InferredColumns - leaves(known)}
	return e.object(known, &s.root, pinned), e.room > 0
}

func leaves(t *codec.Type) (n int) {
	switch {
	case t.Elem != nil:
		return leaves(t.Elem)
	case t.Kind != codec.Struct:
		return 1
	}
	for _, f := range t.Fields {
		n += leaves(f.Type)
	}
	return n
}

type extender struct{ room int }

// object takes pins whose paths begin at the object's fields.
func (e *extender) object(known *codec.Type, seen *sample, pinned []pins.Pin) *codec.Type {
	var names []string
	types := map[string]*codec.Type{}
	add := func(name string, t *codec.Type) {
		if _, ok := types[name]; !ok {
			names, types[name] = append(names, name), t
		}
	}
	for _, f := range known.Fields {
		add(f.Name, f.Type)
	}
	for _, name := range seen.names {
		add(name, nil)
	}
	for _, pin := range pinned {
		add(pin.Path[0], nil)
	}

	t := codec.StructOf()
	for _, name := range names {
		var inner []pins.Pin
		for _, pin := range pinned {
			if pin.Path[0] == name {
				inner = append(inner, pins.Pin{Path: pin.Path[1:], Type: pin.Type})
			}
		}
		if field := e.extend(types[name], seen.fields[name], inner); field != nil {
			t.Fields = append(t.Fields, codec.Field{Name: name, Type: field})
		}
	}
	return t
}

// extend returns nil if nothing is known yet of what the value holds.
func (e *extender) extend(known *codec.Type, seen *sample, pinned []pins.Pin) *codec.Type {
	if seen == nil {
		seen = new(sample)
	}
	if len(pinned) > 0 && len(pinned[0].Path) == 0 {
		return pinnedType(&pinned[0].Type)
	}
	fresh := known == nil
	if fresh {
		if known = seen.guess(); known == nil {
			return nil
		}
	}
	switch known.Kind {
	case codec.Struct:
		if t := e.object(known, seen, pinned); len(t.Fields) > 0 || !fresh {
			return t
		}
		return nil
	case codec.List:
		if elem := e.extend(known.Elem, seen.elem, pinned); elem != nil {
			return codec.ListOf(elem)
		}
		return nil
	}
	if fresh {
		if e.room <= 0 {
			return nil
		}
		e.room--
	}
	return known
}

// guess goes by the sort that most values had.
func (s *sample) guess() *codec.Type {
	most := slices.Max(s.counts[:])
	switch sort := slices.Index(s.counts[:], most); {
	case most == 0:
		return nil
	case sort == isObject:
		return codec.StructOf()
	case sort == isArray:
		return codec.ListOf(nil)
	case sort == isBoolean:
		return codec.Of(codec.Boolean)
	case sort == isString:
		return codec.Of(codec.String)
	case s.fine && !s.long:
		return codec.Of(codec.Double)
	default:
		return codec.DecimalOf(inferredPrecision, inferredScale)
	}
}

func pinnedType(p *pins.Type) *codec.Type {
	switch kind := codec.Kind(p.Kind); kind {
	case codec.List:
		return codec.ListOf(pinnedType(p.Elem))
	case codec.Map:
		return codec.MapOf(codec.Of(codec.String), pinnedType(p.Elem))
	default:
		return &codec.Type{Kind: kind, Precision: p.Precision, Scale: p.Scale}
	}
}
