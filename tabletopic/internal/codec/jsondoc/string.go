package jsondoc

import (
	"encoding/hex"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// A string's style says what is escaped beyond what must be. The bits are stored.
const (
	escapeNonASCII   = 1 << iota // Python, PHP, .NET
	upperHex                     // Jackson, .NET
	escapeSlash                  // PHP
	escapeHTML                   // < > and &: Go, Gson, .NET
	escapeApostrophe             // Gson, .NET
	escapeEquals                 // Gson
	escapePlus                   // + and `, and " by number: .NET
	numberControls               // \b and \f by number
	escapeSeparators             // U+2028 and U+2029: Go, Gson
	escapeDelete                 // Python

	mustEscape = 1 << 15
)

// classes has for each byte the styles that escape it.
var classes = func() (c [256]uint16) {
	for b := range c {
		if b < ' ' {
			c[b] = mustEscape
		} else if b >= utf8.RuneSelf {
			c[b] = escapeNonASCII
		}
	}
	c['"'], c['\\'] = mustEscape, mustEscape
	c['<'], c['>'], c['&'] = escapeHTML, escapeHTML, escapeHTML
	c['/'], c['\''], c['='], c['+'], c['`'], c[0x7f] = escapeSlash, escapeApostrophe, escapeEquals, escapePlus, escapePlus, escapeDelete
	c[0xe2] |= escapeSeparators // their first byte
	return c
}()

const shortEscapes, shortEscaped = `"\/bfnrt`, "\"\\/\b\f\n\r\t"

// unescapeOne reads the escape sequence that opens b. Its size is 0 if there is none.
func unescapeOne(b []byte) (r rune, size int) {
	if len(b) < 2 || b[0] != '\\' {
		return 0, 0
	}
	if i := strings.IndexByte(shortEscapes, b[1]); i >= 0 {
		return rune(shortEscaped[i]), 2
	}
	var unit [2]byte
	if len(b) < 6 || b[1] != 'u' {
		return 0, 0
	}
	if _, err := hex.Decode(unit[:], b[2:6]); err != nil {
		return 0, 0
	}
	return rune(unit[0])<<8 | rune(unit[1]), 6
}

// habits is what a string's escapes show of its style: bits that it has, and bits that it lacks.
type habits struct{ has, lacks uint64 }

// unescape appends the text of a valid string token, which is never longer. Half
// a surrogate pair becomes U+FFFD.
func unescape(dst, raw []byte) ([]byte, habits) {
	var h habits
	for len(raw) > 0 {
		r, size := unescapeOne(raw)
		if size == 0 {
			dst, raw = append(dst, raw[0]), raw[1:]
			continue
		}
		h.note(r, raw[:size])
		if raw = raw[size:]; utf16.IsSurrogate(r) {
			low, size := unescapeOne(raw)
			if r = utf16.DecodeRune(r, low); r != utf8.RuneError {
				raw = raw[size:]
			}
		}
		dst = utf8.AppendRune(dst, r)
	}
	return dst, h
}

func (h *habits) note(r rune, sequence []byte) {
	side := &h.lacks
	if len(sequence) > 2 {
		side = &h.has
	}
	switch {
	case r == '"':
		*side |= escapePlus
	case r == '\b' || r == '\f':
		*side |= numberControls
	case r == '\u2028' || r == '\u2029':
		h.has |= escapeSeparators
	case r >= utf8.RuneSelf:
		h.has |= escapeNonASCII
	default:
		h.has |= uint64(classes[r] &^ mustEscape)
	}
	for _, digit := range sequence[2:] {
		if digit >= 'a' {
			h.lacks |= upperHex
		} else if digit >= 'A' {
			h.has |= upperHex
		}
	}
}

// appendString appends text in quotes.
func appendString(dst, text []byte, style uint64) []byte {
	mask := uint16(style) | mustEscape
	dst = append(dst, '"')
	start := 0
	for i := 0; i < len(text); i++ {
		if classes[text[i]]&mask == 0 {
			continue
		}
		r, size := utf8.DecodeRune(text[i:])
		if size > 1 && style&escapeNonASCII == 0 && r != '\u2028' && r != '\u2029' {
			continue
		}
		dst = appendEscape(append(dst, text[start:i]...), r, style)
		i += size - 1
		start = i + 1
	}
	return append(append(dst, text[start:]...), '"')
}

func appendEscape(dst []byte, r rune, style uint64) []byte {
	byNumber := r == '"' && style&escapePlus != 0 || (r == '\b' || r == '\f') && style&numberControls != 0
	if i := strings.IndexRune(shortEscaped, r); i >= 0 && !byNumber {
		return append(dst, '\\', shortEscapes[i])
	}
	if high, low := utf16.EncodeRune(r); high != utf8.RuneError {
		return appendEscape(appendEscape(dst, high, style), low, style)
	}
	digits := "0123456789abcdef"
	if style&upperHex != 0 {
		digits = "0123456789ABCDEF"
	}
	return append(dst, '\\', 'u', digits[r>>12&15], digits[r>>8&15], digits[r>>4&15], digits[r&15])
}
