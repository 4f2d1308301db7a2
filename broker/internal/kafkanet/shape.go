package kafkanet

import (
	"bytes"
	"reflect"
	"sync"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// kmsg allocates an array as soon as it has read its length, at up to a hundred
// times the bytes that the frame spends on it. So a request is walked first,
// which needs its shape. kmsg does not publish shapes, but its encoder gives
// them away: a field is in a version if changing it changes the encoding.

// shape is how a value lies on the wire.
type shape struct {
	kind shapeKind
	// width is the size of a fixed value.
	width int
	// parts are a struct's fields without the tagged ones, or what an array or a nullable holds.
	parts []shape
}

type shapeKind int8

const (
	fixedShape shapeKind = iota
	stringShape
	bytesShape
	arrayShape
	structShape
	nullableShape
)

// shapes holds a *shape for each [2]int16 of key and version.
var shapes sync.Map

// countElements returns how many array elements and tagged fields the body of
// a request like req has, and whether it is whole. It stops past limit.
func countElements(req kmsg.Request, body []byte, limit int) (n int, whole bool) {
	id := [2]int16{req.Key(), req.GetVersion()}
	s, known := shapes.Load(id)
	if !known {
		s, _ = shapes.LoadOrStore(id, shapeOf(id[0], id[1]))
	}
	w := walker{Reader: kbin.Reader{Src: body}, flexible: req.IsFlexible(), limit: limit}
	w.walk(s.(*shape))
	return w.elements, w.Ok()
}

type walker struct {
	kbin.Reader
	flexible        bool
	elements, limit int
}

func (w *walker) walk(s *shape) {
	switch s.kind {
	case fixedShape:
		w.Span(s.width)
	case stringShape, bytesShape:
		w.Span(w.length(s.kind))
	case arrayShape:
		n := w.length(s.kind)
		for w.elements += n; n > 0 && w.elements <= w.limit && w.Ok(); n-- {
			w.walk(&s.parts[0])
		}
	case nullableShape:
		if w.Int8() != -1 {
			w.walk(&s.parts[0])
		}
	case structShape:
		for i := range s.parts {
			w.walk(&s.parts[i])
		}
		if w.flexible {
			w.elements += skipTags(&w.Reader)
		}
	}
}

// length takes null for empty.
func (w *walker) length(of shapeKind) int {
	switch {
	case w.flexible:
		return max(int(w.Uvarint())-1, 0)
	case of == stringShape:
		return max(int(w.Int16()), 0)
	default:
		return max(int(w.Int32()), 0)
	}
}

func shapeOf(key, version int16) *shape {
	req := kmsg.RequestForKey(key)
	req.SetVersion(version)
	s := prober{req}.structOf(reflect.ValueOf(req).Elem(), true)
	return &s
}

// prober changes the fields of one request, and watches its encoding.
type prober struct{ req kmsg.Request }

func (p prober) structOf(v reflect.Value, top bool) shape {
	s := shape{kind: structShape}
	for i := range v.NumField() {
		if name := v.Type().Field(i).Name; name == "UnknownTags" || top && name == "Version" {
			continue
		}
		if field, inline := p.probe(v.Field(i)); inline {
			s.parts = append(s.parts, field)
		}
	}
	return s
}

// probe returns the shape of v, which the encoder reaches, and whether it has
// a place of its own in this version. A tagged field has none: it takes room
// for a tag and a size once it leaves its default, which v has.
func (p prober) probe(v reflect.Value) (s shape, inline bool) {
	before, old := p.req.AppendTo(nil), reflect.ValueOf(v.Interface())
	defer v.Set(old)
	grewBy := func(n int) bool {
		after := p.req.AppendTo(nil)
		return !bytes.Equal(before, after) && len(after) == len(before)+n
	}
	switch t := v.Type(); {
	case t.Kind() == reflect.String:
		v.SetString(v.String() + "x")
		return shape{kind: stringShape}, grewBy(1)
	case t == reflect.TypeFor[*string]():
		v.Set(reflect.ValueOf(kmsg.StringPtr("x")))
		return shape{kind: stringShape}, grewBy(1)
	case t == reflect.TypeFor[[]byte]():
		v.SetBytes([]byte{1})
		return shape{kind: bytesShape}, grewBy(1)
	case t.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(t, 1, 1))
		if element, ok := v.Index(0).Addr().Interface().(interface{ Default() }); ok {
			element.Default()
		}
		one := len(p.req.AppendTo(nil)) - len(before)
		element, _ := p.probe(v.Index(0))
		v.Set(reflect.Append(v, v.Index(0)))
		return shape{kind: arrayShape, parts: []shape{element}}, one > 0 && grewBy(2*one)
	case t.Kind() == reflect.Pointer:
		v.Set(reflect.New(t.Elem()))
		inner, inline := p.probe(v.Elem())
		return shape{kind: nullableShape, parts: []shape{inner}}, inline
	case t.Kind() == reflect.Struct:
		s = p.structOf(v, false)
		return s, len(s.parts) > 0
	default:
		return shape{kind: fixedShape, width: int(t.Size())}, disturb(v) && grewBy(0)
	}
}

// disturb changes a value of fixed width.
func disturb(v reflect.Value) bool {
	switch {
	case v.Kind() == reflect.Bool:
		v.SetBool(!v.Bool())
	case v.Kind() == reflect.Array:
		return disturb(v.Index(0))
	case v.CanInt():
		v.SetInt(v.Int() ^ 1)
	case v.CanUint():
		v.SetUint(v.Uint() ^ 1)
	case v.CanFloat():
		v.SetFloat(v.Float() + 1)
	default:
		return false
	}
	return true
}
