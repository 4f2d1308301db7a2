package schema

import (
	"encoding/base64"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"
)

func mustParse(t *testing.T, format Format, text string, imports ...Import) *Schema {
	t.Helper()
	s, err := Parse(Definition{Format: format, Text: text, Imports: imports})
	require.NoError(t, err)
	return s
}

const order = `syntax = "proto3";
package shop;
import "google/protobuf/timestamp.proto";
import "google/type/money.proto";
import "confluent/meta.proto";
import "confluent/type/decimal.proto";
option java_package = "com.shop";
message Zebra { message Z {} message A {} }
message Order {
  google.protobuf.Timestamp placed_at = 2;
  google.type.Money price = 1;
  confluent.type.Decimal tax = 3 [(confluent.field_meta) = { params: [{key: "scale", value: "2"}] }];
  map<string, Zebra> tags = 4;
  message Line { optional int32 qty = 1; }
  oneof pay { string card = 5; Line line = 6; }
}`

func TestDescriptorAndSourceAreTheSameSchema(t *testing.T) {
	source := mustParse(t, Protobuf, order)
	require.Equal(t, source.Normal(), mustParse(t, Protobuf, source.serialized()).Normal())

	// Generated code embeds its descriptor without JSON names.
	file, _ := decodeDescriptor(source.serialized())
	eachMessage(file.GetMessageType(), func(m *descriptorpb.DescriptorProto) {
		for _, f := range m.GetField() {
			f.JsonName = nil
		}
	})
	descriptor := mustParse(t, Protobuf, base64.StdEncoding.EncodeToString(marshal(file)))
	require.Equal(t, source.Normal(), descriptor.Normal())
	require.Contains(t, descriptor.Tidy(), "message Order {")
	require.Equal(t, source.Normal(), mustParse(t, Protobuf, descriptor.Tidy()).Normal())
}

func TestPrintingKeepsMessageIndexes(t *testing.T) {
	for body, printable := range map[string]bool{
		`map<int32, A> m = 1; message A {}`:                                   true,
		`message A {} oneof o { A a = 2; A b = 3; } map<int32, A> m = 1;`:     true,
		`message A {} map<int32, A> m = 1; message B {} map<int32, B> n = 2;`: false,
	} {
		source := mustParse(t, Protobuf, `syntax = "proto3"; message M {`+body+`}`)
		text := mustParse(t, Protobuf, source.serialized()).Tidy()
		require.Equal(t, printable, strings.Contains(text, "message M {"), text)
		require.Equal(t, source.Normal(), mustParse(t, Protobuf, text).Normal())
	}
}

func TestMapEntriesMayBeSpelledOut(t *testing.T) {
	s := mustParse(t, Protobuf, `syntax = "proto3"; message M {
		repeated TagsEntry tags = 1;
		message TagsEntry { option map_entry = true; string key = 1; int32 value = 2; } }`)
	require.Equal(t, mustParse(t, Protobuf, `syntax = "proto3"; message M { map<string, int32> tags = 1; }`).Normal(), s.Normal())
}

func TestNormalFormIgnoresSpellingOnly(t *testing.T) {
	for _, c := range []struct {
		format            Format
		text, same, other string
	}{
		{
			Avro, `{"type":"record","name":"R","namespace":"a","fields":[{"name":"f","type":["int","R"],"default":1}]}`,
			"\uFEFF" + `{ "name":"a.R", "fields":[{"default":1,"type":[{"type":"int"},"a.R"],"name":"f"}], "type":"record" }` + "\r\n",
			`{"type":"record","name":"R","namespace":"a","fields":[{"name":"f","type":["int","R"],"default":2}]}`,
		},
		{JSON, `{"type":"string","title":"t"}`, `{ "title": "\u0074", "type": "string" }`, `{"type":"string","title":"u"}`},
		{
			Protobuf, `syntax="proto3"; package p; message A { B b = 1; int32 n = 2; } message B {}`,
			`syntax = "proto3"; package p; /* c */ message A { int32 n = 2; .p.B b = 1; } message B {}`,
			`syntax="proto3"; package p; message B {} message A { B b = 1; int32 n = 2; }`,
		},
	} {
		normal := mustParse(t, c.format, c.text).Normal()
		require.Equal(t, normal, mustParse(t, c.format, c.same).Normal(), c.format)
		require.NotEqual(t, normal, mustParse(t, c.format, c.other).Normal(), c.format)
	}
}

