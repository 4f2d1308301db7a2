package worker

import (
	"github.com/tarn/tarn/metadata"
	"github.com/tarn/tarn/tabletopic/internal/registry/schema"
	"github.com/tarn/tarn/tabletopic/internal/rows"
)

// RowOptions says how a topic's records become rows.
func RowOptions(topic *metadata.Topic, schemas schema.Source) rows.Options {
	t := topic.Settings.Table
	return rows.Options{Mode: string(t.Mode), Subject: t.Subject, Message: t.Message, Columns: t.Columns, Write: t.Write, Schemas: schemas, Topic: topic.Name}
}
