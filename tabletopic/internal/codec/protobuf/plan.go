// Package protobuf is the codec for Protobuf messages.
//
// A descriptor is compiled once into a plan: a tree of messages, cut where a
// type recurs. The plan, as JSON, is the codec's description, so stored rows do
// not depend on how later releases would compile the same schema.
//
// A message is canonical if it has only known fields, in the order of their
// numbers, packed as declared, with implicit defaults left out. The shape has
// one entry for each message, in the order in which they begin on the wire.
// Zeros at its end are dropped, so a canonical record has none. All numbers are
// varints:
//
//	message  = 0                          canonical
//	         | length step… 1             else
//	step     = 0 length bytes             unknown fields
//	         | 2+2*field+packed           a single field
//	         | 2+2*field+packed from to   items of a list or map; to is 0 for "the rest", else 1 past the end
//
// A message that folds into one value (folds.go) is followed by what the value
// lacks. Spellings that no library writes, such as padded varints or a field
// that overrides itself, are decoded as Protobuf specifies and left to the patch.
package protobuf

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/tarn/tarn/tabletopic/internal/codec"
)

const planVersion = 1

// plan implements codec.Codec.
type plan struct {
	Version int      `json:"version"`
	Root    *message `json:"root"`
	Enums   []*enum  `json:"enums,omitempty"`

	typ     *codec.Type
	decoder decoder
}

type message struct {
	Name   string   `json:"name"`
	Fields []*field `json:"fields,omitempty"` // as declared, like the columns

	ordered []*field // by number
	dense   []*field // indexed by number, for the low ones
}

// label says how often a field occurs, and what its absence means.
type label string

const (
	implicit label = "implicit" // absent is the zero value, which is not written
	optional label = "optional" // absent is null
	entry    label = "entry"    // a map's key or value: absent is the zero value, which is written
	repeated label = "repeated"
	mapped   label = "map"
)

type field struct {
	Number protowire.Number  `json:"number"`
	Name   string            `json:"name"`
	Kind   protoreflect.Kind `json:"kind"` // the numbers of descriptor.proto
	Label  label             `json:"label"`
	Packed bool              `json:"packed,omitempty"`
	Oneof  int               `json:"oneof,omitempty"` // from 1
	Enum   int               `json:"enum,omitempty"`  // index in plan.Enums
	// Message is nil for a message that is kept encoded or as JSON.
	Message   *message `json:"message,omitempty"`
	Fold      fold     `json:"fold,omitempty"`
	Precision int      `json:"precision,omitempty"`
	Scale     int      `json:"scale,omitempty"`

	index      int
	wire       protowire.Type
	enum       *enum
	rivals     []*field // the members of its oneof, itself included
	list, must bool     // it has items; it is never null
}

type enum struct {
	Values []enumValue `json:"values"` // the first is the default

	names   map[int32][]byte
	numbers map[string]int32
}

type enumValue struct {
	Name   string `json:"name"`
	Number int32  `json:"number"`
}

// Load makes a codec from what Describe returned.
func Load(description []byte) (codec.Codec, error) {
	p := new(plan)
	err := json.Unmarshal(description, p)
	switch {
	case p.Version > planVersion:
		return nil, fmt.Errorf("Protobuf plan format %d is newer than this binary, which reads up to %d: upgrade Tarn", p.Version, planVersion) //nolint:staticcheck // a proper noun
	case err != nil:
		return nil, fmt.Errorf("reading a Protobuf plan: %w", err)
	case p.Root == nil:
		return nil, fmt.Errorf("reading a Protobuf plan: %w", codec.ErrShape)
	}
	return p.link()
}

func (p *plan) Type() *codec.Type { return p.typ }

func (p *plan) Describe() []byte {
	description, _ := json.Marshal(p) // a tree of strings and integers
	return description
}

// link derives all that the description leaves out.
func (p *plan) link() (codec.Codec, error) {
	for _, e := range p.Enums {
		e.names, e.numbers = map[int32][]byte{}, map[string]int32{}
		for _, v := range slices.Backward(e.Values) { // of aliases, the first name wins
			e.names[v.Number], e.numbers[v.Name] = []byte(v.Name), v.Number
		}
	}
	p.typ = p.linkMessage(p.Root)
	if err := p.typ.Check(); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *plan) linkMessage(m *message) *codec.Type {
	const denseNumbers = 256
	t := codec.StructOf()
	oneofs := map[int][]*field{}
	for i, f := range m.Fields {
		f.index, f.wire = i, wireType(f.Kind)
		f.list, f.must = f.Label == repeated || f.Label == mapped, f.Label != optional
		if f.Number < denseNumbers {
			m.dense = append(m.dense, make([]*field, max(0, int(f.Number)+1-len(m.dense)))...)
			m.dense[f.Number] = f
		}
		if f.Oneof > 0 {
			oneofs[f.Oneof] = append(oneofs[f.Oneof], f)
		}
		t.Fields = append(t.Fields, codec.Field{
			Name: f.Name, Key: fmt.Sprintf("%s#%d", m.Name, f.Number), Aliases: []string{f.Name}, Type: p.linkField(f),
		})
	}
	for _, f := range m.Fields {
		f.rivals = oneofs[f.Oneof]
	}
	m.ordered = slices.SortedFunc(slices.Values(m.Fields), func(a, b *field) int { return cmp.Compare(a.Number, b.Number) })
	return t
}

func (p *plan) linkField(f *field) *codec.Type {
	if f.Kind == protoreflect.EnumKind {
		f.enum = p.Enums[f.Enum]
	}
	t := scalarType(f.Kind)
	if f.Message != nil {
		t = p.linkMessage(f.Message)
	}
	t = f.foldedType(t)
	switch f.Label {
	case mapped:
		return codec.MapOf(t.Fields[0].Type, t.Fields[1].Type)
	case repeated:
		return codec.ListOf(t)
	default:
		return t
	}
}

func (m *message) field(number protowire.Number) *field {
	if int(number) < len(m.dense) {
		return m.dense[number]
	}
	if i, ok := slices.BinarySearchFunc(m.ordered, number, func(f *field, n protowire.Number) int { return cmp.Compare(f.Number, n) }); ok {
		return m.ordered[i]
	}
	return nil
}

func (f *field) nested() bool {
	return f.Kind == protoreflect.MessageKind || f.Kind == protoreflect.GroupKind
}

// numeric reports whether the field's items can be packed.
func (f *field) numeric() bool {
	return f.wire != protowire.BytesType && f.wire != protowire.StartGroupType
}

// count returns the number of items in the field's value.
func (f *field) count(v *codec.Value) int {
	if f.Label == mapped {
		return len(v.Items) / 2
	}
	return len(v.Items)
}
