package rows

import (
	"context"
	"fmt"
	"math/big"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/internal/batch"
	"github.com/tarn/tarn/internal/settings"
	"github.com/tarn/tarn/tabletopic/internal/codec"
	"github.com/tarn/tarn/tabletopic/internal/keyindex"
	"github.com/tarn/tarn/tabletopic/internal/keys"
)

func newChangeTopic(t testing.TB, pinned string) *fixture {
	return newFixture(t, Options{Mode: modeJSON, Write: settings.WriteDebezium, Columns: pinned})
}

// keyedRecords takes keys and values in turn. An empty one is null.
func keyedRecords(texts ...string) []record {
	null := func(text string) []byte {
		if text == "" {
			return nil
		}
		return []byte(text)
	}
	records := make([]record, len(texts)/2)
	for i := range records {
		records[i].Key, records[i].Value = null(texts[2*i]), null(texts[2*i+1])
	}
	return records
}

func (f *fixture) apply(keysAndValues ...string) {
	f.t.Helper()
	f.convert(f.runOf(0, keyedRecords(keysAndValues...)))
}

// Index implements Recaller for a first conversion, before which the table is empty.
func (f *fixture) Index(context.Context, []Run) (*keyindex.Index, error) {
	return keyindex.New(keyindex.NewCache(0), f.bucket, f.table.Schema, settings.WriteDebezium)
}

// withSchema is an event as the JSON converter writes it, of a row with one column, c.
func withSchema(op, column, value string) string {
	return fmt.Sprintf(`{"schema":{"type":"struct","fields":[{"type":"struct","field":"after","fields":[{"field":"c",%s}]}]},`+
		`"payload":{"before":null,"after":{"c":%s},"source":{},"op":%q}}`, column, value, op)
}

func named(kind, name string) string { return fmt.Sprintf(`"type":%q,"name":%q`, kind, name) }

func decimalOf(precision, scale int) string {
	return named("bytes", "org.apache.kafka.connect.data.Decimal") + fmt.Sprintf(`,"parameters":{"scale":"%d","connect.decimal.precision":"%d"}`, scale, precision)
}

var variableDecimal = named("struct", "io.debezium.data.VariableScaleDecimal") + `,"fields":[{"type":"int32","field":"scale"},{"type":"bytes","field":"value"}]`

