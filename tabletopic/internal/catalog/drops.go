package catalog

import (
	"cmp"
	"context"
	"errors"

	"go.uber.org/zap"

	"github.com/tarn/tarn/internal/settings"
	"github.com/tarn/tarn/metadata"
)

// FinishDrops drops the tables whose topics had tarn.table.drop.with.topic when
// they were purged. One that fails holds up no other, and is tried again next time.
func FinishDrops(ctx context.Context, store *metadata.Store, source Source, log *zap.Logger) error {
	drops, failure := store.TableDrops(ctx)
	for _, d := range drops {
		// The table goes last, so that once it is seen to be gone, both names are free.
		err := source.Drop(ctx, d.Table+settings.DeadLetterSuffix, d.Topic)
		if err == nil {
			err = source.Drop(ctx, d.Table, d.Topic)
		}
		if err == nil {
			log.Info("dropped a table with its topic", zap.String("table", d.Table))
			err = store.FinishTableDrop(ctx, d)
		}
		if !errors.Is(err, metadata.ErrTableInUse) { // its last rounds are on their way
			failure = cmp.Or(failure, err)
		}
	}
	return failure
}
