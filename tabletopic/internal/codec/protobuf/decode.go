package protobuf

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/tabletopic/internal/codec"
)

// errOverride ends a first attempt that finds a field, a oneof or a map's key set twice.
var errOverride = errors.New("a field overrides an earlier one")

// step is a run of one field's items on the wire, or of unknown fields.
type step struct {
	field    *field
	packed   bool
	from, to int
	unknown  []byte
}

type decoder struct {
	arena *codec.Arena
	// merging is set for the second attempt, which follows Protobuf's rules for
	// overriding and keeps no shape.
	merging bool
	steps   []step // a stack: those of every message that is open
	script  []byte
}

func (p *plan) Decode(a *codec.Arena, data []byte) (codec.Value, []byte, error) {
	d := &p.decoder
	d.arena, d.merging, d.steps = a, false, d.steps[:0]
	start := len(a.Shape)
	v, err := d.message(p.Root, data)
	if errors.Is(err, errOverride) {
		d.merging, d.steps = true, d.steps[:0]
		v, err = d.message(p.Root, data)
		a.Shape = a.Shape[:start]
	}
	return v, bytes.TrimRight(a.Shape[start:], "\x00"), err
}

func (d *decoder) message(m *message, data []byte) (codec.Value, error) {
	a := d.arena
	v := a.Struct(len(m.Fields))
	first, mark := len(d.steps), len(a.Shape)
	a.Shape = append(a.Shape, 0)
	canonical := true
	for len(data) > 0 {
		if a.Full() || len(d.steps) > limits.RowValues {
			return v, codec.ErrTooMany
		}
		before := data
		t, err := next(&data)
		if err != nil {
			return v, err
		}
		f := m.field(t.number)
		packed := f != nil && f.list && f.numeric() && t.wire == protowire.BytesType
		if f == nil || t.wire != f.wire && !packed {
			canonical = false
			d.note(first, step{unknown: before[:len(before)-len(data)]})
			continue
		}
		s := step{field: f, packed: packed}
		if slot := &v.Items[f.index]; f.list {
			s.from = f.count(slot)
			err = d.items(f, slot, &t, packed)
			s.to = f.count(slot)
			canonical = canonical && packed == f.Packed && s.to > s.from
		} else {
			err = d.single(f, v.Items, &t)
			canonical = canonical && (f.Label != implicit || t.bits != 0 || len(t.payload) > 0)
		}
		if err != nil {
			return v, inField(f, err)
		}
		canonical = d.note(first, s) && canonical
	}
	for _, f := range m.Fields {
		slot := &v.Items[f.index]
		canonical = canonical && (slot.Set || f.Label != entry)
		if err := d.finish(f, slot); err != nil {
			return v, inField(f, err)
		}
	}
	if !canonical && !d.merging {
		d.describe(mark, d.steps[first:], v.Items)
	}
	d.steps = d.steps[:first]
	return v, nil
}

func inField(f *field, err error) error { return fmt.Errorf("%s: %w", f.Name, err) }

// note records a step of the message whose steps begin at first, and reports
// whether it is in canonical order.
func (d *decoder) note(first int, s step) bool {
	if len(d.steps) == first {
		d.steps = append(d.steps, s)
		return true
	}
	last := &d.steps[len(d.steps)-1]
	switch {
	case last.field != s.field || last.packed || s.packed:
		ordered := last.field != nil && s.field != nil && last.field.Number < s.field.Number
		d.steps = append(d.steps, s)
		return ordered
	case s.field == nil: // adjacent in the record
		last.unknown = last.unknown[:len(last.unknown)+len(s.unknown)]
	default:
		last.to = s.to
	}
	return true
}