func TestDebeziumMapping(t *testing.T) {
	const times = "io.debezium.time."
	for _, tc := range []struct{ schema, value, column, want string }{
		{`"type":"int16"`, `-7`, "int", `-7`},
		{`"type":"double"`, `"NaN"`, "double", `"NaN"`},
		{`"type":"string"`, `"a\nb"`, "string", `"a\nb"`},
		{named("int32", times+"Date"), `-1`, "date", `"1969-12-31"`},
		{named("int32", times+"Date"), `2147483647`, "date", `"9999-12-31"`},
		{named("int32", times+"Time"), `1500`, "long", `1500000`},
		{named("int64", times+"MicroTime"), `1500`, "long", `1500`},
		{named("int64", times+"NanoTime"), `1500`, "long", `1`},
		{named("int64", times+"Timestamp"), `1714557600500`, "timestamp", `"2024-05-01T10:00:00.5`},
		{named("int64", times+"Timestamp"), `9223372036825200000`, "timestamp", `"9999-12-31T23:59:59.999999`},
		{named("int64", times+"MicroTimestamp"), `1714557600000001`, "timestamp", `"2024-05-01T10:00:00.000001`},
		{named("int64", times+"NanoTimestamp"), `-1`, "timestamp", `"1969-12-31T23:59:59.999999`},
		{named("string", times+"ZonedTimestamp"), `"2024-05-01T12:00:00.25+02:00"`, "timestamptz", `"2024-05-01T10:00:00.25Z"`},
		{named("string", times+"ZonedTimestamp"), `"-infinity"`, "timestamptz", `"0001-01-01T00:00:00Z"`},
		{named("string", times+"IsoDate"), `"1960-05-01Z"`, "date", `"1960-05-01"`},
		{named("string", times+"IsoTime"), `"00:00:01.5Z"`, "long", `1500000`},
		{named("int64", "org.apache.kafka.connect.data.Timestamp"), `1000`, "timestamptz", `"1970-01-01T00:00:01Z"`},
		{named("string", "io.debezium.data.Json"), `"{}"`, "string", `"{}"`},
		{decimalOf(12, 2), `"/oM="`, "decimal(12, 2)", `"-3.81"`},
		{decimalOf(12, 2), `-3.8e1`, "decimal(12, 2)", `"-38"`},
		{decimalOf(50, 4), `"/oM="`, "string", `"-0.0381"`},
		{decimalOf(5, -2), `"AX0="`, "string", `"38100"`},
		{variableDecimal, `{"scale":1,"value":"AX0="}`, "string", `"38.1"`},
		{`"type":"array","items":{` + named("int32", times+"Date") + `}`, `[1,null]`, "list<date>", `["1970-01-02",null]`},
		{`"type":"map","keys":{"type":"string"},"values":{"type":"int8"}`, `{"é\"":1}`, "map<string, int>", `[{"key":"é\"","value":1}]`},
		{`"type":"map","keys":{"type":"int32"},"values":{"type":"boolean"}`, `[[1,true]]`, "map<int, boolean>", `[{"key":1,"value":true}]`},
	} {
		f := newChangeTopic(t, "")
		f.apply("k", withSchema("c", tc.schema, tc.value))
		require.Empty(t, f.causes(), tc)
		require.Equal(t, "c "+tc.column, f.columns(), tc)
		require.Contains(t, f.rows()[0], `{"c":`+tc.want, tc)
	}
}

func TestPinsSayWhatEventsWithNoSchemaMean(t *testing.T) {
	f := newChangeTopic(t, "d date, t timestamptz, p decimal(12,2)")
	f.apply(
		"1", `{"op":"r","after":{"d":1,"t":1000001,"p":"/oM=","other":"/oM="}}`,
		"2", "\uFEFF{ \"after\": {\"d\": \"1970-01-02Z\", \"t\": \"1970-01-01T00:00:01.000001Z\", \"p\": \"-3.81\", \"other\": \"/oM=\"},\r\n \"op\": \"u\" }",
	)
	row := `{"d":"1970-01-02","other":"/oM=","p":"-3.81","t":"1970-01-01T00:00:01.000001Z"}`
	require.Equal(t, []string{row, row}, f.rows())
}

