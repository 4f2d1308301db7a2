package registry

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"sync"

	"github.com/google/uuid"

	"github.com/tarn/tarn/metadata"
	"github.com/tarn/tarn/objstore"
	"github.com/tarn/tarn/tabletopic/internal/registry/schema"
)

const documentVersion = 1

// document is a schema's object in the bucket. The package comment draws it.
type document struct {
	Version int `json:"version"`
	schema.Definition
	References []reference `json:"references,omitempty"`
	Metadata   *notes      `json:"metadata,omitempty"`

	once   sync.Once
	parsed *schema.Schema
	err    error
}

// reference names another schema by its place in the registry.
type reference struct {
	Name    string `json:"name"`
	Subject string `json:"subject"`
	Version int32  `json:"version"`
}

// notes are what users attach to a schema. Tarn only hands them back.
type notes struct {
	Tags       map[string][]string `json:"tags,omitempty"`
	Properties map[string]string   `json:"properties,omitempty"`
	Sensitive  []string            `json:"sensitive,omitempty"`
}

func (d *document) parse() (*schema.Schema, error) {
	d.once.Do(func() { d.parsed, d.err = schema.Parse(d.Definition) })
	return d.parsed, d.err
}

func objectName(object uuid.UUID) string { return "schemas/" + object.String() + ".json" }

func decodeDocument(raw []byte) (*document, error) {
	var head struct{ Version int }
	if err := json.Unmarshal(raw, &head); err != nil {
		return nil, err
	}
	if head.Version > documentVersion {
		return nil, fmt.Errorf("schema document format %d is newer than this binary, which reads up to %d: upgrade Tarn", head.Version, documentVersion)
	}
	d := new(document)
	return d, json.Unmarshal(raw, d)
}

// load returns a version's document. A missing or damaged object is a failure
// of the store, never an unknown schema.
func (r *Registry) load(ctx context.Context, v metadata.SchemaVersion) (*document, error) {
	if d, ok := r.documents.get(v.Object); ok {
		return d, nil
	}
	name := objectName(v.Object)
	raw, err := r.bucket.Get(ctx, name, 0, -1)
	if err == nil && sha256.Sum256(raw) != v.Digest {
		err = objstore.ErrCorrupt
	}
	var d *document
	if err == nil {
		d, err = decodeDocument(raw)
	}
	if err != nil {
		return nil, fmt.Errorf("reading schema %d from %s: %w", v.ID, name, err)
	}
	return r.documents.add(v.Object, d, len(raw)), nil
}

func (r *Registry) parsed(ctx context.Context, v metadata.SchemaVersion) (*schema.Schema, error) {
	d, err := r.load(ctx, v)
	if err != nil {
		return nil, err
	}
	return d.parse()
}
