// Package serde turns records into JSON and back, for people, with the schemas
// of the registry. Tables do not depend on it: they keep bytes exactly.
package serde

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/tarn/tarn/internal/access"
	"github.com/tarn/tarn/internal/api"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/internal/settings"
	"github.com/tarn/tarn/metadata"
	"github.com/tarn/tarn/tabletopic/internal/registry/schema"
)

// Serde uses only the schemas that the context's caller could read from the registry.
type Serde struct {
	Source schema.Source
}

var header sr.ConfluentHeader

// Subject is where a topic's values have their schema.
func (Serde) Subject(topic *metadata.Topic) string {
	if bare(topic) {
		return cmp.Or(topic.Settings.Table.Subject, topic.Name+"-value")
	}
	return topic.Name + "-value"
}

// bare reports whether the topic's values have a schema, but no prefix that names it.
func bare(topic *metadata.Topic) bool { return topic.Settings.Table.Mode == settings.ModeLatest }

func (s Serde) latest(ctx context.Context, topic *metadata.Topic) (int32, *schema.Schema, error) {
	subject := s.Subject(topic)
	if err := access.From(ctx).Check(access.Describe, access.Subject(subject)); err != nil {
		return 0, nil, api.Errorf(http.StatusForbidden, "subject %q: %v", subject, err)
	}
	id, found, err := s.Source.Latest(ctx, subject)
	if schema.Permanent(err) {
		err = api.Errorf(http.StatusBadRequest, "%v: register the topic's schema first, as `tarn topic produce --schema FILE` does", err)
	}
	return id, found, err
}

// Encoder returns what writes JSON with the latest schema of the topic's subject.
func (s Serde) Encoder(ctx context.Context, topic *metadata.Topic) (func(json []byte) ([]byte, error), error) {
	id, found, err := s.latest(ctx, topic)
	if err != nil {
		return nil, err
	}
	var prefix []byte
	var indexes []int
	var message string
	if found.Format == schema.Protobuf {
		indexes = []int{0}
	}
	if bare(topic) {
		message = topic.Settings.Table.Message
	} else {
		prefix, _ = header.AppendEncode(nil, int(id), indexes) // it cannot fail
	}
	f, err := newFormat(found, indexes, message)
	if err != nil {
		return nil, api.Errorf(http.StatusBadRequest, "schema %d: %v", id, err)
	}
	return func(text []byte) ([]byte, error) {
		if len(text) > limits.APIDecodedBytes {
			return nil, fmt.Errorf("the value has %d bytes, and the limit for encoding is %d", len(text), limits.APIDecodedBytes)
		}
		data, err := f.fromJSON(text)
		if err != nil {
			return nil, fmt.Errorf("the value does not fit schema %d (%s): %.1000s", id, found.Format, err)
		}
		return slices.Concat(prefix, data), nil
	}, nil
}
