package rows

import (
	"fmt"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/tabletopic/internal/registry/schema"
)

func TestJSONAsProgramsWriteItGivesTheSameRowWithNoRawCopy(t *testing.T) {
	spellings := []string{
		`{"id":9007199254740993,"qty":1,"total":1000,"note":"é <a/> 😀","tags":["x","y"],"at":{"zip":"1"}}`,
		`{"id": 9007199254740993, "qty": 1.0, "total": 1000.0, "note": "\u00e9 <a/> \ud83d\ude00", "tags": ["x", "y"], "at": {"zip": "1"}}`,
		`{"id":9007199254740993,"qty":1,"total":1e3,"note":"é \u003ca/\u003e 😀","tags":["x","y"],"at":{"zip":"1"}}` + "\n",
		`{"id":9007199254740993,"qty":1.00,"total":1.0E+3,"note":"\u00E9 \u003Ca/\u003E \uD83D\uDE00","tags":["x","y"],"at":{"zip":"1"}}`,
		`{"at":{"zip":"1"},"tags":["x","y"],"note":"\u00e9 <a\/> \ud83d\ude00","total":1.000000e+03,"qty":10e-1,"id":9.007199254740993e15}`,
		"\uFEFF{\r\n\t\"id\" : 9007199254740993,\r\n\t\"qty\" : 1,\r\n\t\"total\" : 1000,\r\n\t\"note\" : \"é <a/> 😀\",\r\n" +
			"\t\"tags\" : [\r\n\t\t\"x\",\r\n\t\t\"y\"\r\n\t],\r\n\t\"\\u0061t\" : { \"zip\" : \"1\" },\r\n\t\"gone\" : null\r\n}\r\n",
	}
	var want string
	for first := range spellings { // whichever comes first makes the same columns
		f := newFixture(t, Options{Mode: modeJSON})
		f.produce(spellings[first])
		f.produce(spellings...)
		f.requireExact()
		require.Zero(t, count(f.metrics.rawCopies))
		require.Zero(t, count(f.metrics.overflows))
		require.Equal(t, 1, f.evolved)
		for _, row := range f.rows() {
			if want == "" {
				want = row
			}
			require.Equal(t, want, row)
		}
	}
	require.Equal(t, `{"at":{"zip":"1"},"id":"9007199254740993","note":"é <a/> 😀","qty":"1","tags":["x","y"],"total":"1000"}`, want)
}

func TestOneProgramsDocumentsShareAShape(t *testing.T) {
	f := newFixture(t, Options{Mode: modeJSON})
	f.produce(
		`{"price": 10.50, "who": "\u00e9", "n": [1, 2]}`,
		`{"price": 10.25, "who": "e", "n": [1, 2, 3, 4]}`,
		`{"price": 7.00, "who": "", "n": [5, 6, 7]}`,
	)
	shapes := map[any]bool{}
	for _, row := range f.scan(false) {
		shapes[row["_kafka"].(map[string]any)["rebuild"]] = true
	}
	require.Len(t, shapes, 1)
}

func TestInferenceDoesNotMislead(t *testing.T) {
	f := newFixture(t, Options{Mode: modeJSON})
	f.produce(`{"price":10,"id":1,"ratio":0.1234567890123,"late":null,"list":[],"box":{},"ts":"2024-05-01T10:00:00Z"}`)
	require.Equal(t, "price decimal(38, 9), id decimal(38, 9), ratio double, ts string", f.columns())
	f.produce(
		`{"price":10.5,"id":18446744073709551615,"ratio":2,"late":true,"list":[{"a":"x"},null],"box":{"b":[[1]]}}`,
		`{"ratio":9007199254740993,"price":0.30000000000000004,"id":"n/a","list":[{"a": [ 5 ]}]}`,
	)
	require.Equal(t, "price decimal(38, 9), id decimal(38, 9), ratio double, ts string, late boolean, "+
		"list list<struct<a list<decimal(38, 9)>>>, box struct<b list<list<decimal(38, 9)>>>", f.columns())
	require.Equal(t, []string{
		`{"id":"1","price":"10","ratio":0.1234567890123,"ts":"2024-05-01T10:00:00Z"}`,
		`{"_kafka_overflow":"{\"list[0].a\":\"x\"}","box":{"b":[["1"]]},"id":"18446744073709551615","late":true,"list":[{"a":null},null],"price":"10.5","ratio":2}`,
		`{"_kafka_overflow":"{\"id\":\"n/a\",\"price\":0.30000000000000004,\"ratio\":9007199254740993}","list":[{"a":["5"]}],"price":"0.3","ratio":9007199254740992}`,
	}, f.rows())
	require.Equal(t, 4, count(f.metrics.overflows))
	require.Zero(t, count(f.metrics.rawCopies))
	f.requireExact()
}

