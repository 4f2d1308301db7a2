package rows

import (
	"errors"
	"fmt"
	"path"
	"runtime"
	"strings"

	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/tabletopic/internal/codec"
	"github.com/tarn/tarn/tabletopic/internal/codec/avro"
	"github.com/tarn/tarn/tabletopic/internal/codec/jsondoc"
	"github.com/tarn/tarn/tabletopic/internal/codec/protobuf"
	"github.com/tarn/tarn/tabletopic/internal/columns"
	"github.com/tarn/tarn/tabletopic/internal/debezium"
	"github.com/tarn/tarn/tabletopic/internal/registry/schema"
)

// plan is a schema, compiled for keys or for values.
type plan struct {
	format string
	codec  codec.Codec
	// schemaID is null in json mode.
	schemaID codec.Value
	// prefix is the registry's frame, which every record of the plan begins with.
	prefix []byte
	// typ is a struct of top-level columns. If boxed, its one field is the codec's value.
	typ   *codec.Type
	boxed bool
	// change is set if the records are change events in Avro.
	change *changePlan
}

func newPlan(format string, c codec.Codec, prefix []byte, isKey bool) *plan {
	p := &plan{format: format, codec: c, prefix: prefix, typ: c.Type()}
	switch {
	case isKey:
		p.typ, p.boxed = codec.StructOf(codec.Field{Name: columns.KeyName, Own: true, Type: p.typ}), true
	case p.typ.Kind != codec.Struct:
		p.typ, p.boxed = codec.StructOf(codec.Field{Name: "value", Type: p.typ}), true
	}
	return p
}

// compile makes the codec for a registered schema. A Protobuf message is chosen by indexes or by name.
func compile(s *schema.Schema, indexes []int, message string) (codec.Codec, error) {
	switch s.Format {
	case schema.Protobuf:
		return protobuf.Compile(s.Proto, indexes, message)
	case schema.Avro:
		return avro.Compile(s.Avro)
	default:
		return jsondoc.Compile(s.JSON, s.Text)
	}
}

// load makes the codec that a file describes.
func load(format string, description []byte) (codec.Codec, error) {
	switch schema.Format(format) {
	case schema.Protobuf:
		return protobuf.Load(description)
	case schema.Avro:
		return avro.Load(description)
	case schema.JSON:
		return jsondoc.Load(description)
	default:
		return nil, fmt.Errorf("unknown format %q", format)
	}
}

// decoded is a key or a value, as a struct of its plan's type.
type decoded struct {
	plan  *plan
	row   codec.Value
	shape []byte
}

func (p *plan) decode(a *codec.Arena, data []byte) (decoded, error) {
	v, shape, err := p.codec.Decode(a, data[len(p.prefix):])
	if err != nil {
		return decoded{}, p.unfit(err)
	}
	if p.boxed {
		box := a.Struct(1)
		box.Items[0], v = v, box
	}
	return decoded{plan: p, row: v, shape: shape}, nil
}

func (p *plan) encode(dst []byte, row codec.Value, shape []byte) ([]byte, error) {
	if p.boxed {
		row = row.Items[0]
	}
	return p.codec.Encode(append(dst, p.prefix...), row, shape)
}

// unfit is a verdict on a record: it cannot be a row, and trying again will not help.
type unfit struct {
	cause    string
	schemaID codec.Value
	truncate bool
}

func (u *unfit) Error() string { return u.cause }

// causeBytes bounds a dead letter's error.
const causeBytes = limits.KiB

// unfitf keeps the cause short and valid, though it may quote the record.
func unfitf(format string, args ...any) *unfit {
	cause := fmt.Sprintf(format, args...)
	return &unfit{cause: strings.ToValidUTF8(cause[:min(len(cause), causeBytes)], "?")}
}

func (p *plan) unfit(err error) error {
	u := unfitf("%v", err)
	if p.schemaID.Set {
		u = unfitf("schema %d (%s): %v", p.schemaID.Int, p.format, err)
	}
	u.schemaID, u.truncate = p.schemaID, errors.Is(err, debezium.ErrTruncate)
	return u
}

// survive, deferred, makes a verdict of a panic. The record would cause it again
// at every try and in every process, so it has to become a dead letter.
func survive(err *error) {
	if fault := recover(); fault != nil {
		*err = unfitf("a fault in Tarn, which is worth reporting: %v, in %s", fault, panicSite())
	}
}

// panicSite names the function that panicked, for one that is deferred.
func panicSite() string {
	var callers [16]uintptr
	const ownFrames = 3 // Callers, this, and the deferred function
	frames := runtime.CallersFrames(callers[:runtime.Callers(ownFrames, callers[:])])
	for {
		if frame, more := frames.Next(); !more || !strings.HasPrefix(frame.Function, "runtime.") {
			return fmt.Sprintf("%s, line %d", path.Base(frame.Function), frame.Line)
		}
	}
}

func asUnfit(err error) *unfit {
	u, _ := errors.AsType[*unfit](err)
	return u
}
