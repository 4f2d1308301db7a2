package rows

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarn/tarn/internal/batch"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/tabletopic/internal/registry/schema"
)

// avroTopic is a fixture in schema mode.
type avroTopic struct {
	*fixture
	registry schema.Static
}

func newAvroTopic(t testing.TB, by ...partitioning) avroTopic {
	registry := newRegistry()
	return avroTopic{newFixture(t, Options{Mode: modeSchema, Schemas: registry}, by...), registry}
}

// version is a registered schema.
type version struct {
	t      testing.TB
	prefix string
	schema *schema.Schema
}

func (a avroTopic) register(text string) version {
	prefix := register(a.t, a.registry, schema.Avro, text)
	return version{a.t, prefix, a.registry.IDs[a.registry.Subjects["t-value"]]}
}

// record registers a record of fields such as `"id", "type": "int"`.
func (a avroTopic) record(fields ...string) version {
	for i, f := range fields {
		fields[i] = `{"name": ` + f + `}`
	}
	return a.register(`{"type": "record", "name": "R", "namespace": "n", "fields": [` + strings.Join(fields, ",") + `]}`)
}

type object = map[string]any

// encode uses an Avro library, not the codec.
func (v version) encode(value any) string {
	data, err := v.schema.Avro.Encode(value)
	require.NoError(v.t, err)
	return v.prefix + string(data)
}

func varints(numbers ...int64) string {
	var b []byte
	for _, n := range numbers {
		b = binary.AppendVarint(b, n)
	}
	return string(b)
}

func TestAvroMapping(t *testing.T) {
	at := time.Date(2024, 5, 1, 10, 0, 0, 123456789, time.UTC)
	logical := func(base, name string) string { return fmt.Sprintf(`{"type": %q, "logicalType": %q}`, base, name) }
	decimal := func(precision int) string {
		return fmt.Sprintf(`{"type": "bytes", "logicalType": "decimal", "precision": %d, "scale": 2}`, precision)
	}
	for _, c := range []struct {
		avro    string
		value   any
		iceberg string
		row     string
	}{
		{`"boolean"`, false, "boolean", `false`},
		{`"int"`, int32(0), "int", `0`},
		{`"long"`, int64(math.MinInt64), "long", `-9223372036854775808`},
		{`"float"`, float32(1.5), "float", `1.5`},
		{`"double"`, 0.1, "double", `0.1`},
		{`"string"`, "", "string", `""`},
		{`"bytes"`, []byte{1}, "binary", `"AQ=="`},
		{`{"type": "fixed", "name": "F", "size": 2}`, []byte{1, 2}, "fixed[2]", `"AQI="`},
		{`{"type": "enum", "name": "E", "symbols": ["A", "B"]}`, "B", "string", `"B"`},
		{`["null", "int"]`, int32(1), "int", `1`},
		{`["int", "null"]`, int32(1), "int", `1`},
		{`["null", "int", "string"]`, "x", "struct<int int, string string>", `{"int":null,"string":"x"}`},
		{`{"type": "array", "items": ["null", "string"]}`, []any{"a", nil}, "list<string>", `["a",null]`},
		{`{"type": "map", "values": "int"}`, object{"k": int32(1)}, "map<string, int>", `[{"key":"k","value":1}]`},
		{`{"type": "record", "name": "Empty", "fields": []}`, object{}, "struct<_empty boolean>", `{"_empty":null}`},
		{`{"type": "array", "items": "R"}`, []any{object{"v": []any{}}}, "list<binary>", `["AA=="]`},
		{logical("int", "date"), at, "date", `"2024-05-01"`},
		{logical("int", "time-millis"), 61001 * time.Millisecond, "long", `61001000`},
		{logical("long", "time-micros"), time.Microsecond, "long", `1`},
		{logical("long", "timestamp-millis"), at, "timestamptz", `"2024-05-01T10:00:00.123Z"`},
		{logical("long", "timestamp-micros"), at, "timestamptz", `"2024-05-01T10:00:00.123456Z"`},
		{logical("long", "local-timestamp-micros"), at, "timestamp", `"2024-05-01T10:00:00.123456"`},
		{logical("long", "timestamp-nanos"), at, "long", `1714557600123456789`},
		{logical("long", "unheard-of"), int64(1), "long", `1`},
		{logical("string", "uuid"), "123E4567-E89B-12D3-A456-426614174000", "uuid", `"123e4567-e89b-12d3-a456-426614174000"`},
		{decimal(9), big.NewRat(-1234, 100), "decimal(9, 2)", `"-12.34"`},
		{decimal(18), big.NewRat(-128, 100), "decimal(18, 2)", `"-1.28"`},
		{decimal(20), big.NewRat(-1234, 100), "decimal(20, 2)", `"-12.34"`},
		{decimal(60), big.NewRat(-5, 100), "string", `"-0.05"`},
		{`{"type": "fixed", "name": "F", "size": 20, "logicalType": "decimal", "precision": 38, "scale": 1}`, big.NewRat(-1, 10), "decimal(38, 1)", `"-0.1"`},
		{
			`{"type": "fixed", "name": "F", "size": 12, "logicalType": "duration"}`, [12]byte{1, 0, 0, 0, 2, 0, 0, 0, 255, 255, 255, 255},
			"struct<months long, days long, milliseconds long>", `{"days":2,"milliseconds":4294967295,"months":1}`,
		},
	} {
		f := newAvroTopic(t)
		f.produce(f.record(`"v", "type": ` + c.avro).encode(object{"v": c.value}))
		require.Empty(t, f.causes(), c.avro)
		require.Equal(t, "v "+c.iceberg, f.columns(), c.avro)
		require.Equal(t, []string{`{"v":` + c.row + `}`}, f.rows(), c.avro)
		require.Zero(t, count(f.metrics.rawCopies), c.avro)
		f.requireExact()
	}
}

