package protobuf

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/tarn/tarn/tabletopic/internal/codec"
	"github.com/tarn/tarn/tabletopic/internal/codec/protobuf/protobuftest"
)

// show spells a value so that it can be compared and read. Maps are sorted.
func show(t *codec.Type, v codec.Value) string {
	var parts []string
	switch {
	case !v.Set:
		return "null"
	case t.Kind == codec.Struct:
		for i, f := range t.Fields {
			parts = append(parts, f.Name+":"+show(f.Type, v.Items[i]))
		}
		return "{" + strings.Join(parts, " ") + "}"
	case t.Kind == codec.List:
		for _, item := range v.Items {
			parts = append(parts, show(t.Elem, item))
		}
		return fmt.Sprint(parts)
	case t.Kind == codec.Map:
		for pair := range slices.Chunk(v.Items, 2) {
			parts = append(parts, show(t.Key, pair[0])+"="+show(t.Elem, pair[1]))
		}
		slices.Sort(parts)
		return fmt.Sprint(parts)
	case t.Kind == codec.Float, t.Kind == codec.Double:
		return fmt.Sprint(v.Float())
	case t.Kind == codec.Decimal:
		return digits(fromTwos(v.Bytes), t.Scale)
	case t.Kind == codec.String:
		return "'" + string(v.Bytes) + "'"
	case t.Kind == codec.Binary:
		return fmt.Sprintf("x%x", v.Bytes)
	case t.Kind == codec.Boolean:
		return fmt.Sprint(v.Int == 1)
	case t.Kind == codec.TimestampTz:
		return time.UnixMicro(v.Int).UTC().Format(time.RFC3339Nano)
	}
	return fmt.Sprint(v.Int)
}

// agree checks a decoded message against the one that Google's library decoded.
func agree(t *testing.T, want protoreflect.Message, typ *codec.Type, got codec.Value) {
	for i, column := range typ.Fields {
		f, v := want.Descriptor().Fields().Get(i), got.Items[i]
		require.Equal(t, !f.HasPresence() || want.Has(f), v.Set, f.FullName())
		switch {
		case f.IsMap():
			entries := map[string]codec.Value{}
			for pair := range slices.Chunk(v.Items, 2) {
				entries[strings.Trim(show(column.Type.Key, pair[0]), "'")] = pair[1]
			}
			require.Len(t, v.Items, 2*want.Get(f).Map().Len(), f.FullName())
			for key, value := range want.Get(f).Map().Range {
				agreeOn(t, f.MapValue(), value, column.Type.Elem, entries[key.String()])
			}
		case f.IsList():
			require.Len(t, v.Items, want.Get(f).List().Len(), f.FullName())
			for j, item := range v.Items {
				agreeOn(t, f, want.Get(f).List().Get(j), column.Type.Elem, item)
			}
		case v.Set:
			agreeOn(t, f, want.Get(f), column.Type, v)
		}
	}
}

func agreeOn(t *testing.T, f protoreflect.FieldDescriptor, want protoreflect.Value, typ *codec.Type, got codec.Value) {
	text := want.String()
	switch md := f.Message(); {
	case md != nil && typ.Kind == codec.Struct:
		agree(t, want.Message(), typ, got)
		return
	case md != nil && md.Name() == "Timestamp":
		at := time.Unix(want.Message().Get(md.Fields().Get(0)).Int(), want.Message().Get(md.Fields().Get(1)).Int())
		text = at.Truncate(time.Microsecond).UTC().Format(time.RFC3339Nano)
	case md != nil && strings.HasSuffix(string(md.Name()), "Value"):
		agreeOn(t, md.Fields().Get(0), want.Message().Get(md.Fields().Get(0)), typ, got)
		return
	case md != nil: // where the type recurs
		inner := dynamicpb.NewMessage(md)
		require.NoError(t, proto.Unmarshal(got.Bytes, inner))
		require.True(t, proto.Equal(want.Message().Interface(), inner), f.FullName())
		return
	case f.Enum() != nil && f.Enum().Values().ByNumber(want.Enum()) != nil:
		text = string(f.Enum().Values().ByNumber(want.Enum()).Name())
	case f.Kind() == protoreflect.BytesKind:
		text = fmt.Sprintf("x%x", want.Bytes())
	case f.Kind() == protoreflect.FloatKind:
		text = fmt.Sprint(want.Float())
	}
	require.Equal(t, text, strings.Trim(show(typ, got), "'"), f.FullName())
}

func TestRandomRecordsKeepTheirValuesAndBytes(t *testing.T) {
	for seed := range uint64(150) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 0))
			file := parse(t, protobuftest.Schema(r))
			md := file.Messages().Get(0)
			c, err := Compile(file, nil, "")
			require.NoError(t, err)
			stored, err := Load(c.Describe())
			require.NoError(t, err)
			require.Equal(t, c.Type(), stored.Type())

			var a codec.Arena
			for i := range 30 {
				spelling := protobuftest.Spelling(i % 2)
				data := protobuftest.Record(r, md, spelling)
				want := dynamicpb.NewMessage(md)
				require.NoError(t, proto.Unmarshal(data, want))
				library, err := proto.Marshal(want)
				require.NoError(t, err)
				for _, record := range [][]byte{data, library} {
					a.Reset()
					v, shape, err := c.Decode(&a, record)
					require.NoError(t, err)
					agree(t, want, c.Type(), v)
					back, err := stored.Encode(nil, v, shape)
					require.NoError(t, err)
					if spelling == protobuftest.Ordinary {
						require.Equal(t, string(record), string(back))
					}
				}
			}
		})
	}
}

// FuzzDecode holds that encoding a decoded record keeps its values, and that no
// record or shape causes a panic.
func FuzzDecode(f *testing.F) {
	file := parse(f, everything)
	c, err := Compile(file, nil, "")
	require.NoError(f, err)
	f.Add(fromJSON(f, file.Messages().Get(0), everyValue), []byte{4, 2, 5, 9, 1})
	f.Add([]byte{0x08, 0x80, 0x00, 0x08, 0x01}, []byte{0xff})
	f.Fuzz(func(t *testing.T, data, strayShape []byte) {
		v, shape, err := c.Decode(new(codec.Arena), data)
		if err != nil {
			return
		}
		back, err := c.Encode(nil, v, shape)
		require.NoError(t, err)
		if _, err := c.Encode(nil, v, strayShape); err != nil {
			require.ErrorIs(t, err, codec.ErrShape)
		}
		again, _, err := c.Decode(new(codec.Arena), back)
		require.NoError(t, err)
		require.Equal(t, show(c.Type(), v), show(c.Type(), again))
	})
}
