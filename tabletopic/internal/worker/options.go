package worker

import (
	"github.com/tarn/tarn/metadata"
	"github.com/tarn/tarn/tabletopic/internal/registry/schema"
	"github.com/tarn/tarn/tabletopic/internal/rows"
)

// RowOptions says how a topic's records become rows.
func RowOptions(topic *metadata.Topic, schemas schema.Source) rows.Options {
	return rows.Options{Mode: string(topic.Settings.Table.Mode), Schemas: schemas, Topic: topic.Name}
}
