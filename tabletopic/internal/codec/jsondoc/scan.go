package jsondoc

import (
	"bytes"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/tabletopic/internal/codec"
)

// scanner splits JSON into tokens. After its first fault it is at the end of the data.
type scanner struct {
	data []byte
	pos  int
	err  error
}

var byteOrderMark = []byte("\uFEFF")

// open starts on a document, past any byte-order mark.
func (s *scanner) open(data []byte) {
	*s = scanner{data: data}
	switch {
	case len(bytes.TrimSpace(data)) == 0:
		s.fail(errors.New("the value is empty"))
	case bytes.HasPrefix(data, byteOrderMark):
		s.pos = len(byteOrderMark)
	case len(data) >= 5 && data[0] == 0 && data[1] == 0:
		s.fail(errors.New("the value begins with a zero byte, as a schema registry's prefix does: is tarn.table.mode=schema meant?"))
	case len(data) >= 2 && (data[0] >= 0xfe && data[1] >= 0xfe || data[0] == 0 || data[1] == 0):
		s.fail(errors.New("the value looks like UTF-16 or binary data, and JSON must be UTF-8"))
	}
}

// close checks that nothing but space is left.
func (s *scanner) close() error {
	if s.space(); s.pos < len(s.data) {
		s.expected("the end after one JSON value")
	}
	return s.err
}

func (s *scanner) fail(err error) {
	if s.err == nil {
		s.err, s.pos = err, len(s.data)
	}
}

func (s *scanner) expected(what string) {
	switch {
	case s.err != nil:
	case s.pos >= len(s.data):
		s.fail(fmt.Errorf("invalid JSON: expected %s, but the value ends", what))
	default:
		s.fail(fmt.Errorf("invalid JSON at byte %d: expected %s, found %.12q", s.pos, what, s.data[s.pos:]))
	}
}

// space passes white space, and returns the byte after it, or 0 at the end.
func (s *scanner) space() byte {
	for ; s.pos < len(s.data); s.pos++ {
		if c := s.data[s.pos]; c > ' ' || c != ' ' && c != '\n' && c != '\t' && c != '\r' {
			return c
		}
	}
	return 0
}

// enter passes the bracket that opens a container at some depth, and reports whether it has an item.
func (s *scanner) enter(closer byte, depth int) bool {
	if depth >= limits.RowDepth {
		s.fail(codec.ErrTooDeep)
		return false
	}
	if s.pos++; s.space() == closer {
		s.pos++
		return false
	}
	return true
}

// more passes what follows an item, and reports whether another one comes.
func (s *scanner) more(closer byte) bool {
	switch s.space() {
	case ',':
		s.pos++
		s.space()
		return true
	case closer:
		s.pos++
	default:
		s.expected("a comma or " + string(closer))
	}
	return false
}

func (s *scanner) colon() {
	if s.space() != ':' {
		s.expected("a colon")
		return
	}
	s.pos++
}

// quoted is a string token.
type quoted struct {
	// raw is what stands between the quotes.
	raw     []byte
	escaped bool
	// bare has the styles that would have escaped something which raw has as it is.
	bare uint64
}

func (s *scanner) string() (q quoted) {
	if s.pos >= len(s.data) || s.data[s.pos] != '"' {
		s.expected("a string in double quotes")
		return q
	}
	var seen uint16
	for i := s.pos + 1; i < len(s.data); i++ {
		class := classes[s.data[i]]
		if class != mustEscape {
			seen |= class
			continue
		}
		switch c := s.data[i]; c {
		case '"':
			q.raw, q.bare = s.data[s.pos+1:i], uint64(seen)
			if seen&escapeNonASCII != 0 && !utf8.Valid(q.raw) {
				s.fail(fmt.Errorf("invalid JSON at byte %d: the string is not UTF-8", s.pos))
				return quoted{}
			}
			s.pos = i + 1
			return q
		case '\\':
			_, size := unescapeOne(s.data[i:])
			if size == 0 {
				s.pos = i
				s.expected("an escape sequence")
				return quoted{}
			}
			q.escaped, i = true, i+size-1
		default:
			s.fail(fmt.Errorf("invalid JSON at byte %d: a string holds the control character %q unescaped", i, c))
			return quoted{}
		}
	}
	s.pos = len(s.data)
	s.expected("a closing quote")
	return quoted{}
}

// words are the tokens of letters. Python writes the last three by default, though JSON lacks them.
var words = []string{"true", "false", "null", "NaN", "Infinity", "-Infinity"}

// word passes one of words, or returns "" if there is a number or nothing valid.
func (s *scanner) word() string {
	rest := s.data[s.pos:]
	if len(rest) == 0 || isDigit(rest[0]) {
		return ""
	}
	for _, w := range words {
		if len(rest) >= len(w) && string(rest[:len(w)]) == w {
			s.pos += len(w)
			return w
		}
	}
	return ""
}

func isDigit(c byte) bool { return c-'0' < 10 }

func (s *scanner) accept(a, b byte) bool {
	found := s.pos < len(s.data) && (s.data[s.pos] == a || s.data[s.pos] == b)
	if found {
		s.pos++
	}
	return found
}

func (s *scanner) digits(what string) []byte {
	start := s.pos
	for s.pos < len(s.data) && isDigit(s.data[s.pos]) {
		s.pos++
	}
	if s.pos == start {
		s.expected(what)
		return nil
	}
	return s.data[start:s.pos]
}

// numeral is a number token, in its parts.
type numeral struct {
	text, whole, fraction, exponent []byte
	negative                        bool
	// e is the exponent's letter and sign its sign, or 0.
	e, sign byte
}

func (s *scanner) number() (n numeral) {
	start := s.pos
	n.negative = s.accept('-', '-')
	if n.whole = s.digits("a value"); len(n.whole) > 1 && n.whole[0] == '0' {
		s.pos = start
		s.expected("a number with no leading zero")
	}
	if s.accept('.', '.') {
		n.fraction = s.digits("a digit")
	}
	if s.accept('e', 'E') {
		if n.e = s.data[s.pos-1]; s.accept('+', '-') {
			n.sign = s.data[s.pos-1]
		}
		n.exponent = s.digits("a digit")
	}
	n.text = s.data[start:s.pos]
	return n
}

// compact passes a value and appends it with no white space and no needless escape.
func (s *scanner) compact(dst []byte, depth int) []byte {
	switch opener := s.space(); opener {
	case '{', '[':
		closer := opener + 2
		dst = append(dst, opener)
		for more := s.enter(closer, depth); more; {
			if opener == '{' {
				dst = append(s.compactString(dst), ':')
				s.colon()
			}
			dst = s.compact(dst, depth+1)
			if more = s.more(closer); more {
				dst = append(dst, ',')
			}
		}
		return append(dst, closer)
	case '"':
		return s.compactString(dst)
	}
	switch w := s.word(); w {
	case "":
		return append(dst, s.number().text...)
	case "true", "false", "null":
		return append(dst, w...)
	default:
		return append(append(append(dst, '"'), w...), '"')
	}
}

func (s *scanner) compactString(dst []byte) []byte {
	q := s.string()
	if !q.escaped {
		return append(append(append(dst, '"'), q.raw...), '"')
	}
	start := len(dst)
	dst, _ = unescape(dst, q.raw)
	end := len(dst)
	dst = appendString(dst, dst[start:end], 0)
	return append(dst[:start], dst[end:]...)
}
