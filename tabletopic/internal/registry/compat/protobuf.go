package compat

import (
	"fmt"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// protoReads applies the rules for updating a message type from Protobuf's
// language guide. Messages are matched by name and fields by number.
func protoReads(reader, writer protoreflect.FileDescriptor) []string {
	if reader.Package() != writer.Package() {
		return []string{fmt.Sprintf("the reader's package is %q and the writer's %q", reader.Package(), writer.Package())}
	}
	c := protoCheck{seen: map[protoreflect.FullName]bool{}}
	c.declared(reader.Messages(), writer.Messages())
	return c.reasons
}

type protoCheck struct {
	seen    map[protoreflect.FullName]bool
	reasons []string
}

func (c *protoCheck) fail(format string, args ...any) {
	c.reasons = append(c.reasons, fmt.Sprintf(format, args...))
}

func (c *protoCheck) declared(readers, writers protoreflect.MessageDescriptors) {
	for i := range writers.Len() {
		w := writers.Get(i)
		switch r := readers.ByName(w.Name()); {
		case w.IsMapEntry(): // named after its field, which may be renamed or removed
		case r == nil:
			c.fail("the reader has no message %s", w.FullName())
		default:
			c.message(r, w)
			c.declared(r.Messages(), w.Messages())
		}
	}
}

func (c *protoCheck) message(r, w protoreflect.MessageDescriptor) {
	if c.seen[w.FullName()] {
		return
	}
	c.seen[w.FullName()] = true
	for i := range w.Fields().Len() {
		wf := w.Fields().Get(i)
		rf := r.Fields().ByNumber(wf.Number())
		switch {
		case rf != nil:
			c.field(rf, wf)
		case wf.Cardinality() == protoreflect.Required:
			c.fail("the reader lacks the required field %s", label(wf))
		case oneof(wf) != nil && r.Oneofs().ByName(oneof(wf).Name()) != nil:
			c.fail("the reader's oneof %s lacks %s, and would seem unset", oneof(wf).Name(), label(wf))
		}
	}
	// Fields that share a oneof in the reader must exclude each other in the writer.
	first := map[protoreflect.OneofDescriptor]protoreflect.FieldDescriptor{}
	for i := range r.Fields().Len() {
		rf := r.Fields().Get(i)
		wf := w.Fields().ByNumber(rf.Number())
		if rf.Cardinality() == protoreflect.Required && (wf == nil || wf.Cardinality() != protoreflect.Required) {
			c.fail("the reader requires %s, and the writer does not", label(rf))
		}
		if wf == nil || oneof(rf) == nil {
			continue
		}
		if other := first[oneof(rf)]; other == nil {
			first[oneof(rf)] = wf
		} else if oneof(wf) == nil || oneof(wf) != oneof(other) {
			c.fail("the writer can set both %s and %s, which share the reader's oneof %s", label(other), label(wf), oneof(rf).Name())
		}
	}
}

func (c *protoCheck) field(r, w protoreflect.FieldDescriptor) {
	switch {
	case wireFamily(r.Kind()) != wireFamily(w.Kind()):
		c.fail("%s is %s in the reader and %s in the writer", label(w), typeName(r), typeName(w))
	case r.Message() == nil:
		// Repeated numbers may be packed, which a single field cannot read.
		if r.IsList() != w.IsList() && wireFamily(r.Kind()) != protoreflect.BytesKind {
			c.fail("%s is a number, and repeated in only one of the two", label(w))
		}
	case r.Message().FullName() != w.Message().FullName() && !r.IsMap() && !w.IsMap():
		c.fail("%s is %s in the reader and %s in the writer", label(w), typeName(r), typeName(w))
	default:
		c.message(r.Message(), w.Message()) // also reaches imported messages
	}
}

// wireFamily maps kinds that can read each other's values to one of them.
func wireFamily(k protoreflect.Kind) protoreflect.Kind {
	switch k {
	case protoreflect.Int32Kind, protoreflect.Uint32Kind, protoreflect.Uint64Kind, protoreflect.BoolKind, protoreflect.EnumKind:
		return protoreflect.Int64Kind
	case protoreflect.Sint32Kind:
		return protoreflect.Sint64Kind
	case protoreflect.Sfixed32Kind:
		return protoreflect.Fixed32Kind
	case protoreflect.Sfixed64Kind:
		return protoreflect.Fixed64Kind
	case protoreflect.StringKind:
		return protoreflect.BytesKind
	default:
		return k
	}
}

// oneof ignores the oneof that stands behind a proto3 "optional".
func oneof(f protoreflect.FieldDescriptor) protoreflect.OneofDescriptor {
	if o := f.ContainingOneof(); o != nil && !o.IsSynthetic() {
		return o
	}
	return nil
}

func label(f protoreflect.FieldDescriptor) string {
	return fmt.Sprintf("%s (number %d)", f.FullName(), f.Number())
}

func typeName(f protoreflect.FieldDescriptor) string {
	if f.Message() != nil {
		return string(f.Message().FullName())
	}
	return f.Kind().String()
}
