package protobuf

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/tabletopic/internal/codec"
)

// Compile returns the codec for one of the file's messages: the one with the
// given name, with or without the package, or else the one at Confluent's
// message indexes. With neither, it is the first.
func Compile(file protoreflect.FileDescriptor, indexes []int, name string) (codec.Codec, error) {
	var md protoreflect.MessageDescriptor
	var err error
	if name = strings.TrimSpace(name); name != "" {
		md, err = messageNamed(file, name)
	} else {
		md, err = messageAt(file, indexes)
	}
	if err != nil {
		return nil, err
	}
	c := compiler{plan: &plan{Version: planVersion}, enums: map[protoreflect.FullName]int{}}
	if c.plan.Root, err = c.message(md); err != nil {
		return nil, err
	}
	return c.plan.link()
}

func messageNamed(file protoreflect.FileDescriptor, name string) (protoreflect.MessageDescriptor, error) {
	path := strings.TrimPrefix(strings.TrimPrefix(name, "."), string(file.Package())+".")
	var md protoreflect.MessageDescriptor
	siblings := file.Messages()
	for part := range strings.SplitSeq(path, ".") {
		if md = siblings.ByName(protoreflect.Name(part)); md == nil {
			return nil, fmt.Errorf("the Protobuf schema has no message %q", name)
		}
		siblings = md.Messages()
	}
	return md, nil
}

func messageAt(file protoreflect.FileDescriptor, indexes []int) (protoreflect.MessageDescriptor, error) {
	if len(indexes) == 0 {
		indexes = []int{0}
	}
	var md protoreflect.MessageDescriptor
	siblings := file.Messages()
	for _, i := range indexes {
		var all []protoreflect.MessageDescriptor
		for j := range siblings.Len() {
			all = append(all, siblings.Get(j))
		}
		// Clients that count in descriptors count the messages behind maps too.
		// Only one that counts in source text can point at such a message.
		if i >= 0 && i < len(all) && all[i].IsMapEntry() {
			all = slices.DeleteFunc(all, protoreflect.MessageDescriptor.IsMapEntry)
		}
		if i < 0 || i >= len(all) {
			return nil, fmt.Errorf("the Protobuf schema has no message at the indexes %v", indexes)
		}
		md, siblings = all[i], all[i].Messages()
	}
	return md, nil
}

type compiler struct {
	plan   *plan
	enums  map[protoreflect.FullName]int
	path   []protoreflect.FullName // the messages being compiled
	fields int
}

// message unrolls md. Its bounds only end a runaway early: Type.Check has the last word.
func (c *compiler) message(md protoreflect.MessageDescriptor) (*message, error) {
	if len(c.path) > limits.RowDepth+1 {
		return nil, codec.ErrTooDeep
	}
	if c.fields += md.Fields().Len(); c.fields > limits.SchemaColumns*limits.RowDepth {
		return nil, codec.ErrTooWide
	}
	c.path = append(c.path, md.FullName())
	defer func() { c.path = c.path[:len(c.path)-1] }()
	m := &message{Name: string(md.FullName())}
	for i := range md.Fields().Len() {
		f, err := c.field(md.Fields().Get(i))
		if err != nil {
			return nil, err
		}
		m.Fields = append(m.Fields, f)
	}
	return m, nil
}

func (c *compiler) field(fd protoreflect.FieldDescriptor) (f *field, err error) {
	f = &field{Number: fd.Number(), Name: string(fd.Name()), Kind: fd.Kind(), Label: implicit, Packed: fd.IsPacked()}
	switch {
	case fd.IsMap():
		f.Label = mapped
	case fd.IsList():
		f.Label = repeated
	case fd.ContainingMessage().IsMapEntry():
		f.Label = entry
	case fd.HasPresence():
		f.Label = optional
	}
	if o := fd.ContainingOneof(); o != nil && !o.IsSynthetic() {
		f.Oneof = o.Index() + 1
	}
	if fd.Enum() != nil {
		f.Enum = c.enum(fd.Enum())
	}
	md := fd.Message()
	if md == nil {
		return f, nil
	}
	if f.Fold = foldOf(md); f.Fold == foldDigits {
		if f.Precision, f.Scale = declaredDecimal(fd); f.Precision > 0 {
			f.Fold = foldDecimal
		}
	}
	if f.Fold.json() || slices.Contains(c.path, md.FullName()) {
		return f, nil
	}
	f.Message, err = c.message(md)
	return f, err
}

func (c *compiler) enum(ed protoreflect.EnumDescriptor) int {
	if i, ok := c.enums[ed.FullName()]; ok {
		return i
	}
	e := new(enum)
	for i := range ed.Values().Len() {
		v := ed.Values().Get(i)
		e.Values = append(e.Values, enumValue{string(v.Name()), int32(v.Number())})
	}
	c.enums[ed.FullName()], c.plan.Enums = len(c.plan.Enums), append(c.plan.Enums, e)
	return len(c.plan.Enums) - 1
}

// foldOf goes by a type's name, but checks its fields: a user may define a
// message of the same name.
func foldOf(md protoreflect.MessageDescriptor) fold {
	has := func(kinds ...protoreflect.Kind) bool {
		for i := range min(len(kinds), md.Fields().Len()) {
			if f := md.Fields().Get(i); int(f.Number()) != i+1 || f.Kind() != kinds[i] || f.IsList() || f.HasPresence() {
				return false
			}
		}
		return md.Fields().Len() == len(kinds)
	}
	if md.FullName() == "confluent.type.Decimal" && has(protoreflect.BytesKind, protoreflect.Uint32Kind, protoreflect.Int32Kind) {
		return foldDigits
	}
	switch md.ParentFile().Path() { // these files are built in, and cannot be replaced
	case "google/protobuf/timestamp.proto":
		return foldTimestamp
	case "google/protobuf/wrappers.proto":
		return foldWrapper
	case "google/protobuf/struct.proto":
		return map[protoreflect.Name]fold{"Struct": foldObject, "ListValue": foldArray, "Value": foldValue}[md.Name()]
	}
	return ""
}

// declaredDecimal reads the "precision" and "scale" parameters of the option
// confluent.field_meta. The precision is 0 if they make no Iceberg decimal.
func declaredDecimal(fd protoreflect.FieldDescriptor) (precision, scale int) {
	const fieldMeta, metaParams, paramKey, paramValue = 1088, 2, 1, 2
	options, _ := proto.Marshal(fd.Options())
	precision, scale = codec.MaxPrecision, -1
	for _, meta := range payloads(options, fieldMeta) {
		for _, param := range payloads(meta, metaParams) {
			n, err := strconv.Atoi(strings.TrimSpace(string(slices.Concat(payloads(param, paramValue)...))))
			if err != nil {
				continue
			}
			switch string(slices.Concat(payloads(param, paramKey)...)) {
			case "precision":
				precision = n
			case "scale":
				scale = n
			}
		}
	}
	if scale < 0 || scale > precision || precision > codec.MaxPrecision {
		return 0, 0
	}
	return precision, scale
}

func payloads(data []byte, number protowire.Number) (found [][]byte) {
	for len(data) > 0 {
		t, err := next(&data)
		if err != nil {
			break
		}
		if t.number == number && t.wire == protowire.BytesType {
			found = append(found, t.payload)
		}
	}
	return found
}
