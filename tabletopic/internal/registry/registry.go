// Package registry is a schema registry with Confluent's REST API, and a reader
// of outside ones.
//
// etcd holds each subject's versions and ids (metadata.Schemas). Every broker
// serves every request: it brings its copy up to date with one linearizable
// read, and commits a change by comparing with what it read. There is no leader.
//
// The bucket holds one immutable object for each schema id, whose SHA-256 is in
// etcd. It repeats the text of all references, so that one read is enough:
//
//	schemas/<uuid>.json
//	{"version": 1, "format": "AVRO", "text": "…",
//	 "imports": [{"name", "text"}], "references": [{"name", "subject", "version"}],
//	 "metadata": {"tags", "properties", "sensitive"}}
//
// An object is written before the commit that names it, and deleted after the
// commit that drops its last version. Its name is never used again, so no later
// commit can revive it.
package registry

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"go.uber.org/zap"

	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/metadata"
	"github.com/tarn/tarn/objstore"
	"github.com/tarn/tarn/tabletopic/internal/registry/schema"
)

const (
	// requestTimeout bounds one request's work on etcd and the bucket.
	requestTimeout = 30 * time.Second
	// idRecheck is how long ByID trusts an id that it knows. An id changes its
	// meaning only if it is deleted permanently and then imported.
	idRecheck = 10 * time.Second
)

// Registry is one process's access to the cluster's registry.
type Registry struct {
	store     *metadata.Store
	bucket    objstore.Bucket
	log       *zap.Logger
	documents *cache[uuid.UUID, *document]

	known     atomic.Pointer[state]
	rechecked atomic.Int64  // Unix nanoseconds
	turn      chan struct{} // held while changing, so that a process does not race itself
	large     chan struct{} // held by each request with a large body
}

// New returns a registry. It starts nothing and reads nothing yet.
func New(store *metadata.Store, bucket objstore.Bucket, log *zap.Logger) *Registry {
	r := &Registry{store: store, bucket: bucket, log: log, documents: newCache[uuid.UUID, *document](), turn: make(chan struct{}, 1)}
	r.large = make(chan struct{}, limits.RegistryLargeRequests)
	r.known.Store(newState(new(metadata.Schemas)))
	return r
}

// current returns a state that holds every change committed before the call.
func (r *Registry) current(ctx context.Context) (*state, error) {
	old := r.known.Load()
	m, err := r.store.Schemas(ctx, old.Schemas)
	if err != nil {
		return nil, err
	}
	if m == old.Schemas {
		return old, nil
	}
	st := newState(m)
	r.known.CompareAndSwap(old, st)
	return st, nil
}

// change commits the subject that decide returns, unless that is nil. When
// another broker commits first, decide runs again on the new state.
func (r *Registry) change(ctx context.Context, decide func(*state) (*metadata.Subject, error)) error {
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return fmt.Errorf("waiting for earlier changes to the schema registry: %w", ctx.Err())
	}
	for {
		st, err := r.current(ctx)
		if err != nil {
			return err
		}
		s, err := decide(st)
		if err != nil || s == nil {
			return err
		}
		if err := st.roomFor(s); err != nil {
			return err
		}
		done, err := r.store.PutSubject(ctx, st.Schemas, s)
		if err != nil {
			return fmt.Errorf("etcd may or may not have applied the change; read it back or repeat it: %w", err)
		}
		if done {
			return nil
		}
	}
}

// release deletes those of the objects that etcd does not name. The caller
// knows that no commit which could name one is still in flight.
func (r *Registry) release(ctx context.Context, objects ...uuid.UUID) {
	st, err := r.current(ctx)
	for i := 0; err == nil && i < len(objects); i++ {
		if _, named := st.find(func(u usage) bool { return u.Object == objects[i] }); !named {
			err = r.bucket.Delete(ctx, objectName(objects[i]))
		}
	}
	if err != nil {
		r.log.Warn("unused schema text stays in the bucket", zap.Stringers("objects", objects), zap.Error(err))
	}
}

// ByID implements schema.Source. An id that it has seen is served while etcd is down.
func (r *Registry) ByID(ctx context.Context, id int32) (*schema.Schema, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	usages := r.known.Load().byID[id]
	if len(usages) == 0 {
		st, err := r.current(ctx)
		if err != nil {
			return nil, err
		}
		usages = st.byID[id]
	} else if st := r.recheck(ctx); st != nil {
		usages = st.byID[id]
	}
	if len(usages) == 0 {
		return nil, fmt.Errorf("schema id %d is %w", id, schema.ErrUnknown)
	}
	return r.parsed(ctx, usages[0].SchemaVersion)
}

// recheck returns the current state if one is due and etcd answers promptly.
func (r *Registry) recheck(ctx context.Context) *state {
	last, now := r.rechecked.Load(), time.Now().UnixNano()
	if now-last < int64(idRecheck) || !r.rechecked.CompareAndSwap(last, now) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	st, _ := r.current(ctx)
	return st
}

// Latest implements schema.Source.
func (r *Registry) Latest(ctx context.Context, subject string) (int32, *schema.Schema, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	st, err := r.current(ctx)
	if err != nil {
		return 0, nil, err
	}
	u, err := st.version(subject, latest, live)
	if err != nil {
		return 0, nil, fmt.Errorf("subject %q is %w", subject, schema.ErrUnknown)
	}
	s, err := r.parsed(ctx, u.SchemaVersion)
	return u.ID, s, err
}

func refused(err error) bool {
	_, ok := errors.AsType[*refusal](err)
	return ok
}
