package jsondoc

import (
	"encoding/binary"

	"github.com/tarn/tarn/tabletopic/internal/codec"
)

// encoder follows a shape. After a fault it has no shape left.
type encoder struct {
	out, shape []byte
	// places are the positions and lengths of the values to take from overflow.
	places, overflow []byte
	broken           bool
}

// Encode implements codec.Codec.
func (c *Codec) Encode(dst []byte, v codec.Value, shape []byte) ([]byte, error) {
	e := encoder{out: dst, shape: shape}
	if c.root.Kind == codec.Struct && len(v.Items) > 0 {
		e.overflow = v.Items[len(v.Items)-1].Bytes
	}
	count := e.uint(&e.shape)
	e.places = e.shape
	for ; count > 0 && !e.broken; count-- {
		e.uint(&e.shape)
		e.uint(&e.shape)
	}
	if e.follow(c.root, &v, nil); e.broken {
		return nil, codec.ErrShape
	}
	return e.out, nil
}

func (e *encoder) fail() { e.broken, e.shape = true, nil }

func (e *encoder) uint(from *[]byte) uint64 {
	v, n := binary.Uvarint(*from)
	if n <= 0 {
		e.fail()
		return 0
	}
	*from = (*from)[n:]
	return v
}

// follow runs up to an opEnd, with v as the current value. In a map it has a key.
func (e *encoder) follow(n *node, v *codec.Value, key []byte) {
	items := v.Items
	for len(e.shape) > 0 {
		op := e.shape[0]
		e.shape = e.shape[1:]
		switch op {
		case opEnd:
			return
		case opValue:
			out, err := appendScalar(e.out, n, v, e.uint(&e.shape))
			if e.out = out; err != nil || !v.Set {
				e.fail()
			}
		case opKey:
			e.out = appendString(e.out, key, e.uint(&e.shape))
		case opField, opSelect:
			i := e.uint(&e.shape)
			if i >= uint64(min(len(n.fields), len(v.Items))) {
				e.fail()
				return
			}
			if op == opField {
				e.out = append(e.out, n.fields[i].quoted...)
			}
			e.follow(n.fields[i], &v.Items[i], nil)
		case opRun:
			items = e.run(n, items)
		case opOverflow:
			at, size := e.uint(&e.places), e.uint(&e.places)
			if at > uint64(len(e.overflow)) || size > uint64(len(e.overflow))-at {
				e.fail()
				return
			}
			e.out = append(e.out, e.overflow[at:at+size]...)
		default:
			e.out = append(e.out, op)
		}
	}
}

// run returns the items that are left.
func (e *encoder) run(n *node, items []codec.Value) []codec.Value {
	stride := 1
	if n.Kind == codec.Map {
		stride = 2
	}
	if n.elem == nil || len(e.shape) < 3 {
		e.fail()
		return nil
	}
	count, body := int(e.shape[0])<<16|int(e.shape[1])<<8|int(e.shape[2]), e.shape[3:]
	if count == 0 {
		count = len(items) / stride
	}
	if count == 0 || count*stride > len(items) {
		e.fail()
	}
	for ; count > 0 && !e.broken; count-- {
		e.shape = body
		e.follow(n.elem, &items[stride-1], items[0].Bytes)
		items = items[stride:]
	}
	return items
}