func TestEvolutionInPlace(t *testing.T) {
	f := newAvroTopic(t)
	lines := func(fields string) string {
		return `"lines", "type": {"type": "array", "items": {"type": "record", "name": "L", "fields": [` + fields + `]}}`
	}
	v1 := f.record(`"id", "type": "int"`, `"name", "type": "string"`, `"gone", "type": "float"`, lines(`{"name": "n", "type": "float"}`),
		`"counts", "type": {"type": "map", "values": "int"}`)
	v2 := f.record(`"title", "aliases": ["name"], "type": "string"`, `"id", "type": "long"`, `"added", "type": "boolean"`,
		lines(`{"name": "sku", "type": "string"}, {"name": "qty", "aliases": ["n"], "type": "double"}`), `"counts", "type": {"type": "map", "values": "long"}`)
	old := v1.encode(object{"id": 1, "name": "a", "gone": 0.5, "lines": []any{object{"n": 1.5}}, "counts": object{"k": 1}})
	newer := v2.encode(object{"id": 1 << 40, "title": "b", "added": true, "lines": []any{object{"sku": "s", "qty": 0.1}}, "counts": object{}})

	f.produce(old)
	name, _ := f.table.Schema.FindFieldByName("name")
	f.produce(old, newer, old)
	f.produce(old, newer)
	require.Equal(t, 2, f.evolved)
	require.Equal(t, "id long, title string, gone float, lines list<struct<qty double, sku string>>, counts map<string, long>, added boolean", f.columns())
	title, _ := f.table.Schema.FindFieldByName("title")
	require.Equal(t, name.ID, title.ID)

	oldRow := `{"counts":[{"key":"k","value":1}],"gone":0.5,"id":1,"lines":[{"qty":1.5,"sku":null}],"title":"a"}`
	newRow := `{"added":true,"counts":[],"id":1099511627776,"lines":[{"qty":0.1,"sku":"s"}],"title":"b"}`
	require.Equal(t, []string{oldRow, newRow, oldRow, oldRow, newRow}, f.rows()[1:], "the first file has the old names")
	f.requireExact()
}

func TestProtobufFieldsAreKnownByNumber(t *testing.T) {
	f := newAvroTopic(t)
	v1 := register(t, f.registry, schema.Protobuf, `syntax = "proto3"; message M { string a = 1; }`)
	v2 := register(t, f.registry, schema.Protobuf, `syntax = "proto3"; message M { string b = 1; int32 a = 2; }`)
	f.produce(v2+"\x0a\x01y\x10\x07", v1+"\x0a\x01x") // the older version comes late, and does not rename
	require.Equal(t, "b string, a int", f.columns())
	require.Equal(t, []string{`{"a":7,"b":"y"}`, `{"b":"x"}`}, f.rows())
	f.requireExact()
}

