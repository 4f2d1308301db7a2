// Package pins parses tarn.table.columns, the types that a user fixes for the
// fields of JSON records:
//
//	ts timestamptz, price decimal(12, 2), user.id long, "unit price" double, labels map<string, string>
package pins

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tarn/tarn/internal/limits"
)

// Pin is a field and its type.
type Pin struct {
	// Path names the field and the objects around it. It passes through arrays.
	Path []string
	Type Type
}

// Type is an Iceberg type. A map's keys are strings.
type Type struct {
	Kind             string
	Precision, Scale int
	Elem             *Type
}

var (
	plainKinds = []string{"boolean", "int", "long", "float", "double", "date", "time", "timestamp", "timestamptz", "string", "uuid", "binary"}
	synonyms   = map[string]string{"bool": "boolean", "integer": "int", "bigint": "long", "text": "string", "varchar": "string", "numeric": "decimal", "array": "list"}
)

// Parse reads a list of pins. Types may be in any case; names are the records' own, and exact.
func Parse(text string) (pins []Pin, err error) {
	if !utf8.ValidString(text) {
		return nil, errors.New("it is not UTF-8")
	}
	p := parser{rest: text}
	for !p.done() {
		var pin Pin
		if pin.Path, err = p.path(); err != nil {
			return nil, err
		}
		name := strings.Join(pin.Path, ".")
		p.take(":")
		if pin.Type, err = p.typ(len(pin.Path)); err != nil {
			return nil, fmt.Errorf("column %q: %w", name, err)
		}
		for _, other := range pins {
			if n := min(len(other.Path), len(pin.Path)); slices.Equal(other.Path[:n], pin.Path[:n]) {
				return nil, fmt.Errorf("column %q overlaps %q, which has a type already", name, strings.Join(other.Path, "."))
			}
		}
		if pins = append(pins, pin); len(pins) > limits.InferredColumns {
			return nil, fmt.Errorf("it has more than %d columns", limits.InferredColumns)
		}
		if !p.take(",") && !p.done() {
			return nil, fmt.Errorf("column %q: expected a comma before %q", name, p.rest)
		}
	}
	return pins, nil
}

type parser struct{ rest string }

func (p *parser) done() bool {
	p.rest = strings.TrimLeftFunc(p.rest, unicode.IsSpace)
	return p.rest == ""
}

func (p *parser) take(token string) (ok bool) {
	if !p.done() {
		p.rest, ok = strings.CutPrefix(p.rest, token)
	}
	return ok
}

func (p *parser) word() string {
	p.done()
	end := strings.IndexFunc(p.rest+" ", func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(".,:()<>\"`", r) })
	word := p.rest[:end]
	p.rest = p.rest[end:]
	return word
}

func (p *parser) path() (path []string, err error) {
	for more := true; more; more = p.take(".") {
		var name string
		if !p.done() && (p.rest[0] == '"' || p.rest[0] == '`') {
			quote, closed := p.rest[:1], false
			if name, p.rest, closed = strings.Cut(p.rest[1:], quote); !closed {
				return nil, fmt.Errorf("the name %s%s has no closing quote", quote, name)
			}
		} else if name = p.word(); name == "" {
			return nil, fmt.Errorf("expected a column's name at %q", p.rest)
		}
		path = append(path, name)
	}
	return path, nil
}

func (p *parser) kind() string {
	kind := strings.ToLower(p.word())
	if usual, ok := synonyms[kind]; ok {
		return usual
	}
	return kind
}

func (p *parser) typ(depth int) (t Type, err error) {
	if depth > limits.RowDepth {
		return t, fmt.Errorf("it is nested more than %d levels deep", limits.RowDepth)
	}
	switch t.Kind = p.kind(); t.Kind {
	case "decimal":
		return p.decimal()
	case "list", "map":
		if !p.take("<") || t.Kind == "map" && (p.kind() != "string" || !p.take(",")) {
			return t, errors.New("write list<TYPE> or map<string, TYPE>")
		}
		elem, err := p.typ(depth + 1)
		if t.Elem = &elem; err == nil && !p.take(">") {
			err = fmt.Errorf("the %s has no closing >", t.Kind)
		}
		return t, err
	}
	if !slices.Contains(plainKinds, t.Kind) {
		err = fmt.Errorf("%q is not a type: use %s, decimal(P, S), list<TYPE> or map<string, TYPE>", t.Kind, strings.Join(plainKinds, ", "))
	}
	return t, err
}

func (p *parser) decimal() (t Type, err error) {
	t.Kind = "decimal"
	opened := p.take("(")
	if t.Precision, err = strconv.Atoi(p.word()); err == nil && p.take(",") {
		t.Scale, err = strconv.Atoi(p.word())
	}
	if !opened || err != nil || !p.take(")") || t.Precision < 1 || t.Precision > 38 || t.Scale < 0 || t.Scale > t.Precision {
		return t, errors.New("write decimal(P, S), with P digits in all, at most 38, and S of them after the point")
	}
	return t, nil
}
