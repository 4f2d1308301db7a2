package tabletopic

import (
	"context"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/tarn/tarn/internal/batch"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/metadata"
	"github.com/tarn/tarn/tabletopic/internal/registry/schema"
	"github.com/tarn/tarn/tabletopic/internal/rows"
	"github.com/tarn/tarn/tabletopic/internal/worker"
)

// Validator finds, before they are acknowledged, the records that would become
// dead letters. It is safe for concurrent use.
type Validator struct {
	schemas schema.Source
	// A *metadata.Topic never changes, so new settings make a new key.
	topics *lru.Cache[*metadata.Topic, *rows.Validator]
}

// NewValidator returns a validator that reads schemas from the registry.
func NewValidator(registry *Registry) *Validator {
	topics, _ := lru.New[*metadata.Topic, *rows.Validator](limits.ValidatedTopics) // fails only for a size below 1
	return &Validator{schemas: registry.source, topics: topics}
}

// Validate accepts any batch unless the topic has tarn.table.invalid=reject.
// Then it returns a *batch.Error for the first record that cannot be a row. Any
// other error means that the registry cannot be read now, and is worth a retry.
func (v *Validator) Validate(ctx context.Context, topic *metadata.Topic, b batch.Batch) error {
	if !topic.Settings.Table.Rejects() {
		return nil
	}
	validator, ok := v.topics.Get(topic)
	if !ok {
		var err error
		if validator, err = rows.NewValidator(worker.RowOptions(topic, v.schemas)); err != nil {
			return err
		}
		v.topics.Add(topic, validator)
	}
	return validator.Validate(ctx, b)
}
