package metadata

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tarn/tarn/internal/ids"
)

// catalog/TABLE holds a TablePointer, and namespaces/NAME the properties of a
// namespace that an engine has made in the built-in Iceberg catalog.
const (
	catalogPrefix    = root + "catalog/"
	namespacesPrefix = root + "namespaces/"
)

var (
	// ErrNoTable means that neither a table nor a topic has the name.
	ErrNoTable = errors.New("no such table")
	// ErrTableInUse means that a table's topic exists, or still has records for it.
	ErrTableInUse = errors.New("the table backs a topic")
)

// TablePointer says that a table has been made, and where it is.
type TablePointer struct {
	Name string `json:"-"`
	// Topic is zero for an engine's own table, which has a Folder in the bucket instead.
	Topic  ids.Topic `json:"topic,omitzero"`
	Folder string    `json:"folder,omitempty"`
	// Metadata names the current metadata file in the bucket, for the built-in catalog.
	Metadata string `json:"metadata,omitempty"`
	// Catalog is the outside catalog in which the table was made, and UUID the table's id there.
	Catalog string `json:"catalog,omitempty"`
	UUID    string `json:"uuid,omitempty"`

	revision int64
}

// HasTopic reports whether Tarn made the table.
func (p *TablePointer) HasTopic() bool { return p.Topic != ids.Topic{} }

// TablePointer reads a table's pointer, or returns ErrNoTable.
func (s *Store) TablePointer(ctx context.Context, name string) (p *TablePointer, err error) {
	p = &TablePointer{Name: name}
	if p.revision, err = s.getJSON(ctx, catalogPrefix+name, p); err == nil && p.revision == 0 {
		err = ErrNoTable
	}
	return p, err
}

// TablePointers lists the tables whose names start with prefix, in order.
func (s *Store) TablePointers(ctx context.Context, prefix string) ([]*TablePointer, error) {
	return listJSON(ctx, s, catalogPrefix, prefix, func(p *TablePointer, name string, revision int64) { p.Name, p.revision = name, revision })
}

// MoveTablePointer stores p, whose new files bear the object's id. It returns
// ErrConflict if the pointer has moved since p was read. A p that was not read
// makes a new table, which only a topic that exists can have.
func (w *Writer) MoveTablePointer(ctx context.Context, p *TablePointer, object ids.Object) error {
	conditions, ops, err := w.store.preparePointer(p)
	if err == nil {
		_, err = w.commit(ctx, "catalog", []ids.Object{object}, conditions, ops...)
	}
	return err
}

// PutTablePointer is MoveTablePointer for files that no collector takes. A new
// table without a topic claims its name, which must be free.
func (s *Store) PutTablePointer(ctx context.Context, p *TablePointer) error {
	conditions, ops, err := s.preparePointer(p)
	if err == nil {
		_, err = s.commit(ctx, "catalog", conditions, ops...)
	}
	return err
}

func (s *Store) preparePointer(p *TablePointer) ([]clientv3.Cmp, []clientv3.Op, error) {
	conditions := []clientv3.Cmp{unchanged(catalogPrefix+p.Name, p.revision)}
	ops := []clientv3.Op{putJSON(catalogPrefix+p.Name, p)}
	switch {
	case p.revision != 0:
		return conditions, ops, nil
	case !p.HasTopic():
		return append(conditions, unchanged(claimsPrefix+p.Name, 0)), append(ops, putJSON(claimsPrefix+p.Name, claim{})), nil
	case s.TopicByID(p.Topic) == nil:
		return nil, nil, ErrNoTopic
	default:
		return append(conditions, exists(topicKey(p.Topic))), ops, nil
	}
}

// RenameTable gives a table without a topic another name. It returns
// ErrConflict if that is taken, or if the pointer has moved since p was read.
func (s *Store) RenameTable(ctx context.Context, p *TablePointer, to string) error {
	conditions, ops, err := s.preparePointer(&TablePointer{Name: to, Folder: p.Folder, Metadata: p.Metadata})
	if err == nil {
		_, err = s.commit(ctx, "catalog", append(conditions, unchanged(catalogPrefix+p.Name, p.revision)),
			append(ops, clientv3.OpDelete(catalogPrefix+p.Name), clientv3.OpDelete(claimsPrefix+p.Name))...)
	}
	return err
}

// Namespace is one that an engine has made or given properties. Others exist while they have a table.
type Namespace struct {
	Name       string            `json:"-"`
	Properties map[string]string `json:"properties"`

	revision int64
}

// Stored reports whether etcd held the namespace when it was read.
func (n *Namespace) Stored() bool { return n.revision != 0 }

// Namespace reads a namespace, which has no properties if it is not stored.
func (s *Store) Namespace(ctx context.Context, name string) (n *Namespace, err error) {
	n = &Namespace{Name: name, Properties: map[string]string{}}
	n.revision, err = s.getJSON(ctx, namespacesPrefix+name, n)
	return n, err
}

// NamespaceNames lists the stored namespaces, in order.
func (s *Store) NamespaceNames(ctx context.Context) ([]string, error) {
	resp, err := s.get(ctx, namespacesPrefix, clientv3.WithPrefix(), clientv3.WithKeysOnly())
	if err != nil {
		return nil, err
	}
	names := make([]string, len(resp.Kvs))
	for i, kv := range resp.Kvs {
		names[i] = string(kv.Key[len(namespacesPrefix):])
	}
	return names, nil
}

// PutNamespace stores n, or returns ErrConflict if it has changed since it was read.
func (s *Store) PutNamespace(ctx context.Context, n *Namespace) error {
	_, err := s.commit(ctx, "catalog", []clientv3.Cmp{unchanged(namespacesPrefix+n.Name, n.revision)}, putJSON(namespacesPrefix+n.Name, n))
	return err
}

// DeleteNamespace forgets a namespace's properties.
func (s *Store) DeleteNamespace(ctx context.Context, name string) error {
	_, err := s.commit(ctx, "catalog", nil, clientv3.OpDelete(namespacesPrefix+name))
	return err
}

// listJSON decodes the values of the keys under folder whose names start with
// prefix, in order. place gives each its name and revision.
func listJSON[T any](ctx context.Context, s *Store, folder, prefix string, place func(value *T, name string, revision int64)) ([]*T, error) {
	resp, err := s.get(ctx, folder+prefix, clientv3.WithPrefix())
	if err != nil {
		return nil, err
	}
	values := make([]*T, len(resp.Kvs))
	for i, kv := range resp.Kvs {
		values[i] = new(T)
		if err := json.Unmarshal(kv.Value, values[i]); err != nil {
			return nil, fmt.Errorf("etcd key %s: %w", kv.Key, err)
		}
		place(values[i], string(kv.Key[len(folder):]), kv.ModRevision)
	}
	return values, nil
}
