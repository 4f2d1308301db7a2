package debezium

import (
	"encoding/base64"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/tarn/tarn/internal/pins"
	"github.com/tarn/tarn/tabletopic/internal/codec"
	"github.com/tarn/tarn/tabletopic/internal/codec/jsondoc"
)

var plainDecimal = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?$`)

// Respell serves events that come with no schema, where only tarn.table.columns
// says what a number or a string stands for. It returns the row with the values
// of pinned columns spelled as JSON mode reads them.
func Respell(a *codec.Arena, after []byte, pinned []pins.Pin) []byte {
	if len(pinned) == 0 {
		return after
	}
	row := append(a.Buffer(len(after)+32*len(pinned)), '{')
	// Open has checked the text.
	_ = jsondoc.Members(after, func(name, text []byte) error {
		if at := slices.IndexFunc(pinned, func(p pins.Pin) bool { return len(p.Path) == 1 && p.Path[0] == string(name) }); at >= 0 {
			text = respell(a, text, &pinned[at].Type)
		}
		if len(row) > 1 {
			row = append(row, ',')
		}
		row = append(append(append(row, quote(name)...), ':'), text...)
		return nil
	})
	return append(row, '}')
}

// respell leaves what it does not recognize, which then goes to _kafka_overflow.
func respell(a *codec.Arena, text []byte, t *pins.Type) []byte {
	inside, quoted := jsondoc.Unquote(a, text)
	switch kind := codec.Kind(t.Kind); {
	case kind == codec.Decimal && quoted && plainDecimal.Match(inside):
		return inside
	case kind == codec.Decimal && quoted:
		if unscaled, err := base64.StdEncoding.AppendDecode(nil, inside); err == nil && len(unscaled) > 0 {
			if v, err := decimalText(unscaled, int64(t.Scale)); err == nil {
				return v.Bytes
			}
		}
	case kind == codec.Date:
		n, err := strconv.ParseInt(string(text), 10, 32)
		if quoted {
			n, err = isoDate(string(inside))
		}
		if v, _ := days(a, &codec.Value{Int: n}); err == nil {
			return time.UnixMicro(v.Int*dayMicros).UTC().AppendFormat(nil, `"2006-01-02"`)
		}
	case kind == codec.Timestamp || kind == codec.TimestampTz:
		n, err := strconv.ParseInt(string(text), 10, 64)
		if quoted {
			n, err = instant(string(inside))
		}
		if err == nil {
			return time.UnixMicro(clamp(n)).UTC().AppendFormat(nil, `"2006-01-02T15:04:05.000000"`)
		}
	}
	return text
}
