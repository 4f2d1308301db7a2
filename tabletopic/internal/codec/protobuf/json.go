package protobuf

import (
	"bytes"
	"encoding/json"
	"math"
	"strconv"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/tabletopic/internal/codec"
)

// The field numbers of google/protobuf/struct.proto. Its messages stand for
// JSON, and are stored as JSON, with keys in the order of the wire.
const (
	members                = 1 // of Struct and ListValue
	memberKey, memberValue = 1, 2

	valueNull, valueNumber, valueString, valueBool, valueObject, valueArray = 1, 2, 3, 4, 5, 6
)

func appendJSON(dst []byte, kind fold, data []byte, depth int) ([]byte, error) {
	if kind == foldValue {
		return appendJSONValue(dst, data, depth)
	}
	if depth >= limits.RowDepth {
		return dst, codec.ErrTooDeep
	}
	brackets := "[]"
	if kind == foldObject {
		brackets = "{}"
	}
	dst = append(dst, brackets[0])
	for start := len(dst); len(data) > 0; {
		t, err := next(&data)
		if err != nil {
			return dst, err
		}
		if t.number != members || t.wire != protowire.BytesType {
			continue
		}
		if len(dst) > start {
			dst = append(dst, ',')
		}
		if kind == foldObject {
			if dst, t.payload, err = appendJSONKey(dst, t.payload); err != nil {
				return dst, err
			}
		}
		if dst, err = appendJSONValue(dst, t.payload, depth+1); err != nil {
			return dst, err
		}
	}
	return append(dst, brackets[1]), nil
}

// appendJSONKey writes the key of a map's entry, and returns its encoded value.
func appendJSONKey(dst, entry []byte) (_, value []byte, err error) {
	var key []byte
	for len(entry) > 0 {
		switch t, err := next(&entry); {
		case err != nil:
			return dst, nil, err
		case t.wire != protowire.BytesType:
		case t.number == memberKey:
			key = t.payload
		case t.number == memberValue:
			value = t.payload
		}
	}
	dst, err = appendJSONString(dst, key)
	return append(dst, ':'), value, err
}

func appendJSONValue(dst, data []byte, depth int) ([]byte, error) {
	wires := [...]protowire.Type{
		valueNull: protowire.VarintType, valueNumber: protowire.Fixed64Type, valueString: protowire.BytesType,
		valueBool: protowire.VarintType, valueObject: protowire.BytesType, valueArray: protowire.BytesType,
	}
	var last token
	for len(data) > 0 {
		t, err := next(&data)
		if err != nil {
			return dst, err
		}
		if int(t.number) < len(wires) && t.wire == wires[t.number] {
			last = t
		}
	}
	switch last.number {
	case valueNumber:
		return appendJSONNumber(dst, math.Float64frombits(last.bits)), nil
	case valueString:
		return appendJSONString(dst, last.payload)
	case valueBool:
		return strconv.AppendBool(dst, last.bits != 0), nil
	case valueObject:
		return appendJSON(dst, foldObject, last.payload, depth)
	case valueArray:
		return appendJSON(dst, foldArray, last.payload, depth)
	}
	return append(dst, "null"...), nil
}

func appendJSONNumber(dst []byte, f float64) []byte {
	switch abs := math.Abs(f); {
	case math.IsNaN(f):
		return append(dst, `"NaN"`...)
	case math.IsInf(f, 1):
		return append(dst, `"Infinity"`...)
	case math.IsInf(f, -1):
		return append(dst, `"-Infinity"`...)
	case abs >= 1e21 || abs < 1e-6 && abs != 0:
		return strconv.AppendFloat(dst, f, 'e', -1, 64)
	}
	return strconv.AppendFloat(dst, f, 'f', -1, 64)
}

func appendJSONString(dst, text []byte) ([]byte, error) {
	if !utf8.Valid(text) {
		return dst, errNotUTF8
	}
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	for _, c := range text {
		switch {
		case c == '"' || c == '\\':
			dst = append(dst, '\\', c)
		case c < ' ':
			dst = append(dst, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		default:
			dst = append(dst, c)
		}
	}
	return append(dst, '"'), nil
}

// appendFromJSON is the inverse of appendJSON.
func appendFromJSON(dst []byte, kind fold, text []byte) ([]byte, bool) {
	r := jsonReader{in: json.NewDecoder(bytes.NewReader(text)), out: dst}
	if kind == foldValue {
		r.value(0)
	} else {
		r.token()
		r.members(kind == foldObject, 0)
	}
	return r.out, !r.broken
}

type jsonReader struct {
	in     *json.Decoder
	out    []byte
	broken bool
}

func (r *jsonReader) token() json.Token {
	t, err := r.in.Token()
	r.broken = r.broken || err != nil
	return t
}

func (r *jsonReader) open(number protowire.Number) int {
	r.out = append(protowire.AppendTag(r.out, number, protowire.BytesType), 0)
	return len(r.out)
}

func (r *jsonReader) members(object bool, depth int) {
	for r.broken = r.broken || depth > limits.RowDepth; !r.broken && r.in.More(); {
		member := r.open(members)
		if object {
			key, _ := r.token().(string)
			r.out = protowire.AppendString(protowire.AppendTag(r.out, memberKey, protowire.BytesType), key)
			value := r.open(memberValue)
			r.value(depth + 1)
			r.out = closeBytes(r.out, value)
		} else {
			r.value(depth + 1)
		}
		r.out = closeBytes(r.out, member)
	}
	r.token()
}

func (r *jsonReader) value(depth int) {
	switch t := r.token().(type) {
	case float64:
		r.out = protowire.AppendFixed64(protowire.AppendTag(r.out, valueNumber, protowire.Fixed64Type), math.Float64bits(t))
	case string:
		r.out = protowire.AppendString(protowire.AppendTag(r.out, valueString, protowire.BytesType), t)
	case bool:
		r.out = protowire.AppendVarint(protowire.AppendTag(r.out, valueBool, protowire.VarintType), protowire.EncodeBool(t))
	case json.Delim:
		number := protowire.Number(valueArray)
		if t == '{' {
			number = valueObject
		}
		start := r.open(number)
		r.members(t == '{', depth)
		r.out = closeBytes(r.out, start)
	default:
		r.out = append(protowire.AppendTag(r.out, valueNull, protowire.VarintType), 0)
	}
}
