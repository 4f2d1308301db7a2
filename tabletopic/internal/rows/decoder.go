package rows

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"maps"

	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/internal/pins"
	"github.com/tarn/tarn/internal/settings"
	"github.com/tarn/tarn/tabletopic/internal/codec"
	"github.com/tarn/tarn/tabletopic/internal/codec/jsondoc"
	"github.com/tarn/tarn/tabletopic/internal/keys"
	"github.com/tarn/tarn/tabletopic/internal/registry/schema"
)

const (
	// frameBytes is the registry's prefix: a zero, and a big-endian schema id.
	// Protobuf adds a count and that many message indexes, or a lone zero for the first.
	frameBytes = 5
	// cachedPlans bounds the plans that outlive a conversion.
	cachedPlans = 256
	// keyMisses bounds the ids that one conversion looks up in vain for keys: a
	// key that is a big-endian number begins with a zero too.
	keyMisses = 64
	// refusals bounds the ids and frames that are remembered as bad: garbage may have a new one in every record.
	refusals = 4096
)

// decoder finds the plan for each key and value, and applies it.
type decoder struct {
	options Options
	pins    []pins.Pin
	// answers are the registry's, in this conversion. The next one asks again,
	// because a schema that is unknown now may be registered by then.
	answers map[int32]answer
	misses  int
	plans   map[planKey]outcome
	// fixed is the plan of every value, in modes where they name none.
	fixed *outcome
	// recent spares a look-up when a value, or a key, has the frame of the one before.
	recent [2]*plan
	events events
	hasher keys.Hasher
}

type answer struct {
	schema *schema.Schema
	err    error
}

// planKey has the schema as well as its id, which an import may give to another.
type planKey struct {
	id     int32
	schema *schema.Schema
	prefix string
	isKey  bool
}

type outcome struct {
	plan *plan
	err  error
}

func newDecoder(o Options) (*decoder, error) {
	if o.Subject == "" {
		o.Subject = o.Topic + "-value"
	}
	d := &decoder{options: o, answers: map[int32]answer{}, plans: map[planKey]outcome{}, hasher: keys.Hasher{Write: o.Write}}
	switch o.Mode {
	case modeRaw:
	case modeJSON:
		var err error
		if d.pins, err = pins.Parse(o.Columns); err != nil {
			return nil, fmt.Errorf("tarn.table.columns: %w", err)
		}
		// A conversion replaces this with the table's columns.
		t, _ := new(jsondoc.Survey).Extend(codec.StructOf(), d.pins)
		d.fixed = &outcome{plan: newPlan(string(schema.JSON), jsondoc.New(t), nil, false)}
	case modeSchema, modeLatest:
		if o.Schemas == nil {
			return nil, fmt.Errorf("mode %s needs a schema registry", o.Mode)
		}
	default:
		return nil, fmt.Errorf("there is no mode %q", o.Mode)
	}
	return d, nil
}

// begin forgets what may have changed in the registry.
func (d *decoder) begin() {
	clear(d.answers)
	d.misses, d.recent = 0, [2]*plan{}
	if d.options.Mode == modeLatest {
		d.fixed = nil
	}
	if len(d.plans) > cachedPlans {
		clear(d.plans)
	}
}

// value decodes a value that is not null.
func (d *decoder) value(ctx context.Context, a *codec.Arena, data []byte) (decoded, error) {
	if err := checkSize(data); err != nil {
		return decoded{}, err
	}
	p, err := d.valuePlan(ctx, data)
	if err != nil {
		return decoded{}, err
	}
	return p.decode(a, data)
}

func checkSize(data []byte) error {
	if len(data) > limits.RowBytes {
		return unfitf("the value has %d bytes, and the limit for decoding is %d", len(data), limits.RowBytes)
	}
	return nil
}

func (d *decoder) valuePlan(ctx context.Context, data []byte) (*plan, error) {
	switch {
	case d.fixed != nil:
	case d.options.Mode == modeLatest:
		id, s, err := d.options.Schemas.Latest(ctx, d.options.Subject)
		switch {
		case schema.Permanent(err):
			d.fixed = &outcome{err: unfitf("%v", err)}
		case err != nil:
			return nil, fmt.Errorf("reading subject %q: %w", d.options.Subject, err)
		default:
			found := d.plan(planKey{id: id, schema: s}, []int{0}, d.options.Message)
			d.fixed = &found
		}
	case len(data) == 0:
		return nil, unfitf("the value is empty")
	case !framed(data):
		return nil, unfitf("the value does not begin with the schema registry's prefix: a zero byte and a 4-byte schema id")
	default:
		return d.framedPlan(ctx, data, 0)
	}
	return d.fixed.plan, d.fixed.err
}