func TestDebeziumInAvro(t *testing.T) {
	registry := newRegistry()
	topic := avroTopic{newFixture(t, Options{Mode: modeSchema, Write: settings.WriteDebezium, Schemas: registry}), registry}
	key := topic.record(`"id", "type": "int"`)
	widerKey := topic.record(`"id", "type": "long"`)
	// As Confluent's converter writes it: after names the record that before defines.
	events := topic.record(`"before", "type": ["null", {"type": "record", "name": "Value", "fields": [
		{"name": "day", "type": ["null", {"type": "int", "connect.name": "io.debezium.time.Date"}]},
		{"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis", "connect.name": "org.apache.kafka.connect.data.Timestamp"}},
		{"name": "price", "type": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2, "connect.name": "org.apache.kafka.connect.data.Decimal", "connect.parameters": {"scale": "2"}}},
		{"name": "exact", "type": {"type": "record", "name": "VariableScaleDecimal", "namespace": "io.debezium.data", "connect.name": "io.debezium.data.VariableScaleDecimal",
			"fields": [{"name": "scale", "type": "int"}, {"name": "value", "type": "bytes"}]}},
		{"name": "body", "type": "string"}]}]`,
		`"after", "type": ["null", "Value"]`, `"source", "type": {"type": "record", "name": "Source", "fields": [{"name": "lsn", "type": "long"}]}`, `"op", "type": "string"`)
	event := func(op string, lsn, day int, body string) string {
		var row any
		if op != "d" {
			row = object{"day": day, "at": 1000, "price": big.NewRat(5, 4), "exact": object{"scale": 1, "value": []byte{15}}, "body": body}
		}
		return events.encode(object{"before": nil, "after": row, "source": object{"lsn": lsn}, "op": op})
	}
	topic.apply(
		key.encode(object{"id": 1}), event("r", 1, 1, "long"),
		key.encode(object{"id": 3}), event("c", 2, 1, "gone"),
		widerKey.encode(object{"id": 1}), event("u", 3, 2, "__debezium_unavailable_value"),
		widerKey.encode(object{"id": 3}), event("d", 4, 0, ""),
		widerKey.encode(object{"id": 1}), event("d", 5, 0, ""),
		widerKey.encode(object{"id": 1}), "",
		widerKey.encode(object{"id": 2}), event("c", 5, 2, "__debezium_unavailable_value"),
		key.encode(object{"id": 9}), key.encode(object{"id": 9}),
	)
	require.Len(t, topic.causes(), 1)
	require.Contains(t, topic.causes()[0], "set tarn.table.write=upsert")
	require.Equal(t, []string{`{"_kafka_key":{"id":2},"at":"1970-01-01T00:00:01Z","body":"long","day":"1970-01-03","exact":"1.5","price":"1.25"}`}, topic.rows())
}

func TestEveryPlaceholderKeepsTheEarlierValue(t *testing.T) {
	const text = `"__debezium_unavailable_value"`
	var numbers []string
	for _, b := range []byte(strings.Trim(text, `"`)) {
		numbers = append(numbers, fmt.Sprint(b))
	}
	list := func(item string) string { return `"type":"array","items":{` + item + `}` }
	for _, tc := range []struct{ schema, value, placeholder string }{
		{`"type":"string"`, `"long"`, text},
		{`"type":"string"`, `"{}"`, fmt.Sprintf("%q", "{"+text+":"+text+"}")},
		{`"type":"bytes"`, `"AQ=="`, `"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="`},
		{list(`"type":"string"`), `["a",null,"b"]`, "[" + text + "]"},
		{list(`"type":"int64"`), `[]`, "[" + strings.Join(numbers, ",") + "]"},
		{list(decimalOf(9, 2)), `[1]`, "[" + strings.Join(numbers, ",") + "]"},
		{list(named("string", "io.debezium.data.Uuid")), `[null]`, `["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]`},
		{`"type":"map","keys":{"type":"string"},"values":{"type":"string"}`, `{"a":"b"}`, "{" + text + ":" + text + "}"},
	} {
		want, f := newChangeTopic(t, ""), newChangeTopic(t, "")
		want.apply("k", withSchema("c", tc.schema, tc.value))
		f.apply("k", withSchema("c", tc.schema, tc.value), "k", withSchema("u", tc.schema, tc.placeholder))
		require.Empty(t, f.causes(), tc)
		require.Equal(t, want.rows(), f.rows(), tc)
	}
}

