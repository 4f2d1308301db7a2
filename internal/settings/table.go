package settings

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/tarn/tarn/internal/pins"
)

// TableMode says how records become rows.
type TableMode string

// The values of tarn.table.mode.
const (
	ModeOff    TableMode = "off"
	ModeRaw    TableMode = "raw"
	ModeSchema TableMode = "schema"
	ModeLatest TableMode = "latest"
	ModeJSON   TableMode = "json"
)

// TableStorage says whether the table's files also serve the stream.
type TableStorage string

// The values of tarn.table.storage.
const (
	StorageShared TableStorage = "shared"
	StorageCopy   TableStorage = "copy"
)

// TableWrite says what a record does to the table.
type TableWrite string

// The values of tarn.table.write.
const (
	WriteAppend   TableWrite = "append"
	WriteUpsert   TableWrite = "upsert"
	WriteDebezium TableWrite = "debezium"
)

// Table is how a topic is kept as an Iceberg table.
type Table struct {
	Mode  TableMode
	Write TableWrite
	// Name is namespace.table.
	Name string
	// FreshnessMs is 0 for the process's default.
	FreshnessMs int64
	Storage     TableStorage
	HotMs       int64
	// RetentionMs and MaxLagMs are negative for no bound.
	RetentionMs, MaxLagMs int64
	HistoryMs             int64
	DropWithTopic         bool
	// PartitionBy is shared between copies of the settings: do not change it.
	PartitionBy []PartitionField
	// Subject and Message find the schema in latest mode.
	Subject, Message string
	// Columns pins types in json mode, in the syntax of package pins.
	Columns string
	reject  bool
}

// On reports whether the topic has a table.
func (t Table) On() bool { return t.Mode != "" && t.Mode != ModeOff }

// Shared reports whether the table's files replace the topic's segments.
func (t Table) Shared() bool { return t.On() && t.Storage == StorageShared }

// Keyed reports whether the table holds one row for each key, and not for each record.
func (t Table) Keyed() bool { return t.On() && (t.Write == WriteUpsert || t.Write == WriteDebezium) }

// Rejects reports whether producers are refused the records that would be dead letters.
func (t Table) Rejects() bool { return t.On() && t.reject }

// DeadLetterSuffix ends the name of a table's dead-letter table.
const DeadLetterSuffix = "_dlq"

// Names returns the table's name and that of its dead letters, or nothing if it is off.
func (t Table) Names() []string {
	if !t.On() {
		return nil
	}
	return []string{t.Name, t.Name + DeadLetterSuffix}
}

