package rows

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"
	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/tabletopic/internal/registry/schema"
)

// scan reads files with Arrow's Parquet reader, which shares no code with the
// writer. Rows are as Arrow prints them in JSON.
func (f *fixture) scan(deadLetters bool) (rows []map[string]any) {
	f.t.Helper()
	for _, file := range f.files {
		if file.DeadLetters != deadLetters {
			continue
		}
		data, err := f.bucket.Get(f.t.Context(), file.Path, 0, -1)
		require.NoError(f.t, err)
		table, err := pqarrow.ReadTable(f.t.Context(), bytes.NewReader(data), nil, pqarrow.ArrowReadProperties{}, memory.DefaultAllocator)
		require.NoError(f.t, err)
		var text bytes.Buffer
		for reader := array.NewTableReader(table, -1); reader.Next(); {
			require.NoError(f.t, array.RecordToJSON(reader.RecordBatch(), &text))
		}
		decoder := json.NewDecoder(&text)
		for decoder.UseNumber(); decoder.More(); {
			var row map[string]any
			require.NoError(f.t, decoder.Decode(&row))
			rows = append(rows, row)
		}
	}
	return rows
}

// rows returns the table's rows as JSON, without nulls at the top and without the envelope.
func (f *fixture) rows() (texts []string) {
	f.t.Helper()
	for _, row := range f.scan(false) {
		for name, v := range row {
			if v == nil || name == "_kafka" || name == "_kafka_timestamp" {
				delete(row, name)
			}
		}
		var text strings.Builder
		encoder := json.NewEncoder(&text)
		encoder.SetEscapeHTML(false)
		require.NoError(f.t, encoder.Encode(row))
		texts = append(texts, strings.TrimSpace(text.String()))
	}
	return texts
}

func (f *fixture) causes() (causes []string) {
	for _, row := range f.scan(true) {
		causes = append(causes, row["error"].(string))
	}
	return causes
}

// columns describes the table's schema, without the columns that every table has.
func (f *fixture) columns() string {
	var fields []iceberg.NestedField
	for _, field := range f.table.Schema.Fields() {
		if field.Name != "_kafka" && field.Name != "_kafka_timestamp" && field.Name != "_kafka_overflow" {
			fields = append(fields, field)
		}
	}
	return describeFields(fields)
}

func describeFields(fields []iceberg.NestedField) string {
	var parts []string
	for _, f := range fields {
		parts = append(parts, f.Name+" "+describe(f.Type))
	}
	return strings.Join(parts, ", ")
}

func describe(t iceberg.Type) string {
	switch t := t.(type) {
	case *iceberg.StructType:
		return "struct<" + describeFields(t.FieldList) + ">"
	case *iceberg.ListType:
		return "list<" + describe(t.Element) + ">"
	case *iceberg.MapType:
		return fmt.Sprintf("map<%s, %s>", describe(t.KeyType), describe(t.ValueType))
	default:
		return t.String()
	}
}

func count(c *prometheus.CounterVec) int {
	var m dto.Metric
	_ = c.WithLabelValues("t").Write(&m) // a counter always writes
	return int(m.GetCounter().GetValue())
}

func newRegistry() schema.Static {
	return schema.Static{IDs: map[int32]*schema.Schema{}, Subjects: map[string]int32{}}
}

// register adds the next version of the topic's subject, and returns the prefix of its records.
func register(t require.TestingT, registry schema.Static, format schema.Format, text string) string {
	s, err := schema.Parse(schema.Definition{Format: format, Text: text})
	require.NoError(t, err, text)
	id := int32(len(registry.IDs) + 1)
	registry.IDs[id], registry.Subjects["t-value"] = s, id
	prefix := string([]byte{0, 0, 0, byte(id >> 8), byte(id)})
	if format == schema.Protobuf {
		prefix += "\x00"
	}
	return prefix
}
