package protobuf

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/tabletopic/internal/codec"
	"github.com/tarn/tarn/tabletopic/internal/registry/schema"
)

const everything = `syntax = "proto3";
package shop;
import "google/protobuf/timestamp.proto";
import "google/protobuf/duration.proto";
import "google/protobuf/wrappers.proto";
import "google/protobuf/struct.proto";
import "confluent/meta.proto";
import "confluent/type/decimal.proto";
message Order {
  uint64 id = 1;
  Status status = 2;
  optional string note = 3;
  map<string, Line> lines = 4;
  repeated sint32 deltas = 5;
  oneof pay { string card = 6; Cash cash = 7; }
  google.protobuf.Timestamp at = 8;
  google.protobuf.Duration took = 9;
  google.protobuf.Int32Value rank = 10;
  google.protobuf.Struct extra = 11;
  google.protobuf.Value any = 12;
  confluent.type.Decimal price = 13 [(confluent.field_meta) = {params: [{key: "precision", value: "6"}, {key: "scale", value: "2"}]}];
  repeated confluent.type.Decimal rates = 14;
  Order parent = 15;
  message Line { uint32 qty = 1; }
  message Cash {}
}
enum Status { NEW = 0; PAID = 1; }
message Refund { message Reason { string text = 1; } }`

const everyValue = `{"id": "18446744073709551615", "status": 7, "lines": {"a": {"qty": 4294967295}}, "deltas": [-1, 2], "cash": {},
	"at": "1969-12-31T23:59:59.123456789Z", "took": "-1.000000001s", "rank": 0,
	"extra": {"k": [1.5, null, true, "a\"\n", {}, 1e30]}, "any": 3,
	"price": {"value": "hQ==", "scale": 1, "precision": 3},
	"rates": [{"value": "+w==", "scale": 3}, {"value": "AIA=", "scale": -2}, {}], "parent": {"id": 1}}`

func parse(t testing.TB, text string) protoreflect.FileDescriptor {
	s, err := schema.Parse(schema.Definition{Format: schema.Protobuf, Text: text})
	require.NoError(t, err, text)
	return s.Proto
}

func fromJSON(t testing.TB, md protoreflect.MessageDescriptor, text string) []byte {
	m := dynamicpb.NewMessage(md)
	require.NoError(t, protojson.Unmarshal([]byte(text), m))
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(m)
	require.NoError(t, err)
	return data
}

func order(t testing.TB) (codec.Codec, protoreflect.MessageDescriptor) {
	file := parse(t, everything)
	c, err := Compile(file, nil, "")
	require.NoError(t, err)
	return c, file.Messages().Get(0)
}

func TestEveryKindOfFieldHasItsDocumentedValue(t *testing.T) {
	c, md := order(t)
	for text, want := range map[string]string{
		`{}`: `{id:0 status:'NEW' note:null lines:[] deltas:[] card:null cash:null at:null took:null rank:null extra:null any:null price:null rates:[] parent:null}`,
		everyValue: `{id:18446744073709551615 status:'7' note:null lines:['a'={qty:4294967295}] deltas:[-1 2] card:null cash:{} ` +
			`at:1969-12-31T23:59:59.123456Z took:{seconds:-1 nanos:-1} rank:0 extra:'{"k":[1.5,null,true,"a\"\u000a",{},1e+30]}' any:'3' ` +
			`price:-12.30 rates:['-0.005' '128E2' '0'] parent:x0801}`,
	} {
		data := fromJSON(t, md, text)
		v, shape, err := c.Decode(new(codec.Arena), data)
		require.NoError(t, err)
		require.Equal(t, want, show(c.Type(), v))
		back, err := c.Encode(nil, v, shape)
		require.NoError(t, err)
		require.Equal(t, string(data), string(back))
	}
}

func TestStoredPlansAndShapesStayReadable(t *testing.T) {
	c, _ := order(t)
	golden, err := os.ReadFile("testdata/plan_v1.json")
	require.NoError(t, err)
	require.JSONEq(t, string(golden), string(c.Describe()))

	// deltas unpacked, an unknown field, id written though zero, then 1 s and 7 ns.
	data, _ := hex.DecodeString("28012804" + "f80105" + "0800" + "420408011007")
	v, shape, err := c.Decode(new(codec.Arena), data)
	require.NoError(t, err)
	require.Equal(t, "0b"+"0a0000"+"0003f80105"+"02"+"10"+"01"+"00"+"07", hex.EncodeToString(shape))
	stored, err := Load(golden)
	require.NoError(t, err)
	back, err := stored.Encode(nil, v, shape)
	require.NoError(t, err)
	require.Equal(t, data, back)

	_, err = Load([]byte(`{"version":2,"root":"changed"}`))
	require.ErrorContains(t, err, "format 2 is newer")
}

