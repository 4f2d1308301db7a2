package protobuf

import (
	"encoding/binary"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tarn/tarn/tabletopic/internal/codec"
)

// The steps of a shape. The package comment draws them.
const (
	stepUnknown = iota
	stepEnd
	stepField
)

// encoder goes on after a fault, writing what it can, and reports it at the end.
type encoder struct {
	out    []byte
	shape  []byte
	broken bool
}

func (p *plan) Encode(dst []byte, v codec.Value, shape []byte) ([]byte, error) {
	e := encoder{out: dst, shape: shape}
	if e.message(p.Root, v.Items); e.broken {
		return dst, codec.ErrShape
	}
	return e.out, nil
}

// uint takes a number from b. Past the end, all are zero.
func (e *encoder) uint(b *[]byte) uint64 {
	v, n := binary.Uvarint(*b)
	if n <= 0 {
		e.broken, *b = e.broken || len(*b) > 0, nil
		return 0
	}
	*b = (*b)[n:]
	return v
}

func (e *encoder) bytes(b *[]byte) []byte {
	n := e.uint(b)
	if n > uint64(len(*b)) {
		e.broken = true
		return nil
	}
	taken := (*b)[:n]
	*b = (*b)[n:]
	return taken
}

func (e *encoder) message(m *message, values []codec.Value) {
	if len(values) != len(m.Fields) {
		e.broken = true
		return
	}
	if script := e.bytes(&e.shape); len(script) > 0 {
		e.replay(m, values, script)
		return
	}
	for _, f := range m.ordered {
		switch v := &values[f.index]; {
		case f.list:
			if len(v.Items) > 0 {
				e.items(f, v, 0, f.count(v), f.Packed)
			}
		case v.Set && (f.Label != implicit || !f.zero(v)):
			e.field(f, v)
		}
	}
}

func (f *field) zero(v *codec.Value) bool {
	if f.numeric() {
		return f.toBits(v) == 0
	}
	return len(v.Bytes) == 0
}

func (e *encoder) replay(m *message, values []codec.Value, script []byte) {
	for len(script) > 0 && !e.broken {
		switch op := e.uint(&script); {
		case op == stepEnd:
			return
		case op == stepUnknown:
			e.out = append(e.out, e.bytes(&script)...)
		case (op-stepField)/2 >= uint64(len(m.Fields)):
			e.broken = true
		default:
			f, packed := m.Fields[(op-stepField)/2], op%2 == 1
			v := &values[f.index]
			if !f.list {
				e.field(f, v)
				continue
			}
			count := uint64(f.count(v))
			from, to := e.uint(&script), e.uint(&script)
			if to == 0 {
				to = count + 1
			}
			if to--; from > to || to > count || packed && !f.numeric() {
				e.broken = true
				return
			}
			e.items(f, v, int(from), int(to), packed)
		}
	}
}

func (e *encoder) items(f *field, list *codec.Value, from, to int, packed bool) {
	if packed {
		e.out = append(protowire.AppendTag(e.out, f.Number, protowire.BytesType), 0)
		start := len(e.out)
		for i := from; i < to; i++ {
			e.out = appendBits(e.out, f.wire, f.toBits(&list.Items[i]))
		}
		e.out = closeBytes(e.out, start)
		return
	}
	for i := from; i < to; i++ {
		if f.Label == mapped {
			e.field(f, &codec.Value{Items: list.Items[2*i : 2*i+2]})
		} else {
			e.field(f, &list.Items[i])
		}
	}
}

func (e *encoder) field(f *field, v *codec.Value) {
	e.out = protowire.AppendTag(e.out, f.Number, f.wire)
	switch f.wire {
	case protowire.BytesType:
		e.out = append(e.out, 0)
		start := len(e.out)
		e.payload(f, v)
		e.out = closeBytes(e.out, start)
	case protowire.StartGroupType:
		e.payload(f, v)
		e.out = protowire.AppendTag(e.out, f.Number, protowire.EndGroupType)
	default:
		e.out = appendBits(e.out, f.wire, f.toBits(v))
	}
}

func (e *encoder) payload(f *field, v *codec.Value) {
	switch {
	case f.Fold.json():
		var ok bool
		e.out, ok = appendFromJSON(e.out, f.Fold, v.Bytes)
		e.broken = e.broken || !ok
	case f.Message == nil:
		e.out = append(e.out, v.Bytes...)
	case f.Fold == "":
		e.message(f.Message, v.Items)
	default:
		// The leftover follows the message's entry, and is needed first. A folded
		// message holds no others, so that entry is all there is to step over.
		at := e.shape
		e.bytes(&e.shape)
		var room [3]codec.Value
		values := f.unfold(e, v, room[:0])
		rest := e.shape
		e.shape = at
		e.message(f.Message, values)
		e.shape = rest
	}
}

// closeBytes fills in the length of out[start:], for which one byte was left before it.
func closeBytes(out []byte, start int) []byte {
	n := len(out) - start
	if n < 0x80 {
		out[start-1] = byte(n)
		return out
	}
	var length [binary.MaxVarintLen64]byte
	return slices.Replace(out, start-1, start, binary.AppendUvarint(length[:0], uint64(n))...)
}