func TestPinnedTypes(t *testing.T) {
	f := newFixture(t, Options{Mode: modeJSON, Columns: "ts timestamptz, day date, at time, local timestamp, items.price decimal(12,2), " +
		"n int, key uuid, blob binary, labels map<string, long>"})
	f.produce(
		`{"ts":"2024-05-01T10:00:00.120Z","day":"2024-02-29","at":"23:59:59.5","local":"2024-05-01 10:00:00","items":[{"price":1.5}],"n":1e2,"blob":"AQI=","labels":{"a":1,"é":null}}`,
		`{"ts":"2024-05-01 12:00:00.12+02:00"}`,
		`{"ts":1714557600120}`,
		`{"ts":"2024-05-01T04:30:00.120000999-0530"}`,
		`{"ts":1714557600,"day":"2023-02-29","n":3000000000,"labels":{"a.b":"x"},"key":"nope"}`,
	)
	require.Equal(t, "ts timestamptz, day date, at time, local timestamp, items list<struct<price decimal(12, 2)>>, "+
		"n int, blob binary, labels map<string, long>, key uuid", f.columns())
	moment := `{"ts":"2024-05-01T10:00:00.12Z"}`
	require.Equal(t, []string{
		`{"at":"23:59:59.5","blob":"AQI=","day":"2024-02-29","items":[{"price":"1.5"}],"labels":[{"key":"a","value":1},{"key":"é","value":null}],"local":"2024-05-01T10:00:00","n":100,"ts":"2024-05-01T10:00:00.12Z"}`,
		moment, moment, moment,
		`{"_kafka_overflow":"{\"day\":\"2023-02-29\",\"key\":\"nope\",\"labels.a\\\\.b\":\"x\",\"n\":3000000000,\"ts\":1714557600}","labels":[{"key":"a.b","value":null}]}`,
	}, f.rows())
	require.Zero(t, count(f.metrics.rawCopies))
	f.requireExact()
}

func TestAPinOfAnotherTypeGetsANewColumn(t *testing.T) {
	f := newFixture(t, Options{Mode: modeJSON})
	f.produce(`{"ts":"2024-05-01"}`)
	for _, pinned := range []string{"ts date", ""} {
		var err error
		f.converter, err = NewConverter(Options{Mode: modeJSON, Columns: pinned})
		require.NoError(t, err)
		f.produce(`{"ts":"2024-05-02"}`)
	}
	require.Equal(t, "ts string, ts_date date", f.columns())
	require.Equal(t, []string{`{"ts":"2024-05-01"}`, `{"ts_date":"2024-05-02"}`, `{"ts_date":"2024-05-02"}`}, f.rows())
	f.requireExact()
}

func TestAwkwardNamesGetStableDistinctColumns(t *testing.T) {
	f := newFixture(t, Options{Mode: modeJSON})
	f.produce(`{"id":"1","ID":"2","a.b":"3","a_b":"4","_kafka":"5","_KAFKA_overflow":"6","":"7","_file":"8","größe €":"9"}`)
	f.produce(`{"a_b":"4","ID":"2","_kafka":"5"}`)
	require.Equal(t, "id string, ID_2 string, a_b string, a_b_2 string, _kafka_2 string, _KAFKA_overflow_2 string, _ string, _file_2 string, größe € string", f.columns())
	require.Equal(t, `{"ID_2":"2","_kafka_2":"5","a_b_2":"4"}`, f.rows()[1])
	require.Equal(t, 1, f.evolved)
	f.requireExact()
}

func TestColumnsThatOthersChangeDoNotStopTheTable(t *testing.T) {
	f := newFixture(t, Options{Mode: modeJSON})
	f.produce(`{"a":"x","b":"y"}`)
	fields, last := f.table.Schema.Fields()[1:], f.table.LastColumnID // "a" is dropped
	byNumber := &iceberg.MapType{KeyID: last + 2, KeyType: iceberg.Int32Type{}, ValueID: last + 3, ValueType: iceberg.StringType{}}
	fields = append(fields, iceberg.NestedField{ID: last + 1, Name: "m", Type: byNumber}, iceberg.NestedField{ID: last + 4, Name: "n", Type: iceberg.TimestampNsType{}})
	f.table.Schema, f.table.LastColumnID = iceberg.NewSchema(7, fields...), last+4

	f.produce(`{"a":"x","m":{"1":"z"},"n":true}`)
	require.Equal(t, "b string, m map<int, string>, n timestamp_ns, a string, m_struct struct<1 string>, n_boolean boolean", f.columns())
	f.requireExact()
}

func TestNoColumnTakesTheNameOfAnOldPartitionField(t *testing.T) {
	f := newFixture(t, Options{Mode: modeJSON}, hourly)
	f.by = nil
	f.bindSpec()
	f.produce(`{"p0":true}`)
	require.Equal(t, []string{`{"p0_2":true}`}, f.rows())
	f.requireExact()
}

