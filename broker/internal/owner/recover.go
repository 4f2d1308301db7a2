package owner

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/tarn/tarn/internal/extent"
	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/metadata"
	"github.com/tarn/tarn/wal"
)

// Recover finishes a fenced writer's work: it flushes what is left in its WAL,
// releases its partitions and removes it. Every step is by compare, so it may
// be repeated, also by several brokers at once.
func (o *Owner) Recover(ctx context.Context, dead metadata.WriterInfo) error {
	mark, err := o.Store.Mark(ctx, dead.ID)
	if errors.Is(err, metadata.ErrConflict) {
		return o.Store.Sync(ctx) // somebody else has finished
	}
	if err != nil {
		return err
	}
	if err := o.Store.Sync(ctx); err != nil {
		return err
	}
	if dead.Role == metadata.RoleBroker && o.wal != nil && !mark.Recovered {
		if err := o.flushFor(ctx, dead, mark); err != nil {
			return err
		}
	}
	owned := o.Store.OwnedBy(dead.ID)
	if err := o.writer.Release(ctx, dead.ID, owned); err != nil {
		return err
	}
	if err := o.writer.Fold(ctx, dead.ID); err != nil {
		return err
	}
	if err := o.writer.RemoveWriter(ctx, dead.ID); err != nil {
		return err
	}
	if dead.Role == metadata.RoleBroker {
		o.Metrics.recovered.Inc()
		o.Logger.Info("recovered a broker", zap.Int32("node", dead.NodeID), zap.Stringer("writer", dead.ID), zap.Int("partitions", len(owned)))
	}
	return nil
}

// flushFor makes a dead writer's last flush.
func (o *Owner) flushFor(ctx context.Context, dead metadata.WriterInfo, mark metadata.Mark) error {
	footer := &extent.Footer{Origin: extent.Recovery, Writer: dead.ID, FirstEntry: mark.NextEntry, EndEntry: mark.NextEntry}
	sequencers := map[ids.Partition]*sequencer{}
	var batches []*appended
	now := time.Now().UnixMilli()
	err := wal.Recover(ctx, o.Store, o.WALTLS, dead, mark.NextEntry, o.Logger, func(entry uint64, payload []byte) error {
		id, b, err := decodeEntry(payload)
		if err != nil {
			return fmt.Errorf("WAL entry %d: %w", entry, err)
		}
		if sequencers[id] == nil {
			if sequencers[id], err = o.sequencerOf(ctx, id, dead.ID); err != nil {
				return err
			}
		}
		if next := sequencers[id].next; b.BaseOffset() != next {
			return fmt.Errorf("WAL entry %d starts at offset %d, but partition %s ends at %d", entry, b.BaseOffset(), id, next)
		}
		batches, footer.EndEntry = append(batches, sequencers[id].apply(b, now)), entry+1
		return nil
	})
	if err != nil {
		return err
	}

	var span extent.Span
	if len(batches) > 0 {
		id := o.writer.NewObject()
		defer o.writer.Settle(id)
		sliced, data := slice(batches)
		footer.Slices = sliced
		if span, err = o.Objects.WriteSegment(ctx, id, footer, data); err != nil {
			return err
		}
	}
	_, err = o.writer.CommitFlush(ctx, mark, footer, span)
	return err
}

func (o *Owner) sequencerOf(ctx context.Context, id ids.Partition, owner ids.Writer) (*sequencer, error) {
	log, err := o.Store.Log(ctx, id)
	if err != nil {
		return nil, err
	}
	if log.Owner != owner {
		return nil, fmt.Errorf("partition %s: %w", id, metadata.ErrConflict)
	}
	producers, err := log.Producers(ctx)
	return newSequencer(id, log.End, producers), err
}
