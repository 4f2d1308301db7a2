package metadata

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/tarn/tarn/internal/limits"
)

// Archive is the part of the bucket that holds the copy of etcd.
type Archive interface {
	PutCopy(ctx context.Context, name string, data []byte) error
	GetCopy(ctx context.Context, name string) ([]byte, error)
	ListCopies(ctx context.Context) ([]string, error)
	DeleteCopy(ctx context.Context, name string) error
}

// copier writes one process's share of the copy. Processes do not coordinate:
//
//  1. Each begins with a full copy, and each of its later parts holds every
//     change since its last. So the newest full copy and all newer parts are
//     etcd as of the newest of them, but for the keys of logs.
//  2. A part is deleted only when a full copy at least as new is there.
//  3. An object is deleted only when a full copy newer than its release is
//     there. So the newest full copy's objects exist, and so does every
//     segment that was flushed after it.
type copier struct {
	archive Archive
	// fullAt is when the last full copy was begun.
	fullAt atomic.Pointer[time.Time]

	// mu is held for a whole write.
	mu sync.Mutex
	// parts counts the writes since the last full copy.
	parts int
}

func (c *copier) hasFullAfter(t time.Time) bool {
	at := c.fullAt.Load()
	return at != nil && at.After(t)
}

// KeepCopy makes the store keep a copy of etcd in the archive, which must be
// in this cluster's bucket.
func (s *Store) KeepCopy(archive Archive) { s.copier.Store(&copier{archive: archive}) }

// Preserve returns once every change made before the call would outlive etcd,
// but for those that a restore finds again in segments and the WAL. What users
// set is preserved by the call that sets it.
func (s *Store) Preserve(ctx context.Context) error {
	return s.copy(ctx, func(c *copier) bool { return c.parts >= limits.JournalParts })
}

// Unpreserved reports whether this process has seen a change that must not
// wait, and has not itself preserved it. Its author may have failed to.
func (s *Store) Unpreserved() bool {
	s.mirror.mu.RLock()
	defer s.mirror.mu.RUnlock()
	return s.mirror.journal.urgent
}

// PermitDeleting returns once the copy refers to no object that this process
// had found to be garbage by then.
func (s *Store) PermitDeleting(ctx context.Context, foundBy time.Time) error {
	if c := s.copier.Load(); c == nil || c.hasFullAfter(foundBy) {
		return nil
	}
	return s.copy(ctx, func(c *copier) bool { return !c.hasFullAfter(foundBy) })
}

func (s *Store) copy(ctx context.Context, needsFull func(*copier) bool) error {
	c := s.copier.Load()
	if c == nil {
		return nil
	}
	if err := s.Sync(ctx); err != nil {
		return err
	}
	// A copy that takes longer than any one caller waits must still get done.
	done := make(chan error, 1)
	go func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if err := ctx.Err(); err != nil {
			done <- err
			return
		}
		done <- s.writePart(c, needsFull(c))
	}()
	select {
	case err := <-done:
		if err != nil {
			return fmt.Errorf("copy the metadata to the bucket: %w", err)
		}
		return nil
	case <-ctx.Done():
		return fmt.Errorf("wait for the metadata's copy in the bucket: %w", ctx.Err())
	}
}

func (s *Store) writePart(c *copier, full bool) (err error) {
	m := s.mirror
	m.mu.Lock()
	if !full && m.journal.changes != nil && len(m.journal.changes) == 0 {
		m.mu.Unlock()
		return nil
	}
	name, begun := partName{era: m.cluster.Restores, revision: m.revision}, time.Now()
	taken := m.journal.restart(m.revision)
	m.mu.Unlock()
	defer func() {
		if err != nil {
			m.mu.Lock()
			defer m.mu.Unlock()
			m.journal.undo(taken)
		}
	}()

	if full || taken.changes == nil {
		if err = s.writeFull(s.life, c.archive, name); err == nil {
			c.fullAt.Store(&begun)
			c.parts = 0
		}
		return err
	}
	part := newPartWriter()
	for _, key := range slices.Sorted(maps.Keys(taken.changes)) {
		part.add(taken.changes[key])
	}
	name.since = taken.since
	c.parts++
	return c.archive.PutCopy(s.life, name.String(), part.finish())
}

// writeFull copies etcd as it is now, which is no older than the name says.
func (s *Store) writeFull(ctx context.Context, archive Archive, name partName) error {
	part := newPartWriter()
	revision, err := listAll(ctx, s.client, func(kv *mvccpb.KeyValue) error {
		if key := string(kv.Key); classOf(key) != runningKey && kv.Lease == 0 {
			part.add(entry{key: key, revision: kv.ModRevision, value: kv.Value})
		}
		return nil
	})
	if err != nil {
		return err
	}
	// An etcd that was emptied meanwhile must not replace the copy that could bring it back.
	if err := s.Sync(ctx); err != nil || revision < name.revision {
		return errors.Join(err, errReplaced)
	}
	name.revision = revision
	if err := archive.PutCopy(ctx, name.String(), part.finish()); err != nil {
		return err
	}
	if err := deleteOlder(ctx, archive, name); err != nil && ctx.Err() == nil {
		s.log.Warn("cannot delete old copies of the metadata", zap.Error(err))
	}
	return nil
}

func deleteOlder(ctx context.Context, archive Archive, full partName) error {
	names, err := archive.ListCopies(ctx)
	for _, text := range names {
		if name, ours := parsePartName(text); err == nil && ours && name != full && name.compare(full) <= 0 {
			err = archive.DeleteCopy(ctx, text)
		}
	}
	return err
}

// preserveIfSet is Preserve after a transaction that users may be waiting for.
// One that was refused counts too, since an earlier try may be why.
func (s *Store) preserveIfSet(ctx context.Context, ops []clientv3.Op) error {
	if !slices.ContainsFunc(ops, func(op clientv3.Op) bool { return classOf(string(op.KeyBytes())) <= pointerKey }) {
		return nil
	}
	return s.Preserve(ctx)
}