// describe replaces the 0 at mark in the shape with the message's steps.
func (d *decoder) describe(mark int, steps []step, values []codec.Value) {
	b := d.script[:0]
	for _, s := range steps {
		if s.field == nil {
			b = protowire.AppendBytes(append(b, stepUnknown), s.unknown)
			continue
		}
		b = binary.AppendUvarint(b, stepField+2*uint64(s.field.index)+protowire.EncodeBool(s.packed))
		if s.field.list {
			to := s.to + 1
			if s.to == s.field.count(&values[s.field.index]) {
				to = 0 // so that lists of any length share a shape
			}
			b = binary.AppendUvarint(binary.AppendUvarint(b, uint64(s.from)), uint64(to))
		}
	}
	b = append(b, stepEnd)
	var length [binary.MaxVarintLen64]byte
	n := binary.PutUvarint(length[:], uint64(len(b)))
	d.script = slices.Insert(b, 0, length[:n]...)
	d.arena.Shape = slices.Replace(d.arena.Shape, mark, mark+1, d.script...)
}

func (d *decoder) single(f *field, values []codec.Value, t *token) (err error) {
	slot := &values[f.index]
	overrides := slot.Set
	for _, rival := range f.rivals {
		if rival != f && values[rival.index].Set {
			values[rival.index], overrides = codec.Value{}, true
		}
	}
	switch {
	case overrides && !d.merging:
		return errOverride
	case d.merging && f.nested():
		// To merge messages is to decode them joined. finish does that.
		*slot = codec.BytesValue(append(slot.Bytes, t.payload...))
	default:
		*slot, err = d.value(f, t)
	}
	return err
}

func (d *decoder) items(f *field, list *codec.Value, t *token, packed bool) error {
	a := d.arena
	if !packed {
		item, err := d.value(f, t)
		if err == nil && f.Label == mapped {
			a.Append(list, item.Items[0])
			item = item.Items[1]
		}
		a.Append(list, item)
		return err
	}
	for b := t.payload; len(b) > 0; {
		bits, n := consumeBits(f.wire, b)
		if n < 0 {
			return errors.New("not Protobuf: a packed number is cut short or malformed")
		}
		if a.Append(list, f.fromBits(a, bits)); a.Full() {
			return codec.ErrTooMany
		}
		b = b[n:]
	}
	return nil
}

func (d *decoder) value(f *field, t *token) (codec.Value, error) {
	switch {
	case f.numeric():
		return f.fromBits(d.arena, t.bits), nil
	case f.Fold.json():
		text, err := appendJSON(d.arena.Buffer(len(t.payload)), f.Fold, t.payload, 0)
		return codec.BytesValue(text), err
	case f.Message == nil:
		return f.fromBytes(t.payload)
	}
	v, err := d.message(f.Message, t.payload)
	if err != nil || f.Fold == "" {
		return v, err
	}
	return f.fold(d.arena, v.Items)
}

// finish gives a field its final value, once its message has ended.
func (d *decoder) finish(f *field, slot *codec.Value) (err error) {
	switch {
	case f.list:
		if slot.Set = true; f.Label == mapped && dropOverridden(slot) && !d.merging {
			return errOverride
		}
	case slot.Set && d.merging && f.nested():
		*slot, err = d.value(f, &token{payload: slot.Bytes})
	case !slot.Set && f.must:
		var zero token
		if f.enum != nil {
			zero.bits = uint64(f.enum.Values[0].Number)
		}
		mark := len(d.arena.Shape)
		*slot, err = d.value(f, &zero)
		d.arena.Shape = d.arena.Shape[:mark] // it is not on the wire
	}
	return err
}

type mapKey struct {
	number int64
	text   string
}

// dropOverridden keeps one entry for each key, with its last value.
func dropOverridden(m *codec.Value) bool {
	const few = 32 // items, which are quicker to compare than to hash
	items, kept := m.Items, 0
	var seen map[mapKey]int
	if len(items) > few {
		seen = make(map[mapKey]int, len(items)/2)
	}
	for i := 0; i < len(items); i += 2 {
		key, at := &items[i], 0
		if seen != nil {
			k := mapKey{key.Int, string(key.Bytes)}
			var ok bool
			if at, ok = seen[k]; !ok {
				at, seen[k] = kept, kept
			}
		} else {
			for at < kept && (items[at].Int != key.Int || !bytes.Equal(items[at].Bytes, key.Bytes)) {
				at += 2
			}
		}
		items[at], items[at+1] = *key, items[i+1]
		kept = max(kept, at+2)
	}
	m.Items = items[:kept]
	return kept < len(items)
}
