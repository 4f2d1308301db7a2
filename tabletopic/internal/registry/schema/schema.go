// Package schema parses Avro, Protobuf and JSON schemas. It does no I/O:
// whatever a schema refers to is built in or comes with its Definition.
package schema

import (
	"context"
	"errors"
	"fmt"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/twmb/avro"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/tarn/tarn/internal/limits"
)

// Format is a schema language, spelled as in the registry's API.
type Format string

// The formats.
const (
	Avro     Format = "AVRO"
	Protobuf Format = "PROTOBUF"
	JSON     Format = "JSON"
)

var (
	// ErrUnknown means that the registry answered, and has no such id or subject.
	ErrUnknown = errors.New("not in the schema registry")
	// ErrInvalid means that a schema's text cannot be used.
	ErrInvalid = errors.New("invalid schema")
)

// Permanent reports whether an error from a Source is a verdict on the schema.
// Any other error means that the registry cannot be read now: try again.
func Permanent(err error) bool { return errors.Is(err, ErrUnknown) || errors.Is(err, ErrInvalid) }

// Source is a registry as tables see it. It is safe for concurrent use.
type Source interface {
	// ByID returns the schema that a record's prefix names.
	ByID(ctx context.Context, id int32) (*Schema, error)
	// Latest returns the subject's newest version that is not deleted.
	Latest(ctx context.Context, subject string) (id int32, s *Schema, err error)
}

// Definition is all that is needed to parse a schema again without a registry.
type Definition struct {
	Format Format `json:"format"`
	Text   string `json:"text"`
	// Imports holds everything that Text refers to, directly or not, each
	// after those that it refers to itself.
	Imports []Import `json:"imports,omitempty"`
}

// Import is a schema under the name by which another refers to it.
type Import struct {
	Name string `json:"name"`
	Text string `json:"text"`
}

// Size is the length of the text and of all imports.
func (d Definition) Size() int {
	n := len(d.Text)
	for _, imp := range d.Imports {
		n += len(imp.Name) + len(imp.Text)
	}
	return n
}

// Schema is a parsed Definition, and immutable. Format says which of Avro,
// Proto and JSON is set.
type Schema struct {
	Definition
	Avro  *avro.Schema
	Proto protoreflect.FileDescriptor
	JSON  *jsonschema.Schema
}

// Parse checks and compiles d. Every error wraps ErrInvalid.
func Parse(d Definition) (*Schema, error) {
	s := &Schema{Definition: d}
	var err error
	switch {
	case len(d.Imports) > limits.SchemaImports:
		err = fmt.Errorf("it refers to more than %d others", limits.SchemaImports)
	case d.Size() > limits.SchemaTotalBytes:
		err = fmt.Errorf("with its references it has %d bytes, and the limit is %d", d.Size(), limits.SchemaTotalBytes)
	case d.Format == Avro:
		s.Avro, err = parseAvro(d)
	case d.Format == Protobuf:
		s.Proto, err = parseProto(d)
	case d.Format == JSON:
		s.JSON, err = parseJSON(d)
	default:
		err = fmt.Errorf("the type %q is not AVRO, PROTOBUF or JSON", d.Format)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return s, nil
}

// Tidy returns the text to store. It keeps the author's order, which decides
// the order of a table's columns.
func (s *Schema) Tidy() string {
	if s.Format == Protobuf {
		return s.protoSource()
	}
	return compactJSON(s.Text)
}

// Normal returns a form that is equal for texts that differ only in spelling:
// white space, comments, the order of keys, and how names are qualified. It is
// for comparing, not for parsing.
func (s *Schema) Normal() string {
	switch s.Format {
	case Avro:
		return normalAvro(s.Text)
	case Protobuf:
		return normalProto(s.Proto)
	default:
		return normalJSON(s.Text)
	}
}

// Portable returns the form for clients that cannot use the text as it is: Avro
// with its references written out, and Protobuf as a base64 descriptor.
func (s *Schema) Portable() (string, error) {
	switch s.Format {
	case Avro:
		whole, err := s.Avro.Root().Schema()
		if err != nil {
			return "", err
		}
		return whole.String(), nil
	case Protobuf:
		return s.serialized(), nil
	default:
		return s.Text, nil
	}
}

// Static is a Source with fixed contents.
type Static struct {
	IDs      map[int32]*Schema
	Subjects map[string]int32
}

// ByID implements Source.
func (s Static) ByID(_ context.Context, id int32) (*Schema, error) {
	if found, ok := s.IDs[id]; ok {
		return found, nil
	}
	return nil, fmt.Errorf("schema id %d is %w", id, ErrUnknown)
}

// Latest implements Source.
func (s Static) Latest(ctx context.Context, subject string) (int32, *Schema, error) {
	id, ok := s.Subjects[subject]
	if !ok {
		return 0, nil, fmt.Errorf("subject %q is %w", subject, ErrUnknown)
	}
	found, err := s.ByID(ctx, id)
	return id, found, err
}
