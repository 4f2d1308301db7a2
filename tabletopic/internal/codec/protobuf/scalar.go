package protobuf

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/tarn/tarn/tabletopic/internal/codec"
)

// token is one field on the wire.
type token struct {
	number  protowire.Number
	wire    protowire.Type
	bits    uint64 // of a number
	payload []byte // of bytes or a group
}

var errNotUTF8 = errors.New("the string is not UTF-8")

// next takes one field from the front of data.
func next(data *[]byte) (t token, err error) {
	b := *data
	var n int
	if t.number, t.wire, n = protowire.ConsumeTag(b); n < 0 || t.number > protowire.MaxValidNumber {
		return t, errors.New("not Protobuf: a field's tag is malformed")
	}
	b = b[n:]
	switch t.wire {
	case protowire.BytesType:
		t.payload, n = protowire.ConsumeBytes(b)
	case protowire.StartGroupType:
		t.payload, n = protowire.ConsumeGroup(t.number, b)
	case protowire.VarintType, protowire.Fixed32Type, protowire.Fixed64Type:
		t.bits, n = consumeBits(t.wire, b)
	default:
		return t, fmt.Errorf("not Protobuf: field %d begins with wire type %d", t.number, t.wire)
	}
	if n < 0 {
		return t, fmt.Errorf("not Protobuf: field %d is cut short or malformed", t.number)
	}
	*data = b[n:]
	return t, nil
}

func consumeBits(wire protowire.Type, b []byte) (uint64, int) {
	switch wire {
	case protowire.Fixed32Type:
		bits, n := protowire.ConsumeFixed32(b)
		return uint64(bits), n
	case protowire.Fixed64Type:
		return protowire.ConsumeFixed64(b)
	default:
		return protowire.ConsumeVarint(b)
	}
}

func appendBits(dst []byte, wire protowire.Type, bits uint64) []byte {
	switch wire {
	case protowire.Fixed32Type:
		return protowire.AppendFixed32(dst, uint32(bits))
	case protowire.Fixed64Type:
		return protowire.AppendFixed64(dst, bits)
	default:
		return protowire.AppendVarint(dst, bits)
	}
}

func wireType(k protoreflect.Kind) protowire.Type {
	switch k {
	case protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind, protoreflect.FloatKind:
		return protowire.Fixed32Type
	case protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind, protoreflect.DoubleKind:
		return protowire.Fixed64Type
	case protoreflect.StringKind, protoreflect.BytesKind, protoreflect.MessageKind:
		return protowire.BytesType
	case protoreflect.GroupKind:
		return protowire.StartGroupType
	default:
		return protowire.VarintType
	}
}

// scalarType gives an unsigned integer the next type that holds all its values.
func scalarType(k protoreflect.Kind) *codec.Type {
	switch k {
	case protoreflect.BoolKind:
		return codec.Of(codec.Boolean)
	case protoreflect.Int32Kind, protoreflect.Sint32Kind, protoreflect.Sfixed32Kind:
		return codec.Of(codec.Int)
	case protoreflect.Int64Kind, protoreflect.Sint64Kind, protoreflect.Sfixed64Kind, protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		return codec.Of(codec.Long)
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return codec.DecimalOf(20, 0)
	case protoreflect.FloatKind:
		return codec.Of(codec.Float)
	case protoreflect.DoubleKind:
		return codec.Of(codec.Double)
	case protoreflect.StringKind, protoreflect.EnumKind:
		return codec.Of(codec.String)
	default:
		return codec.Of(codec.Binary)
	}
}

// fromBits narrows a number that is too wide for its field, as Protobuf specifies.
func (f *field) fromBits(a *codec.Arena, bits uint64) codec.Value {
	switch f.Kind {
	case protoreflect.BoolKind:
		return codec.BoolValue(bits != 0)
	case protoreflect.Int32Kind, protoreflect.Sfixed32Kind:
		return codec.IntValue(int64(int32(bits)))
	case protoreflect.Uint32Kind:
		return codec.IntValue(int64(uint32(bits)))
	case protoreflect.Sint32Kind:
		return codec.IntValue(protowire.DecodeZigZag(bits & math.MaxUint32))
	case protoreflect.Sint64Kind:
		return codec.IntValue(protowire.DecodeZigZag(bits))
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return a.Decimal(codec.Int128{Lo: bits})
	case protoreflect.FloatKind:
		return codec.FloatValue(float64(math.Float32frombits(uint32(bits))))
	case protoreflect.EnumKind:
		// A number that the schema does not name is spelled in digits, as no name can be.
		name, ok := f.enum.names[int32(bits)]
		if !ok {
			name = strconv.AppendInt(a.Buffer(11), int64(int32(bits)), 10)
		}
		return codec.BytesValue(name)
	default:
		return codec.IntValue(int64(bits))
	}
}

func (f *field) toBits(v *codec.Value) uint64 {
	switch f.Kind {
	case protoreflect.Sint32Kind, protoreflect.Sint64Kind:
		return protowire.EncodeZigZag(v.Int)
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return codec.ParseInt128(v.Bytes).Lo
	case protoreflect.FloatKind:
		return uint64(math.Float32bits(float32(v.Float())))
	case protoreflect.EnumKind:
		if number, ok := f.enum.numbers[string(v.Bytes)]; ok {
			return uint64(number)
		}
		number, _ := strconv.ParseInt(string(v.Bytes), 10, 32)
		return uint64(number)
	default:
		return uint64(v.Int)
	}
}

func (f *field) fromBytes(payload []byte) (codec.Value, error) {
	if f.Kind == protoreflect.StringKind && !utf8.Valid(payload) {
		return codec.Value{}, errNotUTF8
	}
	return codec.BytesValue(payload), nil
}
