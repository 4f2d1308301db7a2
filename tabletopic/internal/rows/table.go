// Package rows turns Kafka records into a table's Parquet files, and those back
// into exactly the same records.
//
// A row's columns give its record back, with the help of _kafka.rebuild. That is
// null if there is nothing to add, and otherwise:
//
//	flags      1 byte; bit 0 says that the timestamp is the broker's
//	form       bit 1: 8 bytes that name the value's codec and columns in the file's index
//	timestamp  bit 2: a zigzag varint, if the column's is clamped
//	names      bit 3: for each escaped header name, its number from 1 and its bytes; then 0
//	patch      bit 4: how many bytes to keep at the head and at the tail of what
//	           the codec gives, and the bytes between; bit 5: the same, of nothing
//	shape      the rest, for the codec
//
// Numbers are varints. Bytes follow their length plus one. A value with no form
// is in the column "value", unless the row is a tombstone. The row of a change
// event is the exception: it serves no consumer, and gives back an empty value.
//
// Every value is encoded again before it is stored, and patched if that gives
// other bytes; every file is read back before it is stored. So a mistake in a
// codec can cost room, but never a record.
package rows

import (
	"context"
	"fmt"

	"github.com/apache/iceberg-go"

	"github.com/tarn/tarn/internal/batch"
	"github.com/tarn/tarn/internal/settings"
	"github.com/tarn/tarn/tabletopic/internal/codec"
	"github.com/tarn/tarn/tabletopic/internal/columns"
	"github.com/tarn/tarn/tabletopic/internal/datafile"
	"github.com/tarn/tarn/tabletopic/internal/keys"
	"github.com/tarn/tarn/tabletopic/internal/registry/schema"
)

// The values of tarn.table.mode.
const (
	modeRaw    = "raw"
	modeSchema = "schema"
	modeLatest = "latest"
	modeJSON   = "json"
)

// A table records the version of the type mapping that it was made with.
const (
	mappingKey     = "tarn.mapping.version"
	mappingVersion = "1"
)

// Options say how a topic's records become rows.
type Options struct {
	// Mode, Subject, Message and Columns are the topic's settings of those names.
	Mode, Subject, Message, Columns string
	// Write is tarn.table.write. The zero value appends.
	Write   settings.TableWrite
	Schemas schema.Source
	// Memory bounds the rows that are buffered before files are written.
	Memory int64
	// Metrics may be nil. Topic labels them.
	Metrics *Metrics
	Topic   string
}

func (o *Options) keyed() bool {
	return o.Write == settings.WriteUpsert || o.Write == settings.WriteDebezium
}

// Table is a table as its catalog has it.
type Table struct {
	Schema       *iceberg.Schema
	LastColumnID int
	Spec         iceberg.PartitionSpec
	Properties   iceberg.Properties
	// Specs are all that the table has had, Spec among them.
	Specs []iceberg.PartitionSpec
}

func (t Table) draft() *columns.Draft {
	return columns.NewDraft(t.Schema, t.LastColumnID, t.Specs, t.Properties)
}

func (t Table) checkMapping() error {
	if v := t.Properties.Get(mappingKey, mappingVersion); v != mappingVersion {
		return fmt.Errorf("the table has type mapping %s, and this binary writes only %s: upgrade Tarn", v, mappingVersion)
	}
	return nil
}

// Change is a table's next schema, with properties to set in the same commit.
type Change struct {
	Schema       *iceberg.Schema
	LastColumnID int
	Properties   iceberg.Properties
}

// Target is where a conversion's rows go.
type Target interface {
	Table(ctx context.Context) (Table, error)
	// Evolve commits c if the table's schema is still base's. Either way it
	// returns the table as it is now.
	Evolve(ctx context.Context, base Table, c Change) (Table, error)
	// DeadLetters is called only when there is one.
	DeadLetters(ctx context.Context) (Table, error)
	// Put stores a file, and sets its Path. Calls do not overlap.
	Put(ctx context.Context, f *File, data []byte) error
}

// Run is batches of one partition. Only records in [Base, End) count, and no control batch.
type Run struct {
	Partition int32
	Base, End int64
	Batches   []batch.Batch
}

// Result is what a conversion wrote.
type Result struct {
	Files []*File
	// Ends says how far each run was converted: to its End, unless the files
	// reached limits.TableFilesPerRound, or a keyed table's buffer filled up.
	Ends []int64
	// Changes has, for a keyed table, each key that the records put or deleted.
	// The table's files come first among Files, and hold one row for each put.
	Changes []keys.Change
	// Truncates counts the dead letters that tell of a TRUNCATE.
	Truncates int
}

// File is a Parquet file with rows of one table partition.
type File struct {
	Path             string
	DeadLetters      bool
	SchemaID, SpecID int
	// Partition follows the spec's fields. A null is nil.
	Partition []iceberg.Literal
	datafile.Summary
}

// InitialSchema returns the schema to create a table with. Typed modes add the
// records' own columns as they meet them.
func InitialSchema(mode string) *iceberg.Schema {
	switch mode {
	case modeRaw:
		return schemaOf(rawType, envelopeType)
	case modeJSON:
		return schemaOf(envelopeType, codec.StructOf(codec.Field{Name: columns.OverflowName, Own: true, Type: codec.Of(codec.String)}))
	default:
		return schemaOf(envelopeType)
	}
}

// DeadLetterSchema returns the schema of a dead-letter table.
func DeadLetterSchema() *iceberg.Schema { return schemaOf(rawType, errorType, envelopeType) }

// InitialProperties returns the properties to create either table with.
func InitialProperties() iceberg.Properties { return iceberg.Properties{mappingKey: mappingVersion} }

func schemaOf(types ...*codec.Type) *iceberg.Schema {
	d := Table{Schema: iceberg.NewSchema(0)}.draft()
	for _, t := range types {
		_, _ = d.Place(t, 0) // these few columns are within every limit
	}
	s, _, _ := d.Result()
	return s
}
