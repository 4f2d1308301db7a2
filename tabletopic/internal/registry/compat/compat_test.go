package compat

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/tabletopic/internal/registry/schema"
)

// change gives, for each direction, a part of the reason for refusal, or "".
type change struct{ name, old, next, backward, forward string }

func run(t *testing.T, format schema.Format, wrap func(string) string, changes []change) {
	for _, c := range changes {
		t.Run(c.name, func(t *testing.T) {
			parse := func(text string) *schema.Schema {
				s, err := schema.Parse(schema.Definition{Format: format, Text: wrap(text)})
				require.NoError(t, err)
				return s
			}
			old, next := parse(c.old), parse(c.next)
			for level, want := range map[Level]string{Backward: c.backward, Forward: c.forward} {
				if got := strings.Join(level.Check(next, old, 1), "; "); want == "" {
					require.Empty(t, got, level)
				} else {
					require.Contains(t, got, want, level)
				}
			}
			require.Equal(t, c.backward+c.forward == "", Full.Check(next, old, 1) == nil)
			require.Empty(t, None.Check(next, old, 1))
			require.Empty(t, Full.Check(parse(c.old), old, 1), "a schema is compatible with itself")
			require.Empty(t, Full.Check(parse(c.next), next, 1), "a schema is compatible with itself")
		})
	}
}

func TestAvroFollowsSchemaResolution(t *testing.T) {
	run(t, schema.Avro, func(fields string) string { return `{"type":"record","name":"R","fields":[` + fields + `]}` }, []change{
		{"added with default", ``, `{"name":"qty","type":"int","default":0}`, "", ""},
		{"added without default", ``, `{"name":"qty","type":"int"}`, "qty", ""},
		{"widened", `{"name":"qty","type":"int"}`, `{"name":"qty","type":"long"}`, "", "qty"},
		{"made nullable", `{"name":"qty","type":"int"}`, `{"name":"qty","type":["null","int"]}`, "", "qty"},
		{"renamed", `{"name":"qty","type":"int"}`, `{"name":"n","aliases":["qty"],"type":"int"}`, "", "qty"},
		{"symbol added", `{"name":"e","type":{"type":"enum","name":"E","symbols":["A"]}}`,
			`{"name":"e","type":{"type":"enum","name":"E","symbols":["A","NEW"]}}`, "", "NEW"},
	})
}

func TestProtobufFollowsTheWireFormat(t *testing.T) {
	wrap := func(body string) string {
		if strings.HasPrefix(body, "syntax") {
			return body
		}
		return `syntax = "proto3"; message M {` + body + `}`
	}
	run(t, schema.Protobuf, wrap, []change{
		{"added and removed", `int32 a = 1;`, `string b = 2;`, "", ""},
		{"renamed and widened", `int32 a = 1;`, `uint64 b = 1;`, "", ""},
		{"made optional", `int32 a = 1;`, `optional int32 a = 1;`, "", ""},
		{"zigzag", `int32 a = 1;`, `sint32 a = 1;`, "M.a (number 1)", "sint32"},
		{"repeated string", `string a = 1;`, `repeated bytes a = 1;`, "", ""},
		{"repeated number", `int32 a = 1;`, `repeated int32 a = 1;`, "repeated", "repeated"},
		{"message added", ``, `message N {}`, "", "no message M.N"},
		{"other message", `message A {} message B {} A a = 1;`, `message A {} message B {} B a = 1;`, "M.B", "M.A"},
		{"map renamed", `map<string, int32> a = 1;`, `map<string, int64> b = 1;`, "", ""},
		{"map value", `map<string, int32> a = 1;`, `map<string, string> a = 1;`, "value", "value"},
		{"recursive", `M m = 1;`, `M m = 1; int32 a = 2;`, "", ""},
		{"oneof grows", `oneof o { int32 a = 1; }`, `oneof o { int32 a = 1; int32 b = 2; }`, "", "seem unset"},
		{"one into a oneof", `int32 a = 1;`, `oneof o { int32 a = 1; }`, "", ""},
		{"two into a oneof", `int32 a = 1; int32 b = 2;`, `oneof o { int32 a = 1; int32 b = 2; }`, "can set both", ""},
		{"required", `syntax = "proto2"; message M {}`, `syntax = "proto2"; message M { required int32 a = 1; }`, "requires", "required"},
		{"package", `syntax = "proto3"; package a;`, `syntax = "proto3"; package b;`, "package", "package"},
	})
}

