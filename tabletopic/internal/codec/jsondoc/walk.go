package jsondoc

import (
	"errors"

	"github.com/tarn/tarn/tabletopic/internal/codec"
)

// Members calls fn with the name and the text of each member of an object. It
// checks all of data, so the texts are valid JSON.
func Members(data []byte, fn func(name, text []byte) error) error {
	var s scanner
	if s.open(data); s.space() != '{' {
		s.skip(0)
		s.fail(errors.New("the value is JSON, but not an object"))
	}
	for more := s.err == nil && s.enter('}', 0); more; more = s.more('}') {
		name := s.string()
		s.colon()
		if name.escaped {
			name.raw, _ = unescape(nil, name.raw)
		}
		if text := s.skip(1); s.err == nil {
			if err := fn(name.raw, text); err != nil {
				return err
			}
		}
	}
	return s.close()
}

// Items calls fn with the text of each item of an array.
func Items(data []byte, fn func(text []byte) error) error {
	var s scanner
	if s.open(data); s.space() != '[' {
		s.expected("an array")
	}
	for more := s.err == nil && s.enter(']', 0); more; more = s.more(']') {
		if text := s.skip(1); s.err == nil {
			if err := fn(text); err != nil {
				return err
			}
		}
	}
	return s.close()
}

// Unquote returns what a valid text holds, if it is a string.
func Unquote(a *codec.Arena, text []byte) ([]byte, bool) {
	s := scanner{data: text}
	q := s.string()
	if q.escaped {
		q.raw, _ = unescape(a.Buffer(len(q.raw)), q.raw)
	}
	return q.raw, s.err == nil
}

// Compact appends a text with no white space and no needless escape, and reports whether it is valid.
func Compact(dst, text []byte) ([]byte, bool) {
	s := scanner{data: text}
	dst = s.compact(dst, 0)
	return dst, s.close() == nil
}

// skip passes a value, and returns its text.
func (s *scanner) skip(depth int) []byte {
	opener := s.space()
	start := s.pos
	switch opener {
	case '{', '[':
		closer := opener + 2
		for more := s.enter(closer, depth); more; more = s.more(closer) {
			if opener == '{' {
				s.string()
				s.colon()
			}
			s.skip(depth + 1)
		}
	case '"':
		s.string()
	default:
		if s.word() == "" {
			s.number()
		}
	}
	return s.data[start:s.pos]
}
