package jsondoc

import (
	"bytes"
	"encoding/base64"
	"math"
	"strconv"

	"github.com/tarn/tarn/tabletopic/internal/codec"
)

// fit says how well a column holds a value.
type fit uint8

const (
	// misfit: the column is null, and the value goes to _kafka_overflow.
	misfit fit = iota
	// rounded: the column has the nearest value, and _kafka_overflow the exact one.
	rounded
	// unspelled: the column has the value, but no style spells it this way.
	unspelled
	// exact: the column and the node's style give the text back.
	exact
)

// scalar reads a token that is not a bracket or null into a node's column.
func (d *decoder) scalar(n *node) (codec.Value, fit) {
	start := d.pos
	if d.space() == '"' {
		q := d.string()
		if n.Kind == codec.String {
			return d.text(q, &n.style)
		}
		text, _ := d.unquote(q)
		v, ok := d.typedText(n, text)
		return d.spelled(n, v, ok, start)
	}
	switch w := d.word(); {
	case w == "":
		return d.numeric(n, start)
	case w == "true" || w == "false":
		return d.spelled(n, codec.BoolValue(w == "true"), n.Kind == codec.Boolean, start)
	case n.Kind == codec.Float || n.Kind == codec.Double:
		f, _ := strconv.ParseFloat(w, 64) // it knows Python's three words
		return codec.FloatValue(float64(float32(f))), unspelled
	default:
		return codec.Value{}, misfit
	}
}

// spelled checks that the node's style gives back the token from start.
func (d *decoder) spelled(n *node, v codec.Value, ok bool, start int) (codec.Value, fit) {
	if !ok || d.err != nil {
		return codec.Value{}, misfit
	}
	var err error
	if d.scratch, err = appendScalar(d.scratch[:0], n, &v, n.style); err != nil || !bytes.Equal(d.scratch, d.data[start:d.pos]) {
		return v, unspelled
	}
	return v, exact
}

func (d *decoder) unquote(q quoted) ([]byte, habits) {
	if !q.escaped {
		return q.raw, habits{}
	}
	return unescape(d.arena.Buffer(len(q.raw)), q.raw)
}

// text changes the style as little as the string demands.
func (d *decoder) text(q quoted, style *uint64) (codec.Value, fit) {
	text, h := d.unquote(q)
	*style = *style&^(q.bare|h.lacks) | h.has
	if q.escaped {
		if d.scratch = appendString(d.scratch[:0], text, *style); !bytes.Equal(d.scratch[1:len(d.scratch)-1], q.raw) {
			return codec.BytesValue(text), unspelled
		}
	}
	return codec.BytesValue(text), exact
}

// typedText reads a string into a column of another type.
func (d *decoder) typedText(n *node, text []byte) (codec.Value, bool) {
	switch n.Kind {
	case codec.Date, codec.Time, codec.Timestamp, codec.TimestampTz:
		t, style, ok := parseTime(n.Kind, text, n.style)
		if ok {
			n.style = style
		}
		return codec.IntValue(t), ok
	case codec.UUID:
		if n.style = 0; bytes.ContainsAny(text, "ABCDEF") {
			n.style = upperHex
		}
		return codec.ParseUUID(d.arena, text)
	case codec.Binary:
		b, err := base64.StdEncoding.AppendDecode(d.arena.Buffer(len(text)), text)
		return codec.BytesValue(b), err == nil
	default:
		return codec.Value{}, false
	}
}

func (d *decoder) numeric(n *node, start int) (v codec.Value, result fit) {
	token := d.number()
	f, ok := token.figure(d.figure[:])
	if !ok || d.err != nil {
		return v, misfit
	}
	style, usual := token.style(f, n.style), token.e == 0 && len(token.fraction) < 1<<fewestDecimals.width
	switch n.Kind {
	case codec.Int, codec.Long:
		i, ok := f.int64()
		if !ok || n.Kind == codec.Int && i != int64(int32(i)) {
			return v, misfit
		}
		v = codec.IntValue(i)
	case codec.Decimal:
		unscaled, result := f.unscaled(n.Precision, n.Scale)
		if result == misfit {
			return v, misfit
		}
		if v = d.arena.Decimal(unscaled); result == rounded {
			return v, rounded
		}
	case codec.Float, codec.Double:
		return d.float(n, &token, f, style, start)
	case codec.Timestamp, codec.TimestampTz:
		ms, ok := f.int64()
		n.style = asMilliseconds.with(1)
		return d.spelled(n, codec.IntValue(ms*1000), ok && ms >= firstMillisecond && ms <= lastMillisecond, start)
	default:
		return v, misfit
	}
	if n.style = style; usual {
		return v, exact
	}
	return d.spelled(n, v, true, start)
}

// float takes the nearest float for a fraction, as every reader of JSON does.
// But a whole number that it would change is kept in _kafka_overflow as well.
func (d *decoder) float(n *node, token *numeral, f figure, style uint64, start int) (codec.Value, fit) {
	x, err := strconv.ParseFloat(string(token.text), bitSize(n.Kind))
	if err != nil {
		return codec.Value{}, misfit
	}
	v := codec.FloatValue(x)
	// A double keeps any 15 digits.
	if n.style = style; n.Kind == codec.Double && len(f.digits) <= 15 && token.e == 0 && len(token.text) < 1<<fewestDecimals.width {
		return v, exact
	}
	if _, result := d.spelled(n, v, true, start); result == exact {
		return v, exact
	}
	n.style |= floatDigits.with(len(f.digits))
	var room [80]byte
	if held := figureOf(room[:], n.Type, &v, n.style); !bytes.Equal(held.digits, f.digits) && (f.whole() || x == 0) {
		return v, rounded
	}
	return d.spelled(n, v, true, start)
}

func appendScalar(dst []byte, n *node, v *codec.Value, style uint64) ([]byte, error) {
	switch n.Kind {
	case codec.String:
		return appendString(dst, v.Bytes, style), nil
	case codec.Boolean:
		return strconv.AppendBool(dst, v.Int != 0), nil
	case codec.Int, codec.Long, codec.Decimal, codec.Float, codec.Double:
		var room [80]byte
		return appendFigure(dst, figureOf(room[:], n.Type, v, style), style), nil
	case codec.Date, codec.Time, codec.Timestamp, codec.TimestampTz:
		if asMilliseconds.of(style) == 1 {
			return strconv.AppendInt(dst, v.Int/1000, 10), nil
		}
		return appendTime(dst, n.Kind, v.Int, style), nil
	case codec.UUID:
		dst, err := codec.AppendUUID(append(dst, '"'), v.Bytes, style&upperHex != 0)
		return append(dst, '"'), err
	case codec.Binary:
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), v.Bytes), '"'), nil
	default:
		return nil, codec.ErrShape
	}
}

// beyondDouble reports a whole number that a double may not hold, and a decimal does.
func (f figure) beyondDouble() bool {
	i, ok := f.int64()
	return f.whole() && f.point <= inferredPrecision-inferredScale && (!ok || math.Abs(float64(i)) >= 1<<53)
}
