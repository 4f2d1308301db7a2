package schema

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"github.com/jhump/protoreflect/v2/protoprint"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
)

// rootFile names a schema's own file, as Confluent's registry does.
const rootFile = "default"

func parseProto(d Definition) (protoreflect.FileDescriptor, error) {
	if strings.TrimSpace(d.Text) == "" {
		return nil, errors.New("it is empty")
	}
	find := func(name string) (protocompile.SearchResult, error) {
		if name == rootFile {
			return protoFile(name, d.Text)
		}
		// Some clients register the built-in files as references. Two copies of
		// one would clash, so the built-in one stands for both.
		if found, ok := builtinProto(name); ok {
			return found, nil
		}
		for _, imp := range d.Imports {
			if imp.Name == name {
				return protoFile(name, imp.Text)
			}
		}
		return protocompile.SearchResult{}, fmt.Errorf("import %q is neither built in nor among the schema's references", name)
	}
	c := protocompile.Compiler{Resolver: protocompile.ResolverFunc(find), MaxParallelism: 1}
	files, err := c.Compile(context.Background(), rootFile)
	if err != nil {
		return nil, err
	}
	// The compiler trusts a descriptor that it did not parse; the runtime does not.
	return rebuild(files[0], new(protoregistry.Files))
}

func rebuild(file protoreflect.FileDescriptor, done *protoregistry.Files) (protoreflect.FileDescriptor, error) {
	if built, err := done.FindFileByPath(file.Path()); err == nil {
		return built, nil
	}
	for i := range file.Imports().Len() {
		if _, err := rebuild(file.Imports().Get(i).FileDescriptor, done); err != nil {
			return nil, err
		}
	}
	built, err := protodesc.NewFile(protodesc.ToFileDescriptorProto(file), done)
	if err != nil {
		return nil, err
	}
	return built, done.RegisterFile(built)
}

// protoFile reads source text, or the base64 descriptor that clients without a
// Protobuf printer send.
func protoFile(name, text string) (protocompile.SearchResult, error) {
	if file, ok := decodeDescriptor(text); ok {
		file.Name, file.SourceCodeInfo = &name, nil
		eachMessage(file.GetMessageType(), fillDefaults)
		return protocompile.SearchResult{Proto: file}, nil
	}
	if !strings.Contains(text, "map_entry") {
		return protocompile.SearchResult{Source: strings.NewReader(text)}, nil
	}
	// Confluent's Java client spells out the messages behind maps, which protoc
	// forbids in source. As a descriptor the same file is valid.
	handler := reporter.NewHandler(nil)
	tree, err := parser.Parse(name, strings.NewReader(text), handler)
	if err != nil {
		return protocompile.SearchResult{}, err
	}
	parsed, err := parser.ResultFromAST(tree, false, handler)
	if err != nil {
		return protocompile.SearchResult{}, err
	}
	file := parsed.FileDescriptorProto()
	eachMessage(file.GetMessageType(), interpretMapEntry)
	return protocompile.SearchResult{Proto: file}, nil
}

// fillDefaults adds what generated code leaves out of its descriptors, and the
// compiler expects.
func fillDefaults(m *descriptorpb.DescriptorProto) {
	for _, f := range m.GetField() {
		f.Label = f.GetLabel().Enum()
		if f.JsonName == nil {
			f.JsonName = proto.String(defaultJSONName(f.GetName()))
		}
	}
}

func interpretMapEntry(m *descriptorpb.DescriptorProto) {
	for i, o := range m.GetOptions().GetUninterpretedOption() {
		if len(o.GetName()) == 1 && o.GetName()[0].GetNamePart() == "map_entry" {
			m.Options.MapEntry = proto.Bool(o.GetIdentifierValue() == "true")
			m.Options.UninterpretedOption = slices.Delete(m.Options.UninterpretedOption, i, i+1)
			return
		}
	}
}

func eachMessage(messages []*descriptorpb.DescriptorProto, fn func(*descriptorpb.DescriptorProto)) {
	for _, m := range messages {
		fn(m)
		eachMessage(m.GetNestedType(), fn)
	}
}

func decodeDescriptor(text string) (*descriptorpb.FileDescriptorProto, bool) {
	raw, err := base64.StdEncoding.DecodeString(strings.TrimSpace(text))
	file := new(descriptorpb.FileDescriptorProto)
	return file, err == nil && proto.Unmarshal(raw, file) == nil
}

// serialized returns a Protobuf schema as a base64 FileDescriptorProto.
func (s *Schema) serialized() string {
	return base64.StdEncoding.EncodeToString(marshal(protodesc.ToFileDescriptorProto(s.Proto)))
}

func marshal(m proto.Message) []byte {
	raw, _ := proto.MarshalOptions{Deterministic: true, AllowPartial: true}.Marshal(m) // descriptors are proto2: nothing can be invalid
	return raw
}

// protoSource turns a descriptor into source for people to read. Records name
// their message by position, so the source must compile to the same descriptor;
// if it does not, the descriptor stays.
func (s *Schema) protoSource() string {
	if _, ok := decodeDescriptor(s.Text); !ok {
		return s.Text
	}
	// A map declares a hidden message where it stands, so fields may have to come last.
	fieldsLast := func(a, b protoprint.Element) bool {
		return a.Kind() != protoprint.KindField && b.Kind() == protoprint.KindField
	}
	for _, printer := range []*protoprint.Printer{{Compact: true}, {Compact: true, CustomSortFunction: fieldsLast}} {
		d := s.Definition
		var err error
		if d.Text, err = printer.PrintProtoToString(s.Proto); err != nil {
			continue
		}
		if again, err := parseProto(d); err == nil && normalProto(again) == normalProto(s.Proto) {
			return d.Text
		}
	}
	return strings.TrimSpace(s.Text)
}

// normalProto keeps the order of messages, on which records depend.
func normalProto(fd protoreflect.FileDescriptor) string {
	file := protodesc.ToFileDescriptorProto(fd)
	if len(file.GetPublicDependency()) == 0 {
		slices.Sort(file.Dependency)
	}
	eachMessage(file.GetMessageType(), func(m *descriptorpb.DescriptorProto) {
		slices.SortFunc(m.Field, func(a, b *descriptorpb.FieldDescriptorProto) int {
			return cmp.Compare(a.GetNumber(), b.GetNumber())
		})
		for _, f := range m.GetField() {
			if f.GetJsonName() == defaultJSONName(f.GetName()) {
				f.JsonName = nil
			}
		}
	})
	for _, f := range file.GetExtension() {
		f.JsonName = nil
	}
	// Custom options are parsed values if they came from source and unknown
	// fields if from a descriptor. A round trip makes them all unknown.
	plain := new(descriptorpb.FileDescriptorProto)
	if (proto.UnmarshalOptions{Resolver: new(protoregistry.Types)}).Unmarshal(marshal(file), plain) != nil {
		plain = file
	}
	return string(marshal(plain))
}

func defaultJSONName(name string) string {
	words := strings.Split(name, "_")
	for i, w := range words {
		if i > 0 && w != "" {
			words[i] = strings.ToUpper(w[:1]) + w[1:]
		}
	}
	return strings.Join(words, "")
}
