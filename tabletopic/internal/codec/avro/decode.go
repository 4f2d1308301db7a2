package avro

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"unicode/utf8"

	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/tabletopic/internal/codec"
)

const dayMicros = 24 * 60 * 60 * 1_000_000

var errShort = errors.New("the data ends too early")

// decoder stops at its first fault: from then on every read gives zero.
type decoder struct {
	*plan
	arena   *codec.Arena
	data    []byte
	flags   byte
	skipped int
	err     error
	// path is the fields around the fault.
	path string
}

func (p *plan) Decode(a *codec.Arena, data []byte) (v codec.Value, shape []byte, err error) {
	if p.bare() {
		return codec.BytesValue(data), nil, nil
	}
	d := decoder{plan: p, arena: a, data: data}
	v = d.value(p.root)
	switch {
	case d.err != nil && d.path != "":
		return v, nil, fmt.Errorf("field %s: %w", d.path[1:], d.err)
	case d.err != nil:
		return v, nil, d.err
	case len(d.data) > 0:
		return v, nil, fmt.Errorf("%d bytes follow the value", len(d.data))
	case d.flags != 0:
		a.Shape = append(a.Shape, d.flags)
	}
	return v, a.Shape, nil
}

func (d *decoder) fail(err error) codec.Value {
	if d.err == nil {
		d.err, d.data = err, nil
	}
	return codec.Value{}
}

func (d *decoder) long() int64 {
	v, n := binary.Varint(d.data)
	if n == 0 {
		d.fail(errShort)
		return 0
	}
	if n < 0 {
		d.fail(errors.New("a number has more than 64 bits"))
		return 0
	}
	d.data = d.data[n:]
	return v
}

func (d *decoder) take(n int64) []byte {
	if n < 0 || n > int64(len(d.data)) {
		d.fail(fmt.Errorf("%w, or a length of %d is wrong", errShort, n))
		return nil
	}
	v := d.data[:n:n]
	d.data = d.data[n:]
	return v
}

func (d *decoder) little(n int64) uint64 {
	var b [8]byte
	copy(b[:], d.take(n))
	return binary.LittleEndian.Uint64(b[:])
}

// bytes reads a fixed, a bytes or a string.
func (d *decoder) bytes(t *definition) []byte {
	if t.Type == "fixed" {
		return d.take(int64(t.Size))
	}
	return d.take(d.long())
}

func (d *decoder) text() codec.Value {
	b := d.take(d.long())
	if !utf8.Valid(b) {
		return d.fail(errors.New("a string is not UTF-8"))
	}
	return codec.BytesValue(b)
}

// choice reads the index of one of n things.
func (d *decoder) choice(n int, what string) (int, bool) {
	i := d.long()
	if i < 0 || i >= int64(n) {
		d.fail(fmt.Errorf("there is no %s %d", what, i))
	}
	return int(i), d.err == nil
}

// block reads how many items follow, which is 0 at the end of a collection.
func (d *decoder) block() int64 {
	count := d.long()
	if count < 0 {
		d.flags |= sizedBlocks
		d.long()
		count = -count
	}
	if count < 0 || count > limits.RowValues {
		d.fail(codec.ErrTooMany)
		return 0
	}
	return count
}

func (d *decoder) value(n *node) codec.Value {
	switch n.op {
	case opBoolean:
		b := d.little(1)
		if b > 1 {
			return d.fail(fmt.Errorf("a boolean is %d", b))
		}
		return codec.IntValue(int64(b))
	case opInt:
		v := d.long()
		if v != int64(int32(v)) {
			return d.fail(fmt.Errorf("%d is too large for an int", v))
		}
		return codec.IntValue(v)
	case opLong:
		return codec.IntValue(d.long())
	case opFloat:
		return codec.FloatValue(float64(math.Float32frombits(uint32(d.little(4)))))
	case opDouble:
		return codec.IntValue(int64(d.little(8)))
	case opBytes:
		return codec.BytesValue(d.bytes(n.definition))
	case opString:
		return d.text()
	case opEnum:
		if i, ok := d.choice(len(n.symbols), "enum symbol"); ok {
			return codec.BytesValue(n.symbols[i])
		}
	case opRecord:
		return d.record(n)
	case opArray, opMap:
		return d.collection(n)
	case opOptional, opUnion:
		return d.union(n)
	case opRecursive:
		start := d.data
		d.skip(n.definition, 0)
		return codec.BytesValue(start[:len(start)-len(d.data)])
	case opNull:
	default:
		return d.logical(n)
	}
	return codec.Value{}
}

