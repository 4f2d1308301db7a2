package debezium

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/tabletopic/internal/codec"
)

type conversion func(*codec.Arena, *codec.Value) (codec.Value, error)

const (
	connectTypes  = "org.apache.kafka.connect.data."
	timeTypes     = "io.debezium.time."
	decimalName   = connectTypes + "Decimal"
	variableScale = "io.debezium.data.VariableScaleDecimal"
)

// named are the types that have no parameters. They are stored: a name keeps its column for ever.
// A time of day is a long, as in Avro's mapping, because Spark cannot load a table with a time column.
var named = map[string]struct {
	wire, column codec.Kind
	convert      conversion
}{
	connectTypes + "Date":        {codec.Int, codec.Date, days},
	connectTypes + "Time":        {codec.Int, codec.Long, fromMillis},
	connectTypes + "Timestamp":   {codec.Long, codec.TimestampTz, fromMillis},
	timeTypes + "Date":           {codec.Int, codec.Date, days},
	timeTypes + "Time":           {codec.Int, codec.Long, fromMillis},
	timeTypes + "NanoTime":       {codec.Long, codec.Long, fromNanos},
	timeTypes + "Timestamp":      {codec.Long, codec.Timestamp, fromMillis},
	timeTypes + "MicroTimestamp": {codec.Long, codec.Timestamp, fromMicros},
	timeTypes + "NanoTimestamp":  {codec.Long, codec.Timestamp, fromNanos},
	timeTypes + "ZonedTimestamp": {codec.String, codec.TimestampTz, fromText(instant)},
	timeTypes + "IsoTimestamp":   {codec.String, codec.Timestamp, fromText(instant)},
	timeTypes + "IsoDate":        {codec.String, codec.Date, fromText(isoDate)},
	timeTypes + "IsoTime":        {codec.String, codec.Long, fromText(isoTime)},
	"io.debezium.data.Uuid":      {codec.String, codec.UUID, fromUUID},
}

// interpret gives n the column and the conversion of a type that it knows.
func (n *node) interpret(means meaning) bool {
	switch known, ok := named[means.name]; {
	case ok && n.wire.Kind == known.wire:
		n.column, n.convert = codec.Of(known.column), known.convert
	case means.name == decimalName && n.wire.Kind == codec.Binary:
		n.decimal(means.parameters)
	case means.name == variableScale && n.wire.Kind == codec.Struct:
		n.variableDecimal()
	}
	return n.convert != nil
}

// The years 1 to 9999 are what every engine can show. Their ends stand for PostgreSQL's infinities.
const (
	firstMicro, lastMicro = -62135596800_000000, 253402300799_999999
	dayMicros             = int64(24 * time.Hour / time.Microsecond)
)

func clamp(micros int64) int64 { return min(max(micros, firstMicro), lastMicro) }

func days(_ *codec.Arena, v *codec.Value) (codec.Value, error) {
	return codec.IntValue(min(max(v.Int, firstMicro/dayMicros), lastMicro/dayMicros)), nil
}

func fromMillis(_ *codec.Arena, v *codec.Value) (codec.Value, error) {
	return codec.IntValue(clamp(1000 * min(max(v.Int, math.MinInt64/1000), math.MaxInt64/1000))), nil
}

func fromMicros(_ *codec.Arena, v *codec.Value) (codec.Value, error) {
	return codec.IntValue(clamp(v.Int)), nil
}

func fromNanos(_ *codec.Arena, v *codec.Value) (codec.Value, error) {
	return codec.IntValue(time.Unix(0, v.Int).UnixMicro()), nil
}

func fromText(parse func(string) (int64, error)) conversion {
	return func(_ *codec.Arena, v *codec.Value) (codec.Value, error) {
		n, err := parse(string(v.Bytes))
		if err != nil {
			return codec.Value{}, fmt.Errorf("%.64q is not a date or time in ISO 8601", v.Bytes)
		}
		return codec.IntValue(n), nil
	}
}

func instant(text string) (int64, error) {
	// Java gives a year a sign when it is negative or has over four digits.
	switch sign := strings.IndexAny(text, "+-") == 0 && strings.ContainsAny(text[1:], "T-"); {
	case text == "infinity" || sign && text[0] == '+':
		return lastMicro, nil
	case text == "-infinity" || sign:
		return firstMicro, nil
	}
	t, err := time.Parse(time.RFC3339Nano, text)
	if err != nil {
		t, err = time.Parse("2006-01-02T15:04Z07:00", text)
	}
	return clamp(t.UnixMicro()), err
}

func isoDate(text string) (int64, error) {
	if text = strings.TrimSuffix(text, "Z"); !strings.HasSuffix(text, "infinity") {
		text += "T00:00:00Z"
	}
	micros, err := instant(text)
	return micros / dayMicros, err
}