// key decodes a key that names a schema. For others the plan is nil.
func (d *decoder) key(ctx context.Context, a *codec.Arena, data []byte) (decoded, error) {
	if d.options.Mode != modeSchema || !framed(data) || len(data) > limits.RowBytes {
		return decoded{}, nil
	}
	if known, asked := d.answers[frameID(data)]; known.err != nil || !asked && d.misses >= keyMisses {
		return decoded{}, nil
	}
	p, err := d.framedPlan(ctx, data, 1)
	if err != nil {
		if d.answers[frameID(data)].err != nil {
			d.misses++
		}
		return decoded{}, err
	}
	return p.decode(a, data)
}

func framed(data []byte) bool   { return len(data) >= frameBytes && data[0] == 0 }
func frameID(data []byte) int32 { return int32(binary.BigEndian.Uint32(data[1:])) }

// framedPlan serves values on side 0, and keys on side 1.
func (d *decoder) framedPlan(ctx context.Context, data []byte, side int) (*plan, error) {
	if p := d.recent[side]; p != nil && bytes.HasPrefix(data, p.prefix) {
		return p, nil
	}
	id := frameID(data)
	found, asked := d.answers[id]
	if !asked {
		if found.schema, found.err = d.options.Schemas.ByID(ctx, id); found.err != nil {
			if !schema.Permanent(found.err) {
				return nil, fmt.Errorf("reading schema %d: %w", id, found.err)
			}
			bad := unfitf("%v", found.err)
			bad.schemaID = codec.IntValue(int64(id))
			found.err = bad
			if len(d.answers) >= refusals {
				maps.DeleteFunc(d.answers, func(_ int32, a answer) bool { return a.err != nil })
			}
		}
		d.answers[id] = found
	}
	if found.err != nil {
		return nil, found.err
	}
	var room [limits.RowDepth]int
	indexes, size := room[:0], frameBytes
	if found.schema.Format == schema.Protobuf {
		if indexes, size = messageIndexes(indexes, data); size < 0 {
			return nil, unfitf("schema %d (%s): the message indexes after the schema id are malformed", id, schema.Protobuf)
		}
	}
	o, ok := d.plans[planKey{id, found.schema, string(data[:size]), side == 1}]
	if !ok {
		o = d.plan(planKey{id, found.schema, string(data[:size]), side == 1}, append([]int(nil), indexes...), "")
	}
	d.recent[side] = o.plan
	return o.plan, o.err
}

// messageIndexes also returns the size of the whole frame, or -1.
func messageIndexes(indexes []int, data []byte) ([]int, int) {
	count, n := binary.Varint(data[frameBytes:])
	if n <= 0 || count < 0 || count > limits.RowDepth {
		return nil, -1
	}
	size := frameBytes + n
	if count == 0 {
		return append(indexes, 0), size
	}
	for range count {
		index, n := binary.Varint(data[size:])
		if n <= 0 || index < 0 {
			return nil, -1
		}
		indexes, size = append(indexes, int(index)), size+n
	}
	return indexes, size
}

func (d *decoder) plan(key planKey, indexes []int, message string) outcome {
	o, ok := d.plans[key]
	if ok {
		return o
	}
	id, s := codec.IntValue(int64(key.id)), key.schema
	c, err := compile(s, indexes, message)
	if err == nil {
		o.plan = newPlan(string(s.Format), c, []byte(key.prefix), key.isKey)
		o.plan.schemaID, err = id, o.plan.typ.Check()
	}
	if err == nil && d.options.Write == settings.WriteDebezium && !key.isKey {
		o.plan.change, err = compileChange(s, o.plan)
	}
	if err != nil {
		o = outcome{err: (&plan{format: string(s.Format), schemaID: id}).unfit(err)}
		if len(d.plans) >= refusals {
			maps.DeleteFunc(d.plans, func(_ planKey, o outcome) bool { return o.err != nil })
		}
	}
	d.plans[key] = o
	return o
}
