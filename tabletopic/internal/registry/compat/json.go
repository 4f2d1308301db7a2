package compat

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/tarn/tarn/internal/limits"
)

type node = *jsonschema.Schema

// jsonReads tries to prove that the reader accepts every document that the
// writer accepts. It splits the writer into cases (one branch of each union,
// one kind of value, one member of an enum) and looks, in each, for a
// constraint that implies each of the reader's.
//
// What it cannot prove it refuses, but for three allowances that Confluent's
// registry makes too: oneOf counts as anyOf, "format" is ignored, and a
// property with a default may become required.
func jsonReads(reader, writer node) error {
	p := prover{assumed: map[string]bool{}}
	err := p.accepts(reader, []node{writer}, nil)
	if p.exhausted {
		return errTooIntricate
	}
	return err
}

var errTooIntricate = errors.New("the schemas have too many combinations to compare; simplify them, or set the subject's level to NONE")

type prover struct {
	// assumed holds the claims that are proved or being proved, which ends
	// recursion. trail orders them, so that a failure retracts what rested on it.
	assumed      map[string]bool
	trail        []string
	steps, depth int
	exhausted    bool
}

// enter is paired with leave around every recursive step.
func (p *prover) enter(cost int) bool {
	p.steps, p.depth = p.steps+cost, p.depth+1
	p.exhausted = p.exhausted || p.steps > limits.SchemaCompareSteps || p.depth > 8*limits.SchemaTextDepth
	return !p.exhausted
}

func (p *prover) leave() { p.depth-- }

// place is a position in a document. nil is the root.
type place struct {
	parent *place
	name   string
}

func (at *place) child(name string) *place { return &place{at, name} }

func (at *place) fail(format string, args ...any) error {
	var names []string
	for ; at != nil; at = at.parent {
		names = append(names, at.name)
	}
	slices.Reverse(names)
	return fmt.Errorf("at /%s, %s", strings.Join(names, "/"), fmt.Sprintf(format, args...))
}

// variant is one case of what the writer can produce.
type variant struct {
	all    []node   // every one of these holds
	unions [][]node // and one branch of each of these, still to be chosen
	kind   string
	value  *any // set where the writer lists its values
}

// with adds a schema and all that it includes.
func (v variant) with(s node) variant {
	v.all, v.unions = slices.Clip(v.all), slices.Clip(v.unions)
	for todo := []node{s}; len(todo) > 0; todo = todo[1:] {
		if s = todo[0]; s == nil || slices.Contains(v.all, s) {
			continue
		}
		v.all, v.unions = append(v.all, s), append(v.unions, unions(s)...)
		todo = append(todo, included(s)...)
	}
	return v
}

func (v variant) has(implies func(node) bool) bool { return slices.ContainsFunc(v.all, implies) }

func included(s node) []node {
	all := append([]node{s.Ref, s.RecursiveRef}, s.AllOf...)
	if s.DynamicRef != nil {
		all = append(all, s.DynamicRef.Ref)
	}
	return all
}

func unions(s node) [][]node {
	return slices.DeleteFunc([][]node{s.AnyOf, s.OneOf}, func(u []node) bool { return len(u) == 0 })
}

// accepts proves that r accepts whatever satisfies all of writers. A nil schema
// accepts everything.
func (p *prover) accepts(r node, writers []node, at *place) error {
	if r == nil {
		return nil
	}
	claim := fmt.Sprintf("%p", r)
	var v variant
	for _, w := range writers {
		claim += fmt.Sprintf("%p", w)
		v = v.with(w)
	}
	if p.assumed[claim] {
		return nil
	}
	mark := len(p.trail)
	p.assumed[claim], p.trail = true, append(p.trail, claim)
	err := p.split(r, v, at)
	if err != nil {
		for _, c := range p.trail[mark:] {
			delete(p.assumed, c)
		}
		p.trail = p.trail[:mark]
	}
	return err
}