func TestAnEventThatCannotBeAppliedIsADeadLetterAndChangesNothing(t *testing.T) {
	for _, tc := range []struct{ key, value, want string }{
		{"", `{"op":"t"}`, "TRUNCATE"},
		{"k", `{"op":"m"}`, `op "m", which changes no row`},
		{"", `{"op":"c","after":{}}`, "give the source table a primary key"},
		{"", ``, "no key"},
		{"k", `{"id":1}`, "set tarn.table.write=upsert"},
		{"k", `{"schema":{},"payload":{"id":1}}`, "set tarn.table.write=upsert"},
		{"k", `{"op":"u","after":null}`, "no row in its field after"},
		{"k", `{"op":"d"`, "invalid JSON"},
		{"k", `[]`, "not an object"},
		{"k", withSchema("u", `"type":"int32"`, `1e10`), `column "c": "1e10" is not the int`},
		{"k", withSchema("u", `"type":"array"`, `[]`), "does not say what it holds"},
		{"k", withSchema("u", decimalOf(2, 0), `"AX0="`), "more than the 2 digits"},
		{"k", withSchema("u", decimalOf(2, 0), `1e999999999`), "is not the decimal"},
		{"k", withSchema("u", variableDecimal, `{"scale":2000000000,"value":"AQ=="}`), "more than 150000 digits"},
		{"gone", withSchema("u", `"type":"string"`, `"__debezium_unavailable_value"`), "REPLICA IDENTITY FULL"},
	} {
		f := newChangeTopic(t, "")
		f.apply("gone", "", "k", withSchema("c", `"type":"string"`, `"kept"`), tc.key, tc.value)
		require.Equal(t, []string{`{"c":"kept"}`}, f.rows(), tc)
		require.Len(t, f.causes(), 1, tc)
		require.Contains(t, f.causes()[0], tc.want)
		require.Equal(t, tc.want == "TRUNCATE", count(f.metrics.truncates) == 1)
	}
}

func TestEffectsKnowAKeyWhateverItsSchema(t *testing.T) {
	v, err := NewValidator(Options{Mode: modeJSON, Write: settings.WriteDebezium})
	require.NoError(t, err)
	b := newChangeTopic(t, "").runOf(0, keyedRecords(
		`{"id":1}`, `{"op":"c","after":{}}`,
		`{"schema":{"type":"struct"},"payload":{"id":1}}`, `{"op":"d"}`,
		`{"schema":{"type":"struct"},"payload":{ "id": 1 }}`, ``,
		`{"payload":{"id":1},"schema":{}}`, `{"op":"t"}`,
		`{"schema":{},"payload":{"id":1},"more":{}}`, ``,
	)).Batches[0]
	var effects []Effect
	seen := map[keys.ID]int{}
	require.NoError(t, v.Effects(t.Context(), b, func(_ *batch.Record, key keys.ID, e Effect) error {
		effects = append(effects, e)
		seen[key]++
		return nil
	}))
	require.Equal(t, []Effect{Puts, Deletes, Deletes, Refused, Deletes}, effects)
	require.Equal(t, 4, seen[keys.Of(settings.WriteDebezium, []byte(`{"id":1}`))])
	require.ErrorContains(t, v.Validate(t.Context(), b), "TRUNCATE")
}

func FuzzChangeEvents(f *testing.F) {
	f.Add([]byte(`{"op":"u","after":{"d":1,"t":"infinity","p":"/oM="}}`))
	f.Add([]byte(withSchema("c", decimalOf(12, 2), `1.5e-1`)))
	f.Add([]byte(withSchema("u", variableDecimal, `{"scale":1,"value":"AX0="}`)))
	f.Add([]byte(withSchema("u", named("string", "io.debezium.time.IsoDate"), `"+10000-01-01Z"`)))
	f.Add([]byte(withSchema("u", `"type":"map","keys":{"type":"int32"},"values":{"type":"array","items":{"type":"float"}}`, `[[1,[2]]]`)))
	d, err := newDecoder(Options{Mode: modeJSON, Write: settings.WriteDebezium, Columns: "d date, t timestamp, p decimal(5,2)"})
	require.NoError(f, err)
	f.Fuzz(func(t *testing.T, data []byte) {
		require.Equal(t, keys.Of(settings.WriteDebezium, data), d.hasher.Of(data), "an earlier key changed this one's id")
		if e, err := d.event(t.Context(), new(codec.Arena), &batch.Record{Key: data, Value: data}); err != nil {
			require.NotNil(t, asUnfit(err))
		} else if e.plan != nil {
			require.Len(t, e.row.Items, len(e.plan.typ.Fields))
		}
	})
}
