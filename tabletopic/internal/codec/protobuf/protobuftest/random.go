// Package protobuftest makes random Protobuf schemas, and records for them in
// every spelling that the wire format allows.
package protobuftest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

var (
	keyTypes    = []string{"int32", "int64", "uint32", "uint64", "sint32", "sint64", "fixed32", "fixed64", "sfixed32", "sfixed64", "bool", "string"}
	numberTypes = []string{"double", "float", "Color", "int32", "uint64", "sint64", "fixed32", "bool"}
	otherTypes  = []string{
		"bytes", "M0", "M1", "M2", "M1", "M2", "google.protobuf.Timestamp", "google.protobuf.Duration", "google.protobuf.Empty",
		"google.protobuf.StringValue", "google.protobuf.UInt64Value", "google.protobuf.FloatValue", "google.protobuf.Any",
	}
)

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

// Schema returns the source of a file whose messages refer to each other at random.
func Schema(r *rand.Rand) string {
	var b strings.Builder
	proto2 := r.IntN(3) == 0
	fmt.Fprintf(&b, "syntax = %q;\npackage test;\n", map[bool]string{true: "proto2", false: "proto3"}[proto2])
	for _, name := range []string{"timestamp", "duration", "empty", "wrappers", "any"} {
		fmt.Fprintf(&b, "import \"google/protobuf/%s.proto\";\n", name)
	}
	b.WriteString("enum Color { option allow_alias = true; NONE = 0; RED = 1; CRIMSON = 1; BELOW = -5; }\n")
	anyType := func() string { return pick(r, pick(r, keyTypes, numberTypes, otherTypes, otherTypes)...) }
	for m := range 3 {
		fmt.Fprintf(&b, "message M%d {\n", m)
		for i, slot := range r.Perm(r.IntN(9)) {
			number := 1 + 2*slot + pick(r, 0, 0, 0, 100, 70_000)
			switch kind := r.IntN(8); {
			case kind == 0:
				fmt.Fprintf(&b, "  map<%s, %s> f%d = %d;\n", pick(r, keyTypes...), anyType(), i, number)
			case kind == 1:
				fmt.Fprintf(&b, "  repeated %s f%d = %d;\n", anyType(), i, number)
			case kind == 2:
				fmt.Fprintf(&b, "  repeated %s f%d = %d [packed = %t];\n", pick(r, numberTypes...), i, number, r.IntN(2) == 0)
			case kind == 3:
				fmt.Fprintf(&b, "  oneof o%d { %s f%d = %d; %s g%d = %d; }\n", i, anyType(), i, number, anyType(), i, number+1)
			case kind == 4 && proto2:
				fmt.Fprintf(&b, "  %s group F%d = %d { optional %s g = 1; }\n", pick(r, "optional", "repeated"), i, number, anyType())
			case kind == 5 || proto2:
				fmt.Fprintf(&b, "  optional %s f%d = %d;\n", anyType(), i, number)
			default:
				fmt.Fprintf(&b, "  %s f%d = %d;\n", anyType(), i, number)
			}
		}
		b.WriteString("}\n")
	}
	return b.String()
}

// Spelling says how far a record may stray from the canonical encoding.
type Spelling int

// Each spelling includes the ones before it.
const (
	// Ordinary has any order of fields, any packing, defaults written or left
	// out, and unknown fields: what libraries write.
	Ordinary Spelling = iota
	// Exotic also has padded varints, numbers too wide for their field, and
	// fields, oneofs and map keys that are set twice.
	Exotic
)

// Record returns a valid encoding of a random message.
func Record(r *rand.Rand, md protoreflect.MessageDescriptor, s Spelling) []byte {
	return writer{r, s == Exotic}.message(md, 0)
}

type writer struct {
	*rand.Rand
	exotic bool
}

func (w writer) rarely() bool { return w.exotic && w.IntN(6) == 0 }

func (w writer) message(md protoreflect.MessageDescriptor, depth int) []byte {
	if md.FullName() == "google.protobuf.Timestamp" {
		b := w.varint(w.tag(nil, 1, protowire.VarintType), uint64(w.Int64N(8e9)-4e9))
		return w.varint(w.tag(b, 2, protowire.VarintType), pick(w.Rand, 0, 5e8, w.Uint64N(1e9)))
	}
	var parts [][]byte
	chosen := map[protoreflect.OneofDescriptor]bool{}
	for i := range md.Fields().Len() {
		f := md.Fields().Get(i)
		oneof := f.ContainingOneof()
		if w.IntN(4) == 0 || depth > 3 && f.Message() != nil || oneof != nil && chosen[oneof] && !w.rarely() {
			continue
		}
		chosen[oneof] = true
		if parts = append(parts, w.occurrences(f, depth)...); w.rarely() {
			parts = append(parts, w.occurrences(f, depth)...)
		}
	}
	for w.IntN(5) == 0 {
		number := protowire.Number(5000 + w.IntN(3))
		parts = append(parts, pick(w.Rand,
			w.varint(w.tag(nil, number, protowire.VarintType), w.bits()),
			w.bytes(w.tag(nil, number, protowire.BytesType), []byte{0xff, 0, 0}),
			w.tag(w.tag(nil, number, protowire.StartGroupType), number, protowire.EndGroupType)))
	}
	if w.IntN(3) == 0 {
		w.Shuffle(len(parts), func(i, j int) { parts[i], parts[j] = parts[j], parts[i] })
	}
	var b []byte
	for _, part := range parts {
		b = append(b, part...)
	}
	return b
}