func isoTime(text string) (int64, error) { return instant("1970-01-01T" + text) }

func fromUUID(a *codec.Arena, v *codec.Value) (codec.Value, error) {
	id, ok := codec.ParseUUID(a, v.Bytes)
	if !ok {
		return id, fmt.Errorf("%.64q is not a UUID", v.Bytes)
	}
	return id, nil
}

// decimal keeps as text what no Iceberg decimal holds.
func (n *node) decimal(parameters map[string]string) {
	scale, err := strconv.Atoi(parameters["scale"])
	if err != nil {
		return
	}
	precision, err := strconv.Atoi(parameters["connect.decimal.precision"])
	if err != nil {
		precision = codec.MaxPrecision
	}
	n.isDecimal, n.scale = true, scale
	if precision < 1 || precision > codec.MaxPrecision || scale < 0 || scale > precision {
		n.column = codec.Of(codec.String)
		n.convert = func(_ *codec.Arena, v *codec.Value) (codec.Value, error) { return decimalText(v.Bytes, int64(scale)) }
		return
	}
	n.column = codec.DecimalOf(precision, scale)
	n.convert = func(a *codec.Arena, v *codec.Value) (codec.Value, error) {
		unscaled := codec.ParseInt128(v.Bytes)
		if len(codec.Shortest(v.Bytes)) > 16 || !unscaled.Fits(precision) {
			return codec.Value{}, fmt.Errorf("the decimal has more than the %d digits of its type", precision)
		}
		return a.Decimal(unscaled), nil
	}
}

// variableDecimal is text too: its values have no scale in common.
func (n *node) variableDecimal() {
	field := func(name string, kind codec.Kind) int {
		return slices.IndexFunc(n.wire.Fields, func(f codec.Field) bool { return f.Name == name && f.Type.Kind == kind })
	}
	if scale, value := field("scale", codec.Int), field("value", codec.Binary); scale >= 0 && value >= 0 {
		n.column = codec.Of(codec.String)
		n.convert = func(_ *codec.Arena, v *codec.Value) (codec.Value, error) {
			return decimalText(v.Items[value].Bytes, v.Items[scale].Int)
		}
	}
}

var errLongDecimal = fmt.Errorf("the decimal has more than %d digits", limits.DecimalDigits)

// decimalText spells a big-endian two's complement number with a scale.
func decimalText(unscaled []byte, scale int64) (codec.Value, error) {
	if len(unscaled) > limits.DecimalDigits*5/12 || max(scale, -scale) > limits.DecimalDigits {
		return codec.Value{}, errLongDecimal
	}
	n, sign := new(big.Int).SetBytes(unscaled), ""
	if len(unscaled) > 0 && unscaled[0] >= 0x80 {
		n, sign = n.Sub(new(big.Int).Lsh(big.NewInt(1), uint(8*len(unscaled))), n), "-"
	}
	digits := n.String()
	if scale > 0 {
		digits = strings.Repeat("0", max(0, int(scale)+1-len(digits))) + digits
		digits = digits[:len(digits)-int(scale)] + "." + digits[len(digits)-int(scale):]
	} else if n.Sign() != 0 {
		digits += strings.Repeat("0", int(-scale))
	}
	return codec.BytesValue([]byte(sign + digits)), nil
}

// unscale is the inverse of decimalText, for a JSON number.
func unscale(text string, scale int) ([]byte, error) {
	digits, exponent, _ := strings.Cut(strings.ToLower(text), "e")
	whole, fraction, _ := strings.Cut(digits, ".")
	power, err := strconv.ParseInt("0"+strings.TrimLeft(exponent, "+-"), 10, 32)
	if strings.HasPrefix(exponent, "-") {
		power = -power
	}
	shift := power + int64(scale) - int64(len(fraction))
	if err != nil || len(digits) > limits.DecimalDigits || max(shift, -shift) > limits.DecimalDigits {
		return nil, errLongDecimal
	}
	n, ok := new(big.Int).SetString(whole+fraction, 10)
	if !ok {
		return nil, errors.New("it is not a decimal")
	}
	if factor := new(big.Int).Exp(big.NewInt(10), big.NewInt(max(shift, -shift)), nil); shift >= 0 {
		n.Mul(n, factor)
	} else if _, rest := n.QuoRem(n, factor, new(big.Int)); rest.Sign() != 0 {
		return nil, fmt.Errorf("it has more than the %d decimals of its type", scale)
	}
	size := n.BitLen()/8 + 1
	if n.Sign() < 0 {
		n.Add(n, new(big.Int).Lsh(big.NewInt(1), uint(8*size)))
	}
	return n.FillBytes(make([]byte, size)), nil
}