func TestAChangeThatIcebergRefusesGetsANewColumn(t *testing.T) {
	f := newAvroTopic(t)
	v1, v2 := f.record(`"n", "type": "long"`), f.record(`"n", "type": "double"`)
	f.produce(v1.encode(object{"n": 1}), v2.encode(object{"n": 0.5}), v1.encode(object{"n": 2}))
	require.Equal(t, "n long, n_double double", f.columns())
	require.Equal(t, []string{`{"n":1}`, `{"n_double":0.5}`, `{"n":2}`}, f.rows())
	f.requireExact()
}

func TestGoodRowsLandAmongBadOnes(t *testing.T) {
	f := newAvroTopic(t)
	v := f.record(`"s", "type": "string"`)
	nulls := f.register(`{"type": "array", "items": "null"}`)
	chain := f.record(`"next", "type": ["null", "R"]`)
	small := f.record(`"d", "type": {"type": "bytes", "logicalType": "decimal", "precision": 2}`)
	doubling := `"int"`
	for i := range 30 {
		inner := `"int"`
		if i > 0 {
			inner = fmt.Sprintf(`"T%d"`, i-1)
		}
		doubling = fmt.Sprintf(`{"type": "record", "name": "T%d", "fields": [{"name": "a", "type": %s}, {"name": "b", "type": %s}]}`, i, doubling, inner)
	}
	deep := f.register(strings.Repeat(`{"type": "array", "items": `, limits.RowDepth+1) + `"int"` + strings.Repeat("}", limits.RowDepth+1))
	cases := [][2]string{
		{"", "the value is empty"},
		{"plain text", "does not begin with the schema registry's prefix"},
		{"\x00\x00\x00\x01\x00x", "schema id 256 is not in the schema registry"},
		{v.prefix + "\x08ab", "schema 1 (AVRO): field s: the data ends too early"},
		{v.prefix + "\x02\xff", "not UTF-8"},
		{v.prefix + "\x02abc", "2 bytes follow the value"},
		{nulls.prefix + varints(1<<60, 0), "more than 500000 values"},
		{chain.prefix + strings.Repeat("\x02", 1_000_000), "more than 1000 levels deep"},
		{small.prefix + "\x02\x64", "more than its 2 digits"},
		{f.register(doubling).prefix, "more than 2000 columns"},
		{deep.prefix + "\x00", "more than 32 levels deep"},
	}
	var values []string
	for _, c := range cases {
		values = append(values, c[0], v.encode(object{"s": "ok"}))
	}
	f.produce(values...)
	causes := f.causes()
	require.Len(t, causes, len(cases))
	for i, c := range cases {
		require.Contains(t, causes[i], c[1])
	}
	require.Len(t, f.rows(), len(cases))
	require.Equal(t, "s string", f.columns())
	f.requireExact()
}

func TestNullsThatAWideRowWouldMultiplyAreLimited(t *testing.T) {
	f := newFixture(t, Options{Mode: modeJSON})
	var fields []string
	for i := range 100 {
		fields = append(fields, fmt.Sprintf(`"f%d":1`, i))
	}
	f.produce(`{"l":[{`+strings.Join(fields, ",")+`}]}`, `{"l":[`+strings.Repeat("null,", 6000)+`null]}`, `{"l":[]}`)
	require.Equal(t, []string{"the record holds more than 500000 values"}, f.causes())
	require.Equal(t, `{"l":[]}`, f.rows()[1])
	f.requireExact()
}

// outage is a registry that cannot be read.
type outage struct{ schema.Source }

var errOutage = errors.New("connection refused")

func (outage) ByID(context.Context, int32) (*schema.Schema, error) { return nil, errOutage }

func TestUnknownIDsAreNotAllRemembered(t *testing.T) {
	f := newFixture(t, Options{Mode: modeSchema, Schemas: newRegistry()})
	var values [][]byte
	for id := range refusals + 10 {
		values = append(values, []byte{0, 0, 0, byte(id >> 8), byte(id)})
	}
	f.convert(f.runOf(0, recordsOf(values...)))
	require.LessOrEqual(t, len(f.converter.decoder.answers), refusals)
	f.requireExact()
}

func TestAnUnreadableRegistryMakesNoDeadLetters(t *testing.T) {
	o := Options{Mode: modeSchema, Schemas: outage{}}
	f := newFixture(t, o)
	run := f.runOf(0, recordsOf("\x00\x00\x00\x00\x01x"))
	_, err := f.converter.Convert(t.Context(), f, []Run{run})
	require.ErrorIs(t, err, errOutage)

	validator, err := NewValidator(o)
	require.NoError(t, err)
	require.ErrorIs(t, validator.Validate(t.Context(), run.Batches[0]), errOutage)
}

