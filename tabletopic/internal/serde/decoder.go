package serde

import (
	"context"
	"fmt"
	"strings"

	"github.com/tarn/tarn/internal/access"
	"github.com/tarn/tarn/internal/api"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/metadata"
	"github.com/tarn/tarn/tabletopic/internal/registry/schema"
)

var errTooManySchemas = fmt.Errorf("the page has more than %d schemas: ask for fewer records", limits.APISchemas)

// guarded is a registry whose schemas ACLs protect, which an outside one is not.
type guarded interface {
	Shows(caller access.Caller, id int32) bool
}

// Decoder returns what shows the keys and values of one page of a topic. Bytes
// that it cannot decode are shown as they are, with the reason.
func (s Serde) Decoder(topic *metadata.Topic) func(ctx context.Context, data []byte, isKey bool) *api.Payload {
	d := &decoder{Serde: s, topic: topic, schemas: map[int32]answer{}, formats: map[string]*format{}}
	return func(ctx context.Context, data []byte, isKey bool) *api.Payload {
		decoded, err := d.decode(ctx, data, isKey)
		if decoded != nil {
			return decoded
		}
		plain := api.NewPayload(data)
		// A key that is a big-endian number begins with a zero too.
		if err != nil && !isKey {
			plain.Error = err.Error()
		}
		return plain
	}
}

// decoder remembers the registry's answers for one page.
type decoder struct {
	Serde
	topic   *metadata.Topic
	newest  *answer
	schemas map[int32]answer
	// formats are by the prefix that names them.
	formats map[string]*format
	// keyMisses counts the ids that keys seemed to have, and the registry had not.
	keyMisses int
	// written is the size of the JSON so far.
	written int
}

type answer struct {
	id     int32
	schema *schema.Schema
	err    error
}

// decode returns neither for bytes that have no schema.
func (d *decoder) decode(ctx context.Context, data []byte, isKey bool) (*api.Payload, error) {
	if data != nil && !isKey && bare(d.topic) {
		if d.newest == nil {
			d.newest = new(answer)
			d.newest.id, d.newest.schema, d.newest.err = d.latest(ctx, d.topic)
		}
		return d.show(*d.newest, "", nil, d.topic.Settings.Table.Message, data)
	}
	id, body, err := header.DecodeID(data)
	if err != nil {
		return nil, nil
	}
	found := d.byID(ctx, int32(id), isKey)
	var indexes []int
	if found.err == nil && found.schema.Format == schema.Protobuf {
		if indexes, body, err = header.DecodeIndex(body, limits.RowDepth); err != nil {
			return nil, fmt.Errorf("schema %d: the message indexes after the schema id are malformed", id)
		}
	}
	return d.show(found, string(data[:len(data)-len(body)]), indexes, "", body)
}

func (d *decoder) show(found answer, prefix string, indexes []int, message string, body []byte) (_ *api.Payload, err error) {
	f := d.formats[prefix]
	switch {
	case found.err != nil:
		return nil, found.err
	case len(body) > limits.APIDecodedBytes:
		return nil, fmt.Errorf("it has %d bytes, and the limit for decoding is %d", len(body), limits.APIDecodedBytes)
	case d.written > limits.APIDecodedPageBytes:
		return nil, fmt.Errorf("the page is past %d bytes of JSON: ask for fewer records", limits.APIDecodedPageBytes)
	case f == nil && len(d.formats) >= limits.APISchemas:
		return nil, errTooManySchemas
	case f == nil:
		if f, err = newFormat(found.schema, indexes, message); err != nil {
			refused := err
			f = &format{toJSON: func([]byte) ([]byte, error) { return nil, refused }}
		}
		d.formats[prefix] = f
	}
	text, err := f.toJSON(body)
	if err != nil {
		return nil, fmt.Errorf("schema %d (%s): %.1000s", found.id, found.schema.Format, err)
	}
	d.written += len(text)
	return &api.Payload{Format: strings.ToLower(string(found.schema.Format)), Text: string(text), SchemaID: found.id}, nil
}

func (d *decoder) byID(ctx context.Context, id int32, isKey bool) answer {
	found, asked := d.schemas[id]
	if asked {
		return found
	}
	if len(d.schemas)-d.keyMisses >= limits.APISchemas || isKey && d.keyMisses >= limits.APISchemas {
		return answer{err: errTooManySchemas}
	}
	found.id = id
	found.schema, found.err = d.Source.ByID(ctx, id)
	if registry, ok := d.Source.(guarded); ok && found.err == nil && !registry.Shows(access.From(ctx), id) {
		found.err = fmt.Errorf("%s is not allowed Describe on the topic of any subject that has schema %d", access.From(ctx).Principal(), id)
	}
	if d.schemas[id] = found; found.err != nil && isKey {
		d.keyMisses++
	}
	return found
}