func (d *decoder) record(n *node) codec.Value {
	v := d.arena.Struct(len(n.children))
	for i, child := range n.children {
		if v.Items[i] = d.value(child); d.err != nil {
			d.path = "." + n.Members[i].Name + d.path
			break
		}
	}
	return v
}

func (d *decoder) union(n *node) codec.Value {
	i, ok := d.choice(len(n.children), "union branch")
	if !ok || n.slots[i] < 0 {
		return codec.Value{}
	}
	v := d.value(n.children[i])
	if n.op == opOptional {
		return v
	}
	fields := len(n.slots)
	if n.nullBranch() >= 0 {
		fields--
	}
	box := d.arena.Struct(fields)
	box.Items[n.slots[i]] = v
	return box
}

func (d *decoder) collection(n *node) codec.Value {
	v := codec.Value{Set: true}
	for count := d.block(); count > 0; count = d.block() {
		for ; count > 0 && d.err == nil; count-- {
			if n.op == opMap {
				d.arena.Append(&v, d.text())
			}
			if d.arena.Append(&v, d.value(n.children[0])); d.arena.Full() {
				return d.fail(codec.ErrTooMany)
			}
		}
	}
	if n.op == opMap && d.err == nil {
		if key, found := codec.RepeatedKey(&v); found {
			return d.fail(fmt.Errorf("a map has the key %.64q twice", key))
		}
	}
	return v
}

func (d *decoder) logical(n *node) codec.Value {
	switch n.op {
	case opDecimal:
		b := codec.Shortest(d.bytes(n.definition))
		if unscaled := codec.ParseInt128(b); len(b) <= 16 && unscaled.Fits(n.Precision) {
			return d.arena.Decimal(unscaled)
		}
		return d.fail(fmt.Errorf("a decimal has more than its %d digits", n.Precision))
	case opLongDecimal:
		b := codec.Shortest(d.bytes(n.definition))
		if len(b) > longestDecimal || n.Scale > 3*longestDecimal {
			return d.fail(fmt.Errorf("a decimal takes more than %d bytes", longestDecimal))
		}
		return codec.BytesValue(decimalText(b, n.Scale))
	case opUUID:
		text := d.bytes(n.definition)
		v, ok := codec.ParseUUID(d.arena, text)
		if !ok {
			return d.fail(fmt.Errorf("%.64q is not a UUID", text))
		}
		if bytes.ContainsAny(text, "ABCDEF") {
			d.flags |= upperUUIDs
		}
		return v
	case opTime:
		v := d.long()
		if v < 0 || v >= dayMicros/n.timeUnit() {
			return d.fail(fmt.Errorf("%d is not a time of day", v))
		}
		return codec.IntValue(v * n.timeUnit())
	case opMillis:
		// Clamped, not refused: the largest long is a common way to say "never".
		return codec.IntValue(min(max(d.long(), math.MinInt64/1000), math.MaxInt64/1000) * 1000)
	default:
		v := d.arena.Struct(3)
		for i := range v.Items {
			v.Items[i] = codec.IntValue(int64(d.little(4)))
		}
		return v
	}
}

// timeUnit is in microseconds.
func (n *node) timeUnit() int64 {
	if n.Type == "int" {
		return 1000
	}
	return 1
}

// skip passes a value of any depth that the limits allow.
func (d *decoder) skip(t *definition, depth int) {
	if d.skipped++; d.skipped > limits.RowValues {
		d.fail(codec.ErrTooMany)
	}
	if depth > limits.RecursionDepth {
		d.fail(fmt.Errorf("a recursive value is nested more than %d levels deep", limits.RecursionDepth))
	}
	if d.err != nil {
		return
	}
	switch t.Type {
	case "null":
	case "boolean":
		d.take(1)
	case "float":
		d.take(4)
	case "double":
		d.take(8)
	case "int", "long", "enum":
		d.long()
	case "bytes", "string", "fixed":
		d.bytes(t)
	case "union":
		if i, ok := d.choice(len(t.Members), "union branch"); ok {
			d.skip(&d.definitions[t.Members[i].Type], depth)
		}
	case "array", "map":
		flags := d.flags // these bytes are kept as they are
		for count := d.block(); count > 0; count = d.block() {
			for ; count > 0 && d.err == nil; count-- {
				if t.Type == "map" {
					d.take(d.long())
				}
				d.skip(&d.definitions[t.Members[0].Type], depth+1)
			}
		}
		d.flags = flags
	default:
		for _, m := range t.Members {
			d.skip(&d.definitions[m.Type], depth+1)
		}
	}
}