func (p *prover) split(r node, v variant, at *place) error {
	defer p.leave()
	if !p.enter(1 + len(v.all)) {
		return errTooIntricate
	}
	if len(v.unions) > 0 {
		branches := v.unions[0]
		v.unions = v.unions[1:]
		return each(branches, func(branch node) error { return p.split(r, v.with(branch), at) })
	}
	try := func(kind string) error {
		if v.kind = kind; v.has(func(w node) bool { return !allowsKind(w, kind) }) {
			return nil
		}
		return p.covers(r, v, at)
	}
	for _, w := range v.all {
		if values := listed(w); values != nil {
			return each(values, func(value any) error {
				v.value = &value
				return try(kindOf(value))
			})
		}
	}
	return each([]string{"object", "array", "string", "number", "integer", "boolean", "null"}, try)
}

// covers proves that r accepts one case.
func (p *prover) covers(r node, v variant, at *place) error {
	if r == nil {
		return nil
	}
	defer p.leave()
	if !p.enter(1) {
		return errTooIntricate
	}
	if !allowsKind(r, v.kind) {
		return at.fail("the writer allows the type %s and the reader does not", v.kind)
	}
	if err := each(included(r), func(s node) error { return p.covers(s, v, at) }); err != nil {
		return err
	}
	for _, branches := range unions(r) {
		if err := p.coversOne(branches, v, at); err != nil {
			return err
		}
	}
	if err := coversValues(r, v, at); err != nil {
		return err
	}
	if err := p.coversConditions(r, v, at); err != nil {
		return err
	}
	switch v.kind {
	case "object":
		return p.coversObject(r, v, at)
	case "array":
		return p.coversArray(r, v, at)
	case "string":
		return coversString(r, v, at)
	case "number", "integer":
		return coversNumber(r, v, at)
	}
	return nil
}

func (p *prover) coversOne(branches []node, v variant, at *place) error {
	var closest error
	for _, b := range branches {
		if allowsKind(b, v.kind) {
			if closest = p.covers(b, v, at); closest == nil {
				return nil
			}
		}
	}
	if closest == nil {
		return at.fail("the writer allows the type %s and no branch of the reader's union does", v.kind)
	}
	return closest
}

// within reports whether reader accepts all that writer does.
func (p *prover) within(writer, reader node) bool {
	return p.accepts(reader, []node{writer}, nil) == nil
}

func (p *prover) coversConditions(r node, v variant, at *place) error {
	if r.Not != nil && allowsKind(r.Not, v.kind) && !v.has(func(w node) bool { return w.Not != nil && p.within(r.Not, w.Not) }) {
		return at.fail(`the reader's "not" excludes more than the writer's`)
	}
	if r.If != nil && !v.has(func(w node) bool {
		return w.If != nil && p.within(w.If, r.If) && p.within(r.If, w.If) && p.within(w.Then, r.Then) && p.within(w.Else, r.Else)
	}) {
		return at.fail(`the reader has an "if" that the writer lacks, or a stricter one`)
	}
	return nil
}

// allowsKind takes "number" for those with a fraction.
func allowsKind(s node, kind string) bool {
	if s.Bool != nil {
		return *s.Bool
	}
	if s.Types == nil {
		return true
	}
	types := s.Types.ToStrings()
	return slices.Contains(types, kind) || kind == "integer" && slices.Contains(types, "number")
}

func listed(s node) []any {
	switch {
	case s.Const != nil:
		return []any{*s.Const}
	case s.Enum != nil:
		return s.Enum.Values
	}
	return nil
}

func kindOf(value any) string {
	switch value.(type) {
	case map[string]any:
		return "object"
	case []any:
		return "array"
	case string:
		return "string"
	case bool:
		return "boolean"
	case json.Number:
		if rational(value).IsInt() {
			return "integer"
		}
		return "number"
	}
	return "null"
}

// rational returns nil for anything but a number.
func rational(value any) *big.Rat {
	n, _ := value.(json.Number)
	r, _ := new(big.Rat).SetString(string(n))
	return r
}

func each[T any](items []T, fn func(T) error) error {
	for _, item := range items {
		if err := fn(item); err != nil {
			return err
		}
	}
	return nil
}
