package metadata

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"github.com/google/uuid"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tarn/tarn/internal/wire"
)

// The schema registry's keys. They hold no schema text.
//
//	schemas/head            the highest id ever used; every change rewrites it
//	schemas/subjects/NAME   a subject; the empty name holds the registry's settings
//
// A subject is one value, so that a change of any size is one operation:
//
//	format=1 level mode normalize count version…
//	version = number id deleted object[16] digest[32] normal[16] count id…
const (
	schemaHeadKey  = root + "schemas/head"
	subjectsPrefix = root + "schemas/subjects/"
	subjectFormat  = 1
)

// Schemas is the schema registry at one moment. It is immutable. The zero
// value is a registry that has never been written.
type Schemas struct {
	MaxID    int32
	Subjects map[string]*Subject
	revision int64 // of the head
}

// Subject is a series of schemas, and its settings. "" means inherited.
type Subject struct {
	Name        string
	Level, Mode string
	Normalize   bool
	Versions    []SchemaVersion // by number
}

// SchemaVersion is one schema's place in a subject.
type SchemaVersion struct {
	Number, ID int32
	Deleted    bool
	Object     uuid.UUID // names the text in the bucket
	Digest     [32]byte  // of that object
	Normal     [16]byte  // a hash of the schema's normal form
	Refers     []int32   // the ids of its direct references
}

// Empty reports whether there is nothing to keep.
func (s *Subject) Empty() bool {
	return len(s.Versions) == 0 && s.Level == "" && s.Mode == "" && !s.Normalize
}

// Schemas returns the registry with every change made before the call. It
// fetches only what is newer than known, and returns known itself if nothing is.
func (s *Store) Schemas(ctx context.Context, known *Schemas) (*Schemas, error) {
	callCtx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	cluster := clientv3.OpGet(clusterKey)
	changed := clientv3.OpGet(subjectsPrefix, clientv3.WithPrefix(), clientv3.WithMinModRev(known.revision+1))
	resp, err := s.client.Txn(callCtx).If(unchanged(schemaHeadKey, known.revision)).
		Then(cluster).Else(cluster, clientv3.OpGet(schemaHeadKey), changed).Commit()
	if err != nil {
		return nil, fmt.Errorf("read schemas from etcd: %w", err)
	}
	// An etcd that lost its data must never pass for one in which an id is unknown.
	var c Cluster
	if kvs := resp.Responses[0].GetResponseRange().Kvs; len(kvs) == 0 || json.Unmarshal(kvs[0].Value, &c) != nil {
		return nil, errReplaced
	}
	if id := s.Cluster().ID; id != "" && id != c.ID {
		return nil, errReplaced
	}
	if resp.Succeeded {
		return known, nil
	}
	head, subjects := resp.Responses[1].GetResponseRange().Kvs, resp.Responses[2].GetResponseRange()
	if len(head) == 0 || head[0].ModRevision < known.revision {
		return nil, errReplaced
	}
	maxID, err := strconv.ParseInt(string(head[0].Value), 10, 32)
	if err != nil {
		return nil, fmt.Errorf("etcd key %s: %w", schemaHeadKey, err)
	}
	now := &Schemas{MaxID: int32(maxID), Subjects: map[string]*Subject{}, revision: head[0].ModRevision}
	maps.Copy(now.Subjects, known.Subjects)
	for _, kv := range subjects.Kvs {
		name := strings.TrimPrefix(string(kv.Key), subjectsPrefix)
		if now.Subjects[name], err = decodeSubject(name, kv.Value); err != nil {
			return nil, fmt.Errorf("etcd key %s: %w", kv.Key, err)
		}
	}
	// Count ignores the filter, so it shows that a subject is gone, though not which.
	if int64(len(now.Subjects)) != subjects.Count && known.revision != 0 {
		return s.Schemas(ctx, new(Schemas))
	}
	return now, nil
}

// PutSubject replaces one subject if the whole registry is still as in base,
// and reports whether it was. After an error the outcome is unknown.
func (s *Store) PutSubject(ctx context.Context, base *Schemas, subject *Subject) (bool, error) {
	maxID := base.MaxID
	for _, v := range subject.Versions {
		maxID = max(maxID, v.ID)
	}
	op := clientv3.OpPut(subjectsPrefix+subject.Name, string(subject.encode()))
	if subject.Empty() {
		op = clientv3.OpDelete(subjectsPrefix + subject.Name)
	}
	_, err := s.commit(ctx, "schema", []clientv3.Cmp{unchanged(schemaHeadKey, base.revision)},
		op, clientv3.OpPut(schemaHeadKey, strconv.Itoa(int(maxID))))
	if errors.Is(err, ErrConflict) {
		return false, nil
	}
	return err == nil, err
}

func (s *Subject) encode() []byte {
	var w wire.Writer
	w.Byte(subjectFormat)
	w.Text(s.Level)
	w.Text(s.Mode)
	w.Bool(s.Normalize)
	wire.WriteList(&w, s.Versions, func(v *SchemaVersion, w *wire.Writer) {
		w.Uint(uint64(v.Number))
		w.Uint(uint64(v.ID))
		w.Bool(v.Deleted)
		w.Raw(v.Object[:])
		w.Raw(v.Digest[:])
		w.Raw(v.Normal[:])
		wire.WriteList(w, v.Refers, func(id *int32, w *wire.Writer) { w.Uint(uint64(*id)) })
	})
	return w.Buf
}

func decodeSubject(name string, value []byte) (*Subject, error) {
	r := wire.NewReader(value)
	r.Version("subject", subjectFormat)
	s := &Subject{Name: name, Level: r.Text(), Mode: r.Text(), Normalize: r.Bool()}
	s.Versions = wire.ReadList(r, func(v *SchemaVersion, r *wire.Reader) {
		v.Number, v.ID, v.Deleted = int32(r.Uint()), int32(r.Uint()), r.Bool()
		for _, field := range [][]byte{v.Object[:], v.Digest[:], v.Normal[:]} {
			copy(field, r.Raw(len(field)))
		}
		v.Refers = wire.ReadList(r, func(id *int32, r *wire.Reader) { *id = int32(r.Uint()) })
	})
	return s, r.Close()
}
