package serde

import (
	"bytes"
	"encoding/json"
	"errors"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/tarn/tarn/tabletopic/internal/codec"
	"github.com/tarn/tarn/tabletopic/internal/codec/jsondoc"
	"github.com/tarn/tarn/tabletopic/internal/codec/protobuf"
	"github.com/tarn/tarn/tabletopic/internal/registry/schema"
)

// format is one schema's way between bytes, without the registry's prefix, and JSON.
type format struct {
	toJSON, fromJSON func([]byte) ([]byte, error)
}

func newFormat(s *schema.Schema, indexes []int, message string) (*format, error) {
	switch s.Format {
	case schema.Avro:
		return avroFormat(s)
	case schema.Protobuf:
		return protobufFormat(s, indexes, message)
	}
	c, err := jsondoc.Compile(s.JSON, s.Text)
	if err != nil {
		return nil, err
	}
	// A document is held to what a table would ask of it. The library's full
	// validation has no bound on its time.
	return &format{toJSON: compact, fromJSON: bounded(c, compact)}, nil
}

// bounded lets the table's codec go first. It limits what a few bytes can
// unfold to, which the libraries do not, and names the field at fault.
func bounded(c codec.Codec, convert func([]byte) ([]byte, error)) func([]byte) ([]byte, error) {
	return func(data []byte) ([]byte, error) {
		if _, _, err := c.Decode(new(codec.Arena), data); err != nil {
			return nil, err
		}
		return convert(data)
	}
}

func protobufFormat(s *schema.Schema, indexes []int, name string) (*format, error) {
	descriptor, err := protobuf.Message(s.Proto, indexes, name)
	if err != nil {
		return nil, err
	}
	c, err := protobuf.Compile(s.Proto, indexes, name)
	if err != nil {
		return nil, err
	}
	return &format{
		toJSON: bounded(c, func(data []byte) ([]byte, error) {
			message := dynamicpb.NewMessage(descriptor)
			if err := proto.Unmarshal(data, message); err != nil {
				return nil, err
			}
			text, err := protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}.Marshal(message)
			if err != nil {
				return nil, err
			}
			return compact(text) // the library varies its spacing on purpose
		}),
		fromJSON: func(text []byte) ([]byte, error) {
			message := dynamicpb.NewMessage(descriptor)
			if err := protojson.Unmarshal(text, message); err != nil {
				return nil, err
			}
			return proto.MarshalOptions{Deterministic: true}.Marshal(message)
		},
	}, nil
}

func compact(text []byte) ([]byte, error) {
	var out bytes.Buffer
	if json.Compact(&out, text) != nil {
		return nil, errors.New("it is not JSON")
	}
	return out.Bytes(), nil
}
