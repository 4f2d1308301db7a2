package debezium

import (
	"bytes"
	"crypto/md5"
	"encoding/base64"
	"encoding/hex"
	"slices"

	"github.com/tarn/tarn/tabletopic/internal/codec"
)

// placeholder is what Debezium sends for a large value that an update left
// alone, since PostgreSQL does not log those.
const placeholder = "__debezium_unavailable_value"

// spellings are the placeholder as text, as bytes under each
// binary.handling.mode, and as an hstore in JSON.
var spellings = []string{
	placeholder,
	base64.StdEncoding.EncodeToString([]byte(placeholder)),
	hex.EncodeToString([]byte(placeholder)),
	`{"` + placeholder + `":"` + placeholder + `"}`,
}

// placeholderUUID stands in an array of UUIDs. It is the one of version 3 that Java makes of a name.
var placeholderUUID = func() []byte {
	id := md5.Sum([]byte(placeholder))
	id[6], id[8] = id[6]&0x0f|0x30, id[8]&0x3f|0x80
	return id[:]
}()

// Unchanged returns the fields of a row that hold the placeholder, and makes them null.
func Unchanged(op Op, t *codec.Type, row *codec.Value) (fields []int) {
	for i := range t.Fields {
		if v := &row.Items[i]; op != Read && v.Set && isPlaceholder(t.Fields[i].Type, v) {
			fields, *v = append(fields, i), codec.Value{}
		}
	}
	return fields
}

func isPlaceholder(t *codec.Type, v *codec.Value) bool {
	switch t.Kind {
	case codec.String, codec.Binary:
		return slices.ContainsFunc(spellings, func(s string) bool { return s == string(v.Bytes) })
	case codec.Map:
		return len(v.Items) == 2 && string(v.Items[0].Bytes) == placeholder
	case codec.List:
		if len(v.Items) == 1 {
			return isPlaceholder(t.Elem, &v.Items[0]) || isPlaceholderUUID(v.Items[0].Bytes)
		}
		// An array of numbers has one for each of the placeholder's bytes.
		return slices.EqualFunc(v.Items, []byte(placeholder), func(item codec.Value, b byte) bool { return isNumber(t.Elem, &item, b) })
	default:
		return false
	}
}

func isPlaceholderUUID(b []byte) bool {
	if len(b) == 36 {
		id, _ := codec.ParseUUID(new(codec.Arena), b)
		b = id.Bytes
	}
	return bytes.Equal(b, placeholderUUID)
}

func isNumber(t *codec.Type, v *codec.Value, b byte) bool {
	switch t.Kind {
	case codec.Float, codec.Double:
		return v.Float() == float64(b)
	case codec.Decimal, codec.Binary:
		// Bytes do not say their scale, so any will do.
		n, rest := codec.ParseInt128(v.Bytes), uint64(0)
		for rest == 0 && !n.Negative() && (n.Hi > 0 || n.Lo > uint64(b)) {
			n, rest = n.DivMod(10)
		}
		return rest == 0 && n == codec.Int128Of(int64(b))
	case codec.Struct: // a decimal and its scale
		return len(v.Items) == 2 && t.Fields[1].Type.Kind == codec.Binary && isNumber(t.Fields[1].Type, &v.Items[1], b)
	default:
		return v.Int == int64(b)
	}
}
