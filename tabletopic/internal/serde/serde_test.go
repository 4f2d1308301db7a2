package serde

import (
	"context"
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/internal/access"
	"github.com/tarn/tarn/internal/api"
	"github.com/tarn/tarn/metadata"
	"github.com/tarn/tarn/tabletopic/internal/registry/schema"
)

var topic = &metadata.Topic{Name: "t"}

func with(t *testing.T, format schema.Format, text string) (Serde, context.Context) {
	s, err := schema.Parse(schema.Definition{Format: format, Text: text})
	require.NoError(t, err)
	source := schema.Static{IDs: map[int32]*schema.Schema{1: s}, Subjects: map[string]int32{"t-value": 1}}
	return Serde{source}, access.With(t.Context(), access.NewGuard(access.Config{}).Caller("ann", ""))
}

func TestWhatIsShownCanBeWrittenAgain(t *testing.T) {
	const decimal = `{"type":"bytes","logicalType":"decimal","precision":30,"scale":2}`
	for _, c := range []struct {
		format       schema.Format
		schema, json string
	}{
		{schema.Avro, `"string"`, `"<é>"`},
		{
			schema.Avro, `{"type":"record","name":"R","fields":[{"name":"z","type":"long"},{"name":"prices","type":{"type":"array","items":["null",` + decimal + `]}},
				{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"m","type":{"type":"map","values":"double"}},{"name":"next","type":["null","R"]}]}`,
			`{"z":9007199254740993,"prices":[-1234567890123456789012.5,null],"at":1700000000000,"m":{"a\"b":1.5},"next":{"z":0,"prices":[],"at":0,"m":{},"next":null}}`,
		},
		{
			schema.Protobuf, `syntax = "proto3"; import "google/protobuf/timestamp.proto";
				message M { int64 big_id = 1; bool off = 2; map<string, int32> m = 3; google.protobuf.Timestamp at = 4; }`,
			`{"big_id":"9007199254740993","off":false,"m":{"a":1},"at":"2030-01-31T09:00:00Z"}`,
		},
		{schema.JSON, `{"type":"object","properties":{"n":{"type":"number"}}}`, `{"n":1.50}`},
	} {
		s, ctx := with(t, c.format, c.schema)
		encode, err := s.Encoder(ctx, topic)
		require.NoError(t, err)
		data, err := encode([]byte(c.json))
		require.NoError(t, err)
		shown := s.Decoder(topic)(ctx, data, false)
		require.Equal(t, c.json, shown.Text, shown.Error)
		require.EqualValues(t, 1, shown.SchemaID)

		for _, bad := range []string{"", c.json + "x", c.json[:len(c.json)-1]} {
			_, err := encode([]byte(bad))
			require.ErrorContains(t, err, "does not fit schema 1", "%q", bad)
		}
		cut := s.Decoder(topic)(ctx, data[:len(data)-1], false)
		require.Equal(t, data[:len(data)-1], cut.Base64)
		require.Contains(t, cut.Error, "schema 1")
	}
}

func TestProtobufRecordsNameTheirMessage(t *testing.T) {
	s, ctx := with(t, schema.Protobuf, `syntax = "proto3"; message A { int32 a = 1; } message B { message C { int32 c = 1; } }`)
	decode := s.Decoder(topic)
	require.Equal(t, `{"a":7}`, decode(ctx, []byte{0, 0, 0, 0, 1, 0, 8, 7}, false).Text)
	require.Equal(t, `{"c":7}`, decode(ctx, []byte{0, 0, 0, 0, 1, 4, 2, 0, 8, 7}, true).Text)
	require.Contains(t, decode(ctx, []byte{0, 0, 0, 0, 1, 2, 18}, false).Error, "no message at the indexes [9]")
}

func TestAFewBytesCannotUnfoldWithoutBound(t *testing.T) {
	s, ctx := with(t, schema.Avro, `{"type":"array","items":{"type":"array","items":"null"}}`)
	data := binary.AppendVarint([]byte{0, 0, 0, 0, 1}, 100_000)
	for range 100_000 {
		data = append(binary.AppendVarint(data, 4000), 0)
	}
	require.Contains(t, s.Decoder(topic)(ctx, append(data, 0), false).Error, "more than")
}

func TestNumbersAsKeysDoNotKeepValuesFromTheirSchema(t *testing.T) {
	s, ctx := with(t, schema.Avro, `"int"`)
	decode := s.Decoder(topic)
	for i := range uint64(1000) {
		key := binary.BigEndian.AppendUint64(nil, (i+2)<<24)
		require.Equal(t, api.NewPayload(key), decode(ctx, key, true))
	}
	require.Equal(t, "21", decode(ctx, []byte{0, 0, 0, 0, 1, 42}, false).Text)
	require.Nil(t, decode(ctx, nil, false))
}
