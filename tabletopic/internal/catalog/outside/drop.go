package outside

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"go.uber.org/zap"

	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/metadata"
	"github.com/tarn/tarn/tabletopic/internal/catalog"
	"github.com/tarn/tarn/tabletopic/internal/layout"
)

// Drop implements catalog.Source. The name is freed last, so that what a
// failure leaves undone can still be found.
func (s *Source) Drop(ctx context.Context, name string, topic ids.Topic) error {
	pointer, err := s.pointer(ctx, name)
	if err != nil {
		return err
	}
	if !isBuiltin(pointer) {
		t, err := s.Load(ctx, name)
		switch {
		case err == nil && t.Properties()[catalog.TopicProperty] == topic.String():
			err = s.drop(ctx, t, topic)
		case errors.Is(err, catalog.ErrNoTable) && (pointer == nil || pointer.Topic != topic || pointer.Catalog == s.id):
			err = nil // in any other catalog, it may live on
		}
		if err != nil {
			return fmt.Errorf("drop table %s: %w", name, err)
		}
		if pointer != nil && pointer.Topic == topic {
			if err := s.forget(ctx, pointer); err != nil {
				return err
			}
		}
	}
	return s.builtin.Drop(ctx, name, topic)
}

func (s *Source) drop(ctx context.Context, t *catalog.Table, topic ids.Topic) error {
	if lent, ok := t.Bucket.(*lentBucket); ok {
		// The catalog vends no keys for a table that is gone.
		if _, err := lent.open(ctx); err != nil {
			return err
		}
	}
	placed := t.Elsewhere || t.Dir != layout.TableDir(t.Name, topic)
	if err := s.service.drop(ctx, t.Name, placed); err != nil && !errors.Is(err, catalog.ErrNoTable) {
		return err
	}
	if t.Elsewhere {
		if err := catalog.Purge(ctx, t.Bucket, t.Dir); err != nil {
			s.log.Warn("a dropped table's files are left to its catalog", zap.String("table", t.Name), zap.Error(err))
		}
	}
	return nil
}

// forget deletes a dropped table's files in Tarn's bucket, and frees its name.
func (s *Source) forget(ctx context.Context, pointer *metadata.TablePointer) error {
	if pointer.Folder != "" {
		if err := catalog.Purge(ctx, s.storage.own, layout.Dir(pointer.Folder)); err != nil {
			return err
		}
	}
	claim, err := s.store.TableClaim(ctx, pointer.Name)
	if errors.Is(err, metadata.ErrNoTable) || err == nil && claim.Topic != pointer.Topic {
		return nil
	} else if err != nil {
		return err
	}
	return s.release(ctx, claim, pointer)
}

// release frees the name of a table that the catalog does not have. pointer is nil if it never did.
func (s *Source) release(ctx context.Context, claim *metadata.TableClaim, pointer *metadata.TablePointer) error {
	// Another catalog's word is no reason to give up records: --catalog may be wrong.
	if pointer != nil && pointer.Catalog == s.id {
		if err := s.store.AbandonTable(ctx, metadata.TableKey{Topic: claim.Topic, Name: claim.Table}); err != nil {
			return err
		}
	}
	return s.store.DropTable(ctx, claim)
}

// ReleaseNames frees the names of tables whose topics are deleted, and that
// someone has dropped in the catalog. It deletes no file.
func (s *Source) ReleaseNames(ctx context.Context) error {
	claims, err := s.store.TableClaims(ctx, "")
	if err != nil {
		return err
	}
	if err := s.store.Sync(ctx); err != nil {
		return err
	}
	drops, err := s.store.TableDrops(ctx)
	if err != nil {
		return err
	}
	dropping := map[ids.Topic]bool{} // Drop needs their pointers
	for _, d := range drops {
		dropping[d.Topic] = true
	}
	var failure error
	for _, claim := range claims {
		if topic := s.store.TopicByID(claim.Topic); claim.TopicName != "" && !dropping[claim.Topic] && (topic == nil || topic.Deleted) {
			failure = cmp.Or(failure, s.releaseIfDropped(ctx, claim))
		}
	}
	return failure
}

func (s *Source) releaseIfDropped(ctx context.Context, claim *metadata.TableClaim) error {
	pointer, err := s.pointer(ctx, claim.Table)
	if err != nil || isBuiltin(pointer) {
		return err
	}
	t, err := s.Load(ctx, claim.Table)
	if errors.Is(err, catalog.ErrNoTable) || err == nil && pointer == nil && t.Properties()[catalog.TopicProperty] != claim.Topic.String() {
		err = s.release(ctx, claim, pointer)
	}
	if errors.Is(err, metadata.ErrTableInUse) {
		return nil // the topic is not purged yet
	}
	return err
}