func TestRecordsWrittenAlikeShareAShape(t *testing.T) {
	c, md := order(t)
	shapeOf := func(data []byte) []byte {
		_, shape, err := c.Decode(new(codec.Arena), data)
		require.NoError(t, err)
		return shape
	}
	require.Empty(t, shapeOf(fromJSON(t, md, `{"id":5,"lines":{"a":{},"b":{"qty":1}},"deltas":[1],"at":"2020-01-01T00:00:00.001Z"}`)))
	require.Equal(t, shapeOf([]byte{0x28, 1, 0x08, 1}), shapeOf([]byte{0x28, 2, 0x28, 3, 0x28, 4, 0x08, 9}))
}

func TestMessagesAreFoundByIndexOrName(t *testing.T) {
	file := parse(t, everything)
	for _, c := range []struct {
		indexes   []int
		name, key string
	}{
		{[]int{1, 0}, "", "shop.Refund.Reason.text"},
		{[]int{0, 1}, "", "shop.Order.Line.qty"},
		{[]int{0, 0}, "", "shop.Order.Line.qty"}, // counted without the map's entry
		{nil, " Order.Line ", "shop.Order.Line.qty"},
		{nil, ".shop.Refund.Reason", "shop.Refund.Reason.text"},
	} {
		found, err := Compile(file, c.indexes, c.name)
		require.NoError(t, err)
		f := found.Type().Fields[0]
		require.Equal(t, c.key, strings.TrimSuffix(f.Key, "#1")+"."+f.Name)
	}
	for _, indexes := range [][]int{{2}, {-1}, {1, 0, 0}} {
		_, err := Compile(file, indexes, "")
		require.ErrorContains(t, err, "no message at the indexes")
	}
	_, err := Compile(file, nil, "Ordr")
	require.ErrorContains(t, err, `no message "Ordr"`)
}

func TestBadRecordsNameTheCause(t *testing.T) {
	c, md := order(t)
	wrap := func(number protowire.Number, b []byte) []byte {
		return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), b)
	}
	var deep []byte
	for range 1000 {
		deep = wrap(valueArray, wrap(members, deep))
	}
	for cause, data := range map[string][]byte{
		"field 3 is cut short":                  {0x1a, 5, 'a'},
		"tag is malformed":                      {0x00},
		"wire type 7":                           {0x0f},
		"lines: key: the string is not UTF-8":   wrap(4, wrap(1, []byte{0xff})),
		"deltas: not Protobuf: a packed":        wrap(5, []byte{0x80}),
		"not a valid google.protobuf.Timestamp": wrap(8, protowire.AppendVarint([]byte{0x08}, 1<<60)),
		"0.001 does not fit":                    fromJSON(t, md, `{"price":{"value":"AQ==","scale":3}}`),
		"the scale 5000":                        fromJSON(t, md, `{"rates":[{"scale":5000}]}`),
		codec.ErrTooDeep.Error():                wrap(12, deep),
		codec.ErrTooMany.Error():                wrap(5, make([]byte, limits.RowValues+1)),
		"field 20 is cut short or malformed":    bytes.Repeat(protowire.AppendTag(nil, 20, protowire.StartGroupType), limits.MiB),
	} {
		_, _, err := c.Decode(new(codec.Arena), data)
		require.ErrorContains(t, err, cause)
	}
}

func TestSchemasPastALimitAreRefused(t *testing.T) {
	for want, body := range map[error]string{codec.ErrTooDeep: "M%[2]d a = 1;", codec.ErrTooWide: "M%[2]d a = 1; M%[2]d b = 2;"} {
		levels := map[error]int{codec.ErrTooDeep: 100, codec.ErrTooWide: 30}[want]
		text := `syntax = "proto3";`
		for i := range levels {
			text += fmt.Sprintf("message M%[1]d {"+body+"}", i, i+1)
		}
		_, err := Compile(parse(t, text+fmt.Sprintf("message M%d {}", levels)), nil, "")
		require.ErrorIs(t, err, want)
	}
}

func TestEditionFeaturesDecidePresenceAndEncoding(t *testing.T) {
	c, err := Compile(parse(t, `edition = "2023"; message M {
		int32 tracked = 1;
		int32 plain = 2 [features.field_presence = IMPLICIT];
		Inner inner = 3 [features.message_encoding = DELIMITED];
		repeated int32 list = 4 [features.repeated_field_encoding = EXPANDED];
		message Inner { int32 n = 1; } }`), nil, "")
	require.NoError(t, err)
	data := []byte{0x1b, 0x08, 5, 0x1c, 0x20, 1, 0x20, 2}
	v, shape, err := c.Decode(new(codec.Arena), data)
	require.NoError(t, err)
	require.Equal(t, "{tracked:null plain:0 inner:{n:5} list:[1 2]}", show(c.Type(), v))
	require.Empty(t, shape)
	back, err := c.Encode(nil, v, shape)
	require.NoError(t, err)
	require.Equal(t, data, back)
}