func TestValidatorNamesTheRecordAndTheCause(t *testing.T) {
	f := newAvroTopic(t)
	good := f.record(`"s", "type": "string"`).encode(object{"s": "x"})
	validator, err := NewValidator(Options{Mode: modeSchema, Schemas: f.registry})
	require.NoError(t, err)
	require.NoError(t, validator.Validate(t.Context(), f.runOf(0, recordsOf([]byte(good), nil)).Batches[0]))

	late := "\x00\x00\x00\x00\x02\x02"
	b := f.runOf(0, recordsOf(good, late)).Batches[0]
	want := &batch.Error{Code: kerr.InvalidRecord.Code, Record: 1, Reason: "schema id 2 is not in the schema registry"}
	require.Equal(t, want, validator.Validate(t.Context(), b))
	f.register(`"int"`)
	require.NoError(t, validator.Validate(t.Context(), b))
}

func TestKeysWithASchemaAreDecodedAndOthersLeftAlone(t *testing.T) {
	f := newAvroTopic(t)
	key, value := f.record(`"id", "type": "int"`).encode(object{"id": 7}), f.register(`"string"`).encode("v")
	records := recordsOf([]byte(value), nil, []byte(value), []byte(value))
	records[0].Key, records[1].Key, records[2].Key, records[3].Key = []byte(key), []byte(key), []byte(key+"junk"), make([]byte, 8)
	f.convert(f.runOf(0, records))
	require.Equal(t, "value string, _kafka_key struct<id int>", f.columns())
	require.Equal(t, []string{`{"_kafka_key":{"id":7},"value":"v"}`, `{"_kafka_key":{"id":7}}`, `{"value":"v"}`, `{"value":"v"}`}, f.rows())
	require.Equal(t, true, f.scan(false)[1]["_kafka"].(object)["tombstone"])
	f.requireExact()
}

func TestLatestModeFollowsTheSubject(t *testing.T) {
	registry := newRegistry()
	f := newFixture(t, Options{Mode: modeLatest, Schemas: registry, Message: "B"})
	f.produce("\x08\x01")
	register(t, registry, schema.Protobuf, `syntax = "proto3"; message A {} message B { int32 n = 1; }`)
	f.produce("\x08\x01")
	register(t, registry, schema.Protobuf, `syntax = "proto3"; message A {} message B { int32 n = 1; string s = 2; }`)
	f.produce("\x08\x02\x12\x01x", "")
	require.Equal(t, []string{`subject "t-value" is not in the schema registry`}, f.causes())
	require.Equal(t, []string{`{"n":1}`, `{"n":2,"s":"x"}`, `{"n":0,"s":""}`}, f.rows())
	f.requireExact()
}

// rival evolves the table first, as another worker would.
type rival struct {
	avroTopic
	move func()
}

func (r *rival) Evolve(ctx context.Context, base Table, c Change) (Table, error) {
	if move := r.move; move != nil {
		r.move = nil
		move()
	}
	return r.avroTopic.Evolve(ctx, base, c)
}

func TestALostRaceToEvolveIsPlannedAgain(t *testing.T) {
	f := newAvroTopic(t)
	ours, theirs := f.record(`"a", "type": "int"`), f.record(`"b", "type": "string"`)
	other, err := NewConverter(Options{Mode: modeSchema, Schemas: f.registry})
	require.NoError(t, err)
	target := &rival{f, func() { f.convert(f.runOf(1, recordsOf(theirs.encode(object{"b": "x"})))) }}
	result, err := other.Convert(t.Context(), target, []Run{f.runOf(0, recordsOf(ours.encode(object{"a": 1})))})
	require.NoError(t, err)
	f.files = append(f.files, result.Files...)
	require.Equal(t, "b string, a int", f.columns())
	require.Equal(t, []string{`{"b":"x"}`, `{"a":1}`}, f.rows())
}

func TestANewerMappingIsRefused(t *testing.T) {
	f := newFixture(t, Options{Mode: modeRaw})
	f.table.Properties[mappingKey] = "2"
	_, err := f.converter.Convert(t.Context(), f, nil)
	require.ErrorContains(t, err, "type mapping 2")
}
