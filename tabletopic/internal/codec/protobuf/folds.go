package protobuf

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/big"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tarn/tarn/tabletopic/internal/codec"
)

// fold names a way to show a well-known message as one value.
type fold string

// The folds, and the varints that each leaves in the shape. They are stored: never rename them.
const (
	foldWrapper   fold = "wrapper"   // its only field
	foldTimestamp fold = "timestamp" // timestamptz; nanoseconds past the microsecond
	foldDecimal   fold = "decimal"   // a confluent.type.Decimal of declared scale; its precision, zigzag scale less the declared one, and 1 if it has no bytes
	foldDigits    fold = "digits"    // one of any scale, as a string; the same
	foldObject    fold = "object"    // google.protobuf.Struct as JSON
	foldArray     fold = "array"     // google.protobuf.ListValue as JSON
	foldValue     fold = "value"     // google.protobuf.Value as JSON
)

const (
	// The years 1 to 9999, which google.protobuf.Timestamp allows.
	minSeconds, maxSeconds = -62135596800, 253402300799
	// maxDecimal bounds a decimal's bytes and scale, since printing it is quadratic.
	maxDecimal = 1000
)

func (k fold) json() bool { return k != "" && (k == foldObject || k == foldArray || k == foldValue) }

func (f *field) foldedType(message *codec.Type) *codec.Type {
	switch f.Fold {
	case "":
		return message
	case foldWrapper:
		return message.Fields[0].Type
	case foldTimestamp:
		return codec.Of(codec.TimestampTz)
	case foldDecimal:
		return codec.DecimalOf(f.Precision, f.Scale)
	default:
		return codec.Of(codec.String)
	}
}

func (f *field) fold(a *codec.Arena, values []codec.Value) (codec.Value, error) {
	switch f.Fold {
	case foldWrapper:
		return values[0], nil
	case foldTimestamp:
		seconds, nanos := values[0].Int, values[1].Int
		if seconds < minSeconds || seconds > maxSeconds || nanos < 0 || nanos >= 1e9 {
			return codec.Value{}, fmt.Errorf("%d seconds and %d nanoseconds is not a valid google.protobuf.Timestamp", seconds, nanos)
		}
		a.Shape = binary.AppendUvarint(a.Shape, uint64(nanos%1e3))
		return codec.IntValue(seconds*1e6 + nanos/1e3), nil
	}
	raw, precision, scale := values[0].Bytes, values[1].Int, values[2].Int
	if len(raw) > maxDecimal || scale > maxDecimal || scale < -maxDecimal {
		return codec.Value{}, fmt.Errorf("the decimal has %d bytes and the scale %d; the limit of both is %d", len(raw), scale, maxDecimal)
	}
	a.Shape = binary.AppendVarint(binary.AppendUvarint(a.Shape, uint64(precision)), scale-int64(f.Scale))
	a.Shape = append(a.Shape, byte(protowire.EncodeBool(len(raw) == 0)))
	if f.Fold == foldDigits {
		return codec.BytesValue([]byte(digits(fromTwos(raw), int(scale)))), nil
	}
	unscaled, exact := rescale(raw, int64(f.Scale)-scale)
	if n := codec.ParseInt128(unscaled); exact && len(unscaled) <= 16 && n.Fits(f.Precision) {
		return a.Decimal(n), nil
	}
	return codec.Value{}, fmt.Errorf("%s does not fit the declared decimal(%d,%d)", digits(fromTwos(raw), int(scale)), f.Precision, f.Scale)
}

// unfold appends the fields of the message that fold was given.
func (f *field) unfold(e *encoder, v *codec.Value, values []codec.Value) []codec.Value {
	switch f.Fold {
	case foldWrapper:
		return append(values, *v)
	case foldTimestamp:
		seconds, micros := v.Int/1e6, v.Int%1e6
		if micros < 0 {
			seconds, micros = seconds-1, micros+1e6
		}
		return append(values, codec.IntValue(seconds), codec.IntValue(micros*1e3+int64(e.uint(&e.shape))))
	}
	precision, scale, empty := e.uint(&e.shape), protowire.DecodeZigZag(e.uint(&e.shape))+int64(f.Scale), e.uint(&e.shape) == 1
	var raw []byte
	switch {
	case scale > maxDecimal || scale < -maxDecimal:
		e.broken = true
	case f.Fold == foldDecimal:
		raw, _ = rescale(v.Bytes, scale-int64(f.Scale))
	default:
		// The text has its own scale, which holds even where no shape was kept.
		mantissa, exponent, _ := strings.Cut(string(v.Bytes), "E")
		whole, fraction, _ := strings.Cut(mantissa, ".")
		shift, _ := strconv.Atoi(exponent)
		if n, ok := new(big.Int).SetString(whole+fraction, 10); ok {
			raw, scale = toTwos(n), int64(len(fraction)-shift)
		}
	}
	if empty {
		raw = nil
	}
	return append(values, codec.BytesValue(raw), codec.IntValue(int64(precision)), codec.IntValue(scale))
}

// rescale multiplies a two's complement number by a power of ten.
func rescale(raw []byte, power int64) (shortest []byte, exact bool) {
	if power == 0 {
		return codec.Shortest(raw), true
	}
	n, factor := fromTwos(raw), new(big.Int).Exp(big.NewInt(10), big.NewInt(max(power, -power)), nil)
	if power > 0 {
		return toTwos(n.Mul(n, factor)), true
	}
	n, rest := n.QuoRem(n, factor, new(big.Int))
	return toTwos(n), rest.Sign() == 0
}

func fromTwos(raw []byte) *big.Int {
	n := new(big.Int).SetBytes(raw)
	if len(raw) > 0 && raw[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(raw))))
	}
	return n
}

func toTwos(n *big.Int) []byte {
	size := n.BitLen()/8 + 1
	if n.Sign() < 0 {
		n = new(big.Int).Add(n, new(big.Int).Lsh(big.NewInt(1), uint(8*size)))
	}
	return codec.Shortest(n.FillBytes(make([]byte, size)))
}

// digits spells n / 10^scale as SQL casts read it, keeping the scale.
func digits(n *big.Int, scale int) string {
	if scale < 0 {
		return n.String() + "E" + strconv.Itoa(-scale)
	}
	text, negative := bytes.CutPrefix(n.Append(nil, 10), []byte("-"))
	s := strings.Repeat("0", max(0, scale+1-len(text))) + string(text)
	if scale > 0 {
		s = s[:len(s)-scale] + "." + s[len(s)-scale:]
	}
	if negative {
		return "-" + s
	}
	return s
}