var tableDefinitions = []Definition[Topic]{
	{
		Key: "tarn.table.mode", Default: "off",
		Value: oneOf(func(t *Topic) *TableMode { return &t.Table.Mode }, ModeOff, ModeRaw, ModeSchema, ModeLatest, ModeJSON),
		Doc:   "Whether the topic is also an Iceberg table. A record's value is one binary column (raw), or has a column for each field of the registry schema that it names (schema), of the latest one of a subject (latest), or of the JSON itself (json).",
	},
	{
		Key:       "tarn.table.name",
		Value:     custom(String, "`namespace.table`", setTableName),
		Effective: func(t *Topic) string { return t.Table.Name },
		Doc:       "The table's name. By default it is in the namespace tarn, and is the topic's name in lower case with _ for anything but letters and digits.",
	},
	{
		Key:       "tarn.table.subject",
		Value:     custom(String, "a subject", func(t *Topic, text string) (string, error) { t.Table.Subject = text; return text, nil }),
		Effective: func(t *Topic) string { return t.Table.Subject },
		Doc:       "The registry subject whose latest schema every record has, in latest mode. By default it is the topic's name with -value.",
	},
	{
		Key:   "tarn.table.message",
		Value: custom(String, "a Protobuf message's full name", setTableMessage),
		Doc:   "The message that every record is, in latest mode with a Protobuf schema. By default it is the first in the file.",
	},
	{
		Key:   "tarn.table.columns",
		Value: custom(String, "fields and their types, such as `ts timestamptz, price decimal(12,2)`", setTableColumns),
		Doc:   "The types of some fields in json mode, in place of those that Tarn would infer.",
	},
	{
		Key: "tarn.table.invalid", Default: "dlq",
		Value: choice(func(t *Topic, word string) { t.Table.reject = word == "reject" }, "dlq", "reject"),
		Doc:   "Whether a record that cannot be a row goes to the dead-letter table, or its producer gets INVALID_RECORD.",
	},
	{
		Key: "tarn.table.write", Default: "append",
		Value: oneOf(func(t *Topic) *TableWrite { return &t.Table.Write }, WriteAppend, WriteUpsert, WriteDebezium),
		Doc:   "Whether each record adds a row (append), replaces the row of its key, which a tombstone deletes (upsert), or is a Debezium change event to apply (debezium). A change needs a new tarn.table.name.",
	},
	{
		Key: partitionByKey, Default: "hour(_kafka_timestamp)",
		Lapses: func(t *Topic) bool { return t.Table.Keyed() },
		Value:  custom(String, "Iceberg transforms, such as `day(ts), bucket(16, user.id)`; empty for none", setPartitionBy),
		Doc:    "How the table's files divide its rows. A change applies to new files. Upsert and debezium tables have no partitions by default.",
	},
	{
		Key:   "tarn.table.freshness.ms",
		Value: long(1000, func(t *Topic) *int64 { return &t.Table.FreshnessMs }),
		Effective: func(t *Topic) string {
			if t.Table.FreshnessMs == 0 {
				return ""
			}
			return strconv.FormatInt(t.Table.FreshnessMs, 10)
		},
		Doc: "How soon an acknowledged record can be queried. The default is 60000, or 5000 in tarn dev.",
	},
	{
		Key: "tarn.table.storage", Default: "shared",
		Value:     oneOf(func(t *Topic) *TableStorage { return &t.Table.Storage }, StorageShared, StorageCopy),
		Effective: func(t *Topic) string { return string(t.Table.Storage) },
		Doc:       "Whether consumers read old records from the table's files, or the topic keeps a copy of its own. A compacted topic always keeps a copy, and so does one with an upsert or debezium table.",
	},
	{
		Key: "tarn.table.hot.ms", Default: "300000",
		Value: long(0, func(t *Topic) *int64 { return &t.Table.HotMs }),
		Doc:   "How long segments outlive their conversion, under shared storage.",
	},
	{
		Key: "tarn.table.retention.ms", Default: "-1",
		Value: long(-1, func(t *Topic) *int64 { return &t.Table.RetentionMs }),
		Doc:   "How long rows stay in the table; -1 for ever. The topic's own retention decides what consumers get.",
	},
	{
		Key: "tarn.table.history.ms", Default: "3600000",
		Value: long(0, func(t *Topic) *int64 { return &t.Table.HistoryMs }),
		Doc:   "How long replaced files stay, for running queries and time travel.",
	},
	{
		Key: "tarn.table.max.lag.ms", Default: "-1",
		Value: long(-1, func(t *Topic) *int64 { return &t.Table.MaxLagMs }),
		Doc:   "How far the table may fall behind before producers are throttled; -1 never throttles them.",
	},
	{
		Key: "tarn.table.drop.with.topic", Default: "false",
		Value: boolean(func(t *Topic) *bool { return &t.Table.DropWithTopic }),
		Doc:   "Whether deleting the topic also drops its table and its dead letters, with their files.",
	},
}

const partitionByKey = "tarn.table.partition.by"

var (
	tableName    = regexp.MustCompile(`^[a-z0-9_]{1,255}\.[a-z0-9_]{1,251}$`)
	messageName  = regexp.MustCompile(`^(\w+(\.\w+)*)?$`)
	notInAnyName = regexp.MustCompile(`[^a-z0-9_]`)
)

func setTableName(t *Topic, text string) (string, error) {
	t.Table.Name = strings.ToLower(text)
	if !tableName.MatchString(t.Table.Name) {
		return "", errors.New("it must be namespace.table, in letters, digits and underscores")
	}
	return t.Table.Name, nil
}

func setTableMessage(t *Topic, text string) (string, error) {
	if t.Table.Message = strings.TrimPrefix(text, "."); !messageName.MatchString(t.Table.Message) {
		return "", errors.New("it must be a message's name, such as shop.Order")
	}
	return t.Table.Message, nil
}

func setTableColumns(t *Topic, text string) (string, error) {
	t.Table.Columns = text
	_, err := pins.Parse(text)
	return text, err
}

// finishTable fills in what follows from the topic's name and its other settings.
func (t *Topic) finishTable(topic string, configs map[string]string) error {
	if t.Table.Name == "" {
		t.Table.Name = "tarn." + notInAnyName.ReplaceAllString(strings.ToLower(topic), "_")
	}
	if t.Table.Subject == "" {
		t.Table.Subject = topic + "-value"
	}
	if t.Table.On() && Internal(topic) {
		return errors.New("an internal topic cannot be a table")
	}
	if t.Table.Mode == ModeRaw && t.Table.Write == WriteDebezium {
		return errors.New("tarn.table.write=debezium has to read the events: set tarn.table.mode to json, or to schema if they name a registry schema")
	}
	if _, set := configs[partitionByKey]; !set && t.Table.Keyed() {
		t.Table.PartitionBy = nil
	}
	if err := t.Table.checkPartitionBy(); err != nil {
		return fmt.Errorf("invalid tarn.table.partition.by: %w", err)
	}
	// Compaction removes records that the table keeps, and an upsert rows that
	// the topic keeps, so their files cannot be the same.
	if t.Compact || t.Table.Keyed() {
		t.Table.Storage = StorageCopy
	}
	return nil
}