func TestJSONReferencesResolveByName(t *testing.T) {
	for ref, name := range map[string]string{
		"user.json": "user.json", "./user.json#": "user.json", "../x/a user.json": "../x/a user.json",
		"https://example.com/user": "https://example.com/user", "urn:shop:user": "urn:shop:user",
	} {
		for _, id := range []string{"", `"$id":"https://example.com/a/order.json",`} {
			s := mustParse(t, JSON, `{`+id+`"properties":{"u":{"$ref":"`+ref+`"}}}`, Import{"ser.json", `{}`}, Import{name, `{"title":"User"}`})
			require.Equal(t, "User", s.JSON.Properties["u"].Ref.Title)
		}
	}
}

func TestNothingIsFetched(t *testing.T) {
	var calls atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { calls.Add(1) }))
	defer server.Close()
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "a.json"), []byte(`{}`), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "a.proto"), []byte(`syntax = "proto3";`), 0o600))
	t.Chdir(dir)
	for _, d := range []Definition{
		{Format: JSON, Text: `{"$ref":"` + server.URL + `/a.json"}`},
		{Format: JSON, Text: `{"$schema":"` + server.URL + `/a.json"}`},
		{Format: JSON, Text: `{"$ref":"file://` + filepath.ToSlash(dir) + `/a.json"}`},
		{Format: JSON, Text: `{"$ref":"a.json"}`},
		{Format: Protobuf, Text: `syntax = "proto3"; import "a.proto";`},
	} {
		_, err := Parse(d)
		require.ErrorContains(t, err, "among the schema's references", d.Text)
	}
	require.Zero(t, calls.Load())
}

func TestBadSchemasNameTheCause(t *testing.T) {
	untyped := base64.StdEncoding.EncodeToString(marshal(&descriptorpb.FileDescriptorProto{
		MessageType: []*descriptorpb.DescriptorProto{{Name: proto.String("M"), Field: []*descriptorpb.FieldDescriptorProto{{Name: proto.String("f")}}}},
	}))
	for cause, d := range map[string]Definition{
		"not JSON":    {Format: Avro, Text: `{"type":`},
		"Missing":     {Format: Avro, Text: `{"type":"array","items":"Missing"}`},
		"levels deep": {Format: JSON, Text: strings.Repeat(`{"not":`, 300) + `{}` + strings.Repeat(`}`, 300)},
		"exponent":    {Format: JSON, Text: `{"maximum":1e999999}`},
		"/type":       {Format: JSON, Text: `{"type":"strng"}`},
		"default:1:":  {Format: Protobuf, Text: `syntax = "proto3"; message {`},
		"empty":       {Format: Protobuf, Text: " "},
		"M.f":         {Format: Protobuf, Text: untyped},
		"XML":         {Format: "XML", Text: `<a/>`},
	} {
		_, err := Parse(d)
		require.ErrorIs(t, err, ErrInvalid, cause)
		require.ErrorContains(t, err, cause)
	}
}

// FuzzParse holds that whatever parses can be stored and read again unchanged.
func FuzzParse(f *testing.F) {
	f.Add(order)
	f.Add(`{"type":"record","name":"R","fields":[{"name":"f","type":["null","R"]}]}`)
	f.Add(`{"type":"object","properties":{"a":{"$ref":"#"}}}`)
	f.Add("CgFhIhAKAU0SCwoBZhgBIAEoBVIAYgZwcm90bzM=")
	f.Fuzz(func(t *testing.T, text string) {
		for _, format := range []Format{Avro, Protobuf, JSON} {
			if s, err := Parse(Definition{Format: format, Text: text}); err == nil {
				require.Equal(t, s.Normal(), mustParse(t, format, s.Tidy()).Normal())
			}
		}
	})
}