func (w writer) occurrences(f protoreflect.FieldDescriptor, depth int) (parts [][]byte) {
	if f.Cardinality() != protoreflect.Repeated {
		return [][]byte{w.field(f, depth)}
	}
	count, keys := w.IntN(4), map[string]bool{}
	if depth == 0 && w.IntN(8) == 0 {
		count = 40
	}
	for range count {
		_, wire := w.number(nil, f)
		switch {
		case f.IsMap():
			key, value := writer{Rand: w.Rand}.field(f.MapKey(), depth), w.field(f.MapValue(), depth)
			if keys[string(key)] && !w.exotic {
				continue
			}
			keys[string(key)] = true
			entry := pick(w.Rand, string(key)+string(value), string(value)+string(key), string(key))
			parts = append(parts, w.bytes(w.tag(nil, f.Number(), protowire.BytesType), []byte(entry)))
		case wire != protowire.BytesType && w.IntN(2) == 0:
			var packed []byte
			for range w.IntN(4) {
				packed, _ = w.number(packed, f)
			}
			parts = append(parts, w.bytes(w.tag(nil, f.Number(), protowire.BytesType), packed))
		default:
			parts = append(parts, w.field(f, depth))
		}
	}
	return parts
}

func (w writer) field(f protoreflect.FieldDescriptor, depth int) []byte {
	payload, wire := w.number(nil, f)
	switch f.Kind() {
	case protoreflect.GroupKind:
		b := append(w.tag(nil, f.Number(), protowire.StartGroupType), w.message(f.Message(), depth+1)...)
		return w.tag(b, f.Number(), protowire.EndGroupType)
	case protoreflect.MessageKind:
		payload = w.bytes(nil, w.message(f.Message(), depth+1))
	case protoreflect.StringKind:
		payload = w.bytes(nil, []byte(pick(w.Rand, "", "naïve ☃", fmt.Sprint(w.Uint32()), strings.Repeat("long", 40))))
	case protoreflect.BytesKind:
		payload = w.bytes(nil, pick(w.Rand, nil, []byte{0}, []byte{0xff, byte(w.Uint32())}))
	}
	return append(w.tag(nil, f.Number(), wire), payload...)
}

func (w writer) bits() uint64 {
	return pick(w.Rand, 0, 1, math.MaxUint64, math.MaxInt64, 1<<63, 1<<31, math.MaxInt32, w.Uint64(), w.Uint64N(300))
}

// number appends nothing, and returns BytesType, for a field that is no number.
func (w writer) number(b []byte, f protoreflect.FieldDescriptor) ([]byte, protowire.Type) {
	bits := w.bits()
	float := pick(w.Rand, 0, math.Copysign(0, -1), math.Inf(1), math.NaN(), w.NormFloat64())
	narrow := bits
	switch f.Kind() {
	case protoreflect.StringKind, protoreflect.BytesKind, protoreflect.MessageKind, protoreflect.GroupKind:
		return b, protowire.BytesType
	case protoreflect.FloatKind:
		return protowire.AppendFixed32(b, math.Float32bits(float32(float))), protowire.Fixed32Type
	case protoreflect.DoubleKind:
		return protowire.AppendFixed64(b, math.Float64bits(float)), protowire.Fixed64Type
	case protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind:
		return protowire.AppendFixed32(b, uint32(bits)), protowire.Fixed32Type
	case protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind:
		return protowire.AppendFixed64(b, bits), protowire.Fixed64Type
	case protoreflect.BoolKind:
		narrow = bits & 1
	case protoreflect.Int32Kind, protoreflect.EnumKind:
		narrow = uint64(int32(bits))
	case protoreflect.Uint32Kind, protoreflect.Sint32Kind:
		narrow = uint64(uint32(bits))
	}
	if w.rarely() {
		narrow = bits
	}
	return w.varint(b, narrow), protowire.VarintType
}

func (w writer) tag(b []byte, number protowire.Number, wire protowire.Type) []byte {
	return w.varint(b, protowire.EncodeTag(number, wire))
}

func (w writer) bytes(b, payload []byte) []byte {
	return append(w.varint(b, uint64(len(payload))), payload...)
}

func (w writer) varint(b []byte, v uint64) []byte {
	if b = protowire.AppendVarint(b, v); v < 1<<28 && w.rarely() {
		b[len(b)-1] |= 0x80
		b = append(b, 0)
	}
	return b
}