func TestJSONReaderAcceptsAllThatTheWriterDoes(t *testing.T) {
	const closed, d2020 = `"type":"object","additionalProperties":false,`, `"$schema":"https://json-schema.org/draft/2020-12/schema",`
	run(t, schema.JSON, func(body string) string { return "{" + body + "}" }, []change{
		{"added to closed", closed + `"properties":{}`, closed + `"properties":{"a":{"type":"string"}}`, "", `"a"`},
		{"added to open", `"type":"object"`, `"type":"object","properties":{"a":{"type":"string"}}`, "leaves open", ""},
		{"required", `"properties":{"a":{}}`, `"properties":{"a":{}},"required":["a"]`, `requires the property "a"`, ""},
		{"required with default", `"properties":{"a":{}}`, `"properties":{"a":{"default":1}},"required":["a"]`, "", ""},
		{"widened in a list", `"properties":{"a":{"items":{"type":"integer"}}}`, `"properties":{"a":{"items":{"type":"number"}}}`, "", "at /a/0, the writer allows the type number"},
		{"made nullable", `"type":"string"`, `"oneOf":[{"type":"null"},{"type":"string"}]`, "", "null"},
		{"union respelled", `"type":["string","null"]`, `"anyOf":[{"type":"null"},{"type":"string"}]`, "", ""},
		{"enum grows", `"enum":["a",1]`, `"enum":["a",1.0,"b"]`, "", "value b"},
		{"enum to string", `"enum":["ab"]`, `"type":"string","maxLength":2,"pattern":"^a"`, "", "lists its values"},
		{"length", `"maxLength":5`, `"maxLength":9`, "", "maxLength"},
		{"look-ahead", `"type":"string"`, `"type":"string","pattern":"^(?!x)"`, "pattern", ""},
		{"bounds", `"exclusiveMinimum":0,"maximum":5`, `"minimum":0,"exclusiveMaximum":6`, "", "exclusiveMinimum"},
		{"multiple", `"multipleOf":0.1`, `"multipleOf":0.01`, "", "multipleOf"},
		{"tuple", `"items":[{"type":"string"}],"additionalItems":false`, d2020 + `"prefixItems":[{"type":"string"},{"type":"integer"}]`, "", "/1"},
		{"unique", `"uniqueItems":true,"minItems":1`, ``, "", "uniqueItems"},
		{"recursive", closed + `"properties":{"next":{"$ref":"#"}}`, closed + `"properties":{"next":{"$ref":"#"},"a":{}}`, "", `"a"`},
		{"moved to a definition", `"properties":{"a":{"type":"string"}}`, `"properties":{"a":{"$ref":"#/definitions/s"}},"definitions":{"s":{"type":"string"}}`, "", ""},
		{"allOf", `"allOf":[{"required":["a"]},{"required":["b"]}]`, `"required":["b","a"]`, "", ""},
		{"pattern properties", closed + `"properties":{"x1":{"type":"integer"}}`, closed + `"patternProperties":{"^x":{"type":"number"}}`, "", "x1"},
		{"dependencies", `"dependencies":{"a":["b"]}`, d2020 + `"dependentRequired":{"a":["b","c"]}`, `"c" beside "a"`, ""},
		{"not", `"not":{"type":"integer"}`, `"not":{"type":"number"}`, `"not"`, ""},
		{"if", ``, `"if":{"required":["a"]},"then":{"required":["b"]}`, `"if"`, ""},
		{"unevaluated", d2020 + `"unevaluatedProperties":false`, d2020 + `"unevaluatedProperties":false,"properties":{"a":{}}`, "", `"a"`},
	})
}

func TestJSONComparisonIsBounded(t *testing.T) {
	var unions []string
	for i := range 40 {
		unions = append(unions, fmt.Sprintf(`{"anyOf":[{"required":["a%d"]},{"required":["b%d"]}]}`, i, i))
	}
	for _, text := range []string{`{"allOf":[` + strings.Join(unions, ",") + `]}`, `{"allOf":[{"$ref":"#"},{"$ref":"#"}]}`} {
		s, err := schema.Parse(schema.Definition{Format: schema.JSON, Text: text})
		require.NoError(t, err)
		require.Contains(t, Backward.Check(s, s, 1)[0], "too many combinations")
	}
}