func TestFieldsPastTheLimitGoToOverflow(t *testing.T) {
	f := newFixture(t, Options{Mode: modeJSON})
	var fields []string
	for i := range limits.InferredColumns + 1 {
		fields = append(fields, fmt.Sprintf(`"f%d":true`, i))
	}
	f.produce("{" + strings.Join(fields, ",") + "}")
	f.produce(`{"f0":false,"more":{"a": 1}}`)
	require.Equal(t, limits.InferredColumns, strings.Count(f.columns(), "boolean"))
	require.Equal(t, `{"_kafka_overflow":"{\"more\":{\"a\":1}}","f0":false}`, f.rows()[1])
	require.Equal(t, 2, count(f.metrics.overflows))
	f.requireExact()
}

func TestUnreadableJSONIsADeadLetterThatNamesTheCause(t *testing.T) {
	cases := [][2]string{
		{"", "the value is empty"},
		{`{"a":1`, "expected a comma or }, but the value ends"},
		{`{'a':1}`, "at byte 1: expected a string in double quotes"},
		{`{"a":1,}`, "at byte 7: expected a string"},
		{`{"a":01}`, "no leading zero"},
		{`{"a":True}`, `expected a value, found "True}"`},
		{`{"a":1}{"a":2}`, "expected the end after one JSON value"},
		{"{\"a\":\"caf\xe9\"}", "not UTF-8"},
		{"{\"a\":\"x\ny\"}", `control character '\n'`},
		{`{"a":"\x"}`, "expected an escape sequence"},
		{"\xff\xfe{\x00}\x00", "UTF-16"},
		{"\x00\x00\x00\x00\x01{}", "tarn.table.mode=schema"},
		{`[{"a":1}]`, "not an object"},
		{`null`, "not an object"},
		{`{"a":` + strings.Repeat("[", 1_000_000), "nested more than 32 levels"},
		{`{"list":[` + strings.Repeat("1,", limits.RowValues) + `1]}`, "more than 500000 values"},
		{`{"a":"` + strings.Repeat("x", limits.RowBytes) + `"}`, "the limit for decoding"},
	}
	f := newFixture(t, Options{Mode: modeJSON})
	values := []string{`{"a":1,"list":[1]}`}
	for _, c := range cases {
		values = append(values, c[0])
	}
	f.produce(append(values, `{"a":2}`)...)
	causes := f.causes()
	require.Len(t, causes, len(cases))
	for i, c := range cases {
		require.Contains(t, causes[i], c[1])
	}
	require.Equal(t, []string{`{"a":"1","list":["1"]}`, `{"a":"2"}`}, f.rows())
	f.requireExact()
}

func TestARepeatedKeyKeepsItsLastValueAndItsBytes(t *testing.T) {
	f := newFixture(t, Options{Mode: modeJSON})
	f.produce(`{"a":"x","a":"y"}`, `{"a":"x","a":null}`)
	require.Equal(t, []string{`{"a":"y"}`, `{}`}, f.rows())
	require.Equal(t, 2, count(f.metrics.rawCopies))
	f.requireExact()
}

func TestJSONSchemaMapping(t *testing.T) {
	registry := newRegistry()
	prefix := register(t, registry, schema.JSON, `{
		"type": "object",
		"properties": {
			"id": {"type": "integer"},
			"total": {"type": ["number", "null"]},
			"at": {"type": "string", "format": "date-time"},
			"state": {"enum": ["new", "paid"]},
			"buyer": {"oneOf": [{"type": "null"}, {"$ref": "#/definitions/person"}]},
			"lines": {"type": "array", "items": {"allOf": [{"properties": {"sku": {"type": "string"}}}, {"properties": {"n": {"type": "integer"}}}]}},
			"labels": {"type": "object", "additionalProperties": {"type": "string"}},
			"either": {"type": ["string", "integer"]}
		},
		"definitions": {"person": {"type": "object", "properties": {"name": {"type": "string"}, "boss": {"$ref": "#/definitions/person"}}}}
	}`)
	f := newFixture(t, Options{Mode: modeSchema, Schemas: registry})
	f.produce(prefix + `{"id": 9007199254740993, "total": 2.50, "buyer": {"name": "a", "boss": {"name": "b"}}, "either": 1, "extra": true}`)
	require.Equal(t, "id long, total double, at timestamptz, state string, buyer struct<name string>, "+
		"lines list<struct<sku string, n long>>, labels map<string, string>", f.columns())
	require.Equal(t, []string{
		`{"_kafka_overflow":"{\"buyer.boss\":{\"name\":\"b\"},\"either\":1,\"extra\":true}","buyer":{"name":"a"},"id":9007199254740993,"total":2.5}`,
	}, f.rows())
	f.requireExact()
}
