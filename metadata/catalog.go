package metadata

import (
	"context"
	"errors"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/internal/settings"
)

// catalog/TABLE holds a TablePointer of the built-in Iceberg catalog.
const catalogPrefix = root + "catalog/"

var (
	// ErrNoTable means that neither a table nor a topic has the name.
	ErrNoTable = errors.New("no such table")
	// ErrTableInUse means that a table's topic exists, or still has records for it.
	ErrTableInUse = errors.New("the table backs a topic")
)

// TablePointer says which metadata file is a table's current one.
type TablePointer struct {
	Name  string    `json:"-"`
	Topic ids.Topic `json:"topic"`
	// Metadata is the file's name in the bucket.
	Metadata string `json:"metadata"`

	revision int64
}

// TablePointer reads a table's pointer, or returns ErrNoTable.
func (s *Store) TablePointer(ctx context.Context, name string) (p *TablePointer, err error) {
	p = &TablePointer{Name: name}
	if p.revision, err = s.getJSON(ctx, catalogPrefix+name, p); err == nil && p.revision == 0 {
		err = ErrNoTable
	}
	return p, err
}

// TableNames lists the catalog, in order.
func (s *Store) TableNames(ctx context.Context) ([]string, error) {
	resp, err := s.get(ctx, catalogPrefix, clientv3.WithPrefix(), clientv3.WithKeysOnly())
	if err != nil {
		return nil, err
	}
	names := make([]string, len(resp.Kvs))
	for i, kv := range resp.Kvs {
		names[i] = string(kv.Key[len(catalogPrefix):])
	}
	return names, nil
}

// MoveTablePointer stores p, whose new files bear the object's id. It returns
// ErrConflict if the pointer has moved since p was read. A p that was not read
// makes a new table, which only a topic that exists can have.
func (w *Writer) MoveTablePointer(ctx context.Context, p *TablePointer, object ids.Object) error {
	conditions := []clientv3.Cmp{unchanged(catalogPrefix+p.Name, p.revision)}
	if p.revision == 0 {
		if w.store.TopicByID(p.Topic) == nil {
			return ErrNoTopic
		}
		conditions = append(conditions, exists(topicKey(p.Topic)))
	}
	_, err := w.commit(ctx, "catalog", []ids.Object{object}, conditions, putJSON(catalogPrefix+p.Name, p))
	return err
}

// DropTable takes a table out of the catalog and frees its name, also if the
// name was claimed for a table that was never made. It returns the table's topic.
func (s *Store) DropTable(ctx context.Context, name string) (ids.Topic, error) {
	var held claim
	claimed, err := s.getJSON(ctx, claimsPrefix+name, &held)
	if err != nil {
		return held.Topic, err
	} else if claimed == 0 {
		return held.Topic, ErrNoTable
	}
	if pending, err := s.tablesPending(ctx, held.Topic); err != nil {
		return held.Topic, err
	} else if pending {
		return held.Topic, ErrTableInUse
	}

	// Dead letters that never came have a claim and no table, and go with their table.
	dead := name + settings.DeadLetterSuffix
	unused := []clientv3.Cmp{
		unchanged(catalogPrefix+dead, 0),
		clientv3.Compare(clientv3.Value(claimsPrefix+dead), "=", string(putJSON("", held).ValueBytes())),
	}
	_, err = s.commit(ctx, "catalog", []clientv3.Cmp{unchanged(claimsPrefix+name, claimed), unchanged(topicKey(held.Topic), 0)},
		clientv3.OpDelete(catalogPrefix+name),
		clientv3.OpDelete(claimsPrefix+name),
		clientv3.OpTxn(unused, []clientv3.Op{clientv3.OpDelete(claimsPrefix + dead)}, nil))
	if errors.Is(err, ErrConflict) {
		err = ErrTableInUse
	}
	return held.Topic, err
}
