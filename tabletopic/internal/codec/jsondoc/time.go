package jsondoc

import (
	"bytes"
	"strings"
	"time"

	"github.com/tarn/tarn/tabletopic/internal/codec"
)

// The fields of a time's style, beside fewestDecimals. They are stored.
var (
	asMilliseconds = bits{6, 1}   // a number since 1970, not a string
	separator      = bits{7, 2}   // between date and time: one of separators
	zoneForm       = bits{9, 3}   // one of the constants below
	zoneWest       = bits{12, 1}  // the offset has a minus sign
	zoneMinutes    = bits{13, 11} // its size
	nanoseconds    = bits{24, 10} // what is finer than the column
)

const separators = "T tT"

const (
	noZone = iota
	upperZ
	lowerZ
	hoursColonMinutes
	hoursMinutes
	hoursOnly
)

// A number is a time only between 1973 and 9999, where it cannot be a count of
// seconds or of microseconds from our days.
const firstMillisecond, lastMillisecond = 100_000_000_000, 253402300799999

const daySeconds = 24 * 60 * 60

// clock reads ISO 8601.
type clock struct {
	rest []byte
	bad  bool
}

func (c *clock) number(digits, most int) int {
	if len(c.rest) < digits {
		c.bad = true
		return 0
	}
	for _, digit := range c.rest[:digits] {
		c.bad = c.bad || !isDigit(digit)
	}
	n := atoi(c.rest[:digits])
	c.rest, c.bad = c.rest[digits:], c.bad || n > most
	return n
}

// oneOf passes the next byte if it is in the set, and returns its place there, or -1.
func (c *clock) oneOf(set string) int {
	if len(c.rest) == 0 {
		return -1
	}
	i := strings.IndexByte(set, c.rest[0])
	if i >= 0 {
		c.rest = c.rest[1:]
	}
	return i
}

func (c *clock) need(set string) int {
	i := c.oneOf(set)
	c.bad = c.bad || i < 0
	return i
}

func (c *clock) days() int64 {
	year := c.number(4, 9999)
	c.need("-")
	month := c.number(2, 12)
	c.need("-")
	day := c.number(2, 31)
	t := time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
	c.bad = c.bad || month == 0 || t.Day() != day
	return t.Unix() / daySeconds
}

func (c *clock) micros(last uint64) (micros int64, style uint64) {
	seconds := c.number(2, 23)
	for range 2 {
		c.need(":")
		seconds = seconds*60 + c.number(2, 59)
	}
	var fraction []byte
	if c.oneOf(".") == 0 {
		fraction = c.rest[:len(c.rest)-len(bytes.TrimLeft(c.rest, "0123456789"))]
		c.rest, c.bad = c.rest[len(fraction):], c.bad || len(fraction) == 0 || len(fraction) > 9
	}
	nanos := atoi(fraction)
	for i := len(fraction); i < 9; i++ {
		nanos *= 10
	}
	return int64(seconds)*1e6 + int64(nanos/1000), decimalsStyle(fraction, last) | nanoseconds.with(nanos%1000)
}

func (c *clock) zone() (style uint64) {
	if z := c.oneOf("Zz"); z >= 0 {
		return zoneForm.with(upperZ + z)
	}
	west := c.oneOf("+-")
	if west < 0 {
		return 0
	}
	form, minutes := hoursOnly, 60*c.number(2, 23)
	if len(c.rest) > 0 {
		if form = hoursMinutes; c.oneOf(":") == 0 {
			form = hoursColonMinutes
		}
		minutes += c.number(2, 59)
	}
	return zoneForm.with(form) | zoneWest.with(west) | zoneMinutes.with(minutes)
}

func offsetMicros(style uint64) int64 {
	return int64(zoneMinutes.of(style)*(1-2*zoneWest.of(style))) * 60e6
}

// parseTime reads a date, a time or a timestamp. One with no zone counts as UTC in a column that has one.
func parseTime(kind codec.Kind, text []byte, last uint64) (n int64, style uint64, ok bool) {
	c := clock{rest: text}
	switch kind {
	case codec.Date:
		n = c.days()
	case codec.Time:
		n, style = c.micros(last)
	default:
		days, between := c.days(), c.need(separators)
		if n, style = c.micros(last); kind == codec.TimestampTz {
			style |= c.zone()
		}
		n, style = n+days*daySeconds*1e6-offsetMicros(style), style|separator.with(between)
	}
	return n, style, !c.bad && len(c.rest) == 0
}

func appendTime(dst []byte, kind codec.Kind, n int64, style uint64) []byte {
	t := time.UnixMicro(n + offsetMicros(style)).UTC()
	if kind == codec.Date {
		t = time.Unix(n*daySeconds, 0).UTC()
	}
	two := func(before byte, n int) { dst = appendPadded(append(dst, before), uint64(n), 2) }
	before := byte('"')
	if kind != codec.Time {
		year, month, day := t.Date()
		dst = appendPadded(append(dst, '"'), uint64(year), 4)
		two('-', int(month))
		two('-', day)
		before = separators[separator.of(style)]
	}
	if kind == codec.Date {
		return append(dst, '"')
	}
	hour, minute, second := t.Clock()
	two(before, hour)
	two(':', minute)
	two(':', second)

	point := len(dst)
	dst = appendPadded(append(dst, '.'), uint64(t.Nanosecond()+nanoseconds.of(style)), 9)
	for len(dst) > point+1+fewestDecimals.of(style) && dst[len(dst)-1] == '0' {
		dst = dst[:len(dst)-1]
	}
	if len(dst) == point+1 {
		dst = dst[:point]
	}

	switch form, minutes := zoneForm.of(style), zoneMinutes.of(style); form {
	case noZone:
	case upperZ, lowerZ:
		dst = append(dst, "Zz"[form-upperZ])
	default:
		if two("+-"[zoneWest.of(style)], minutes/60); form == hoursColonMinutes {
			two(':', minutes%60)
		} else if form == hoursMinutes {
			dst = appendPadded(dst, uint64(minutes%60), 2)
		}
	}
	return append(dst, '"')
}
