package compat

import (
	"maps"
	"math/big"
	"reflect"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

func coversValues(r node, v variant, at *place) error {
	values := listed(r)
	switch {
	case values == nil, v.kind == "null" && slices.Contains(values, nil):
		return nil
	case v.value == nil:
		return at.fail("the reader lists its values and the writer does not")
	}
	number := rational(*v.value)
	for _, value := range values {
		if reflect.DeepEqual(value, *v.value) || number != nil && rational(value) != nil && rational(value).Cmp(number) == 0 {
			return nil
		}
	}
	return at.fail("the writer allows the value %v and the reader does not", *v.value)
}

// coversCount compares a pair of keywords such as minItems and maxItems.
func coversCount(r node, v variant, at *place, noun string, bounds func(node) (low, high *int)) error {
	low, high := bounds(r)
	if low != nil && *low > 0 && !v.has(func(w node) bool { n, _ := bounds(w); return n != nil && *n >= *low }) {
		return at.fail("the reader's min%s of %d is stricter than the writer", noun, *low)
	}
	if high != nil && !v.has(func(w node) bool { _, n := bounds(w); return n != nil && *n <= *high }) {
		return at.fail("the reader's max%s of %d is stricter than the writer", noun, *high)
	}
	return nil
}

func coversString(r node, v variant, at *place) error {
	matches := false
	if v.value != nil {
		text, _ := (*v.value).(string)
		n := utf8.RuneCountInString(text)
		v = v.with(&jsonschema.Schema{MinLength: &n, MaxLength: &n})
		matches = r.Pattern != nil && r.Pattern.MatchString(text)
	}
	if r.Pattern != nil && !matches && !v.has(func(w node) bool { return w.Pattern != nil && w.Pattern.String() == r.Pattern.String() }) {
		return at.fail("the reader has the pattern %q and the writer does not", r.Pattern)
	}
	return coversCount(r, v, at, "Length", func(s node) (*int, *int) { return s.MinLength, s.MaxLength })
}

func coversNumber(r node, v variant, at *place) error {
	if v.value != nil {
		n := rational(*v.value)
		v = v.with(&jsonschema.Schema{Minimum: n, Maximum: n, MultipleOf: n})
	} else if v.kind == "integer" {
		v = v.with(&jsonschema.Schema{MultipleOf: big.NewRat(1, 1)})
	}
	// order is at least 0 if the writer's bound is as tight as the reader's, and -1 if it has none.
	order := func(writer, reader *big.Rat, sign int) int {
		if writer == nil {
			return -1
		}
		return writer.Cmp(reader) * sign
	}
	for _, k := range []struct {
		keyword string
		bound   *big.Rat
		implies func(w node, b *big.Rat) bool
	}{
		{"minimum", r.Minimum, func(w node, b *big.Rat) bool {
			return order(w.Minimum, b, 1) >= 0 || order(w.ExclusiveMinimum, b, 1) >= 0
		}},
		{"exclusiveMinimum", r.ExclusiveMinimum, func(w node, b *big.Rat) bool {
			return order(w.Minimum, b, 1) > 0 || order(w.ExclusiveMinimum, b, 1) >= 0
		}},
		{"maximum", r.Maximum, func(w node, b *big.Rat) bool {
			return order(w.Maximum, b, -1) >= 0 || order(w.ExclusiveMaximum, b, -1) >= 0
		}},
		{"exclusiveMaximum", r.ExclusiveMaximum, func(w node, b *big.Rat) bool {
			return order(w.Maximum, b, -1) > 0 || order(w.ExclusiveMaximum, b, -1) >= 0
		}},
		{"multipleOf", r.MultipleOf, func(w node, b *big.Rat) bool {
			return w.MultipleOf != nil && b.Sign() != 0 && new(big.Rat).Quo(w.MultipleOf, b).IsInt()
		}},
	} {
		if k.bound != nil && !v.has(func(w node) bool { return k.implies(w, k.bound) }) {
			return at.fail("the reader's %s of %s is stricter than the writer", k.keyword, k.bound.RatString())
		}
	}
	return nil
}

var never = &jsonschema.Schema{Bool: new(bool)}

// asSchema reads a keyword whose value is absent, a boolean or a schema.
func asSchema(keyword any) node {
	if allowed, ok := keyword.(bool); ok && !allowed {
		return never
	}
	s, _ := keyword.(node)
	return s
}

// gather collects what each of the writer's schemas says about one child.
func (v variant) gather(child func(node) []node) []node {
	var all []node
	for _, w := range v.all {
		all = append(all, child(w)...)
	}
	return slices.DeleteFunc(all, func(s node) bool { return s == nil })
}

// property returns the schemas that s applies to the named property.
func property(s node, name string) []node {
	var all []node
	if own := s.Properties[name]; own != nil {
		all = append(all, own)
	}
	for _, pattern := range patterns(s) {
		if pattern.MatchString(name) {
			all = append(all, s.PatternProperties[pattern])
		}
	}
	if all == nil {
		return []node{asSchema(s.AdditionalProperties)}
	}
	return all
}

// patternProperty is like property, for the names that match a pattern.
func patternProperty(s node, pattern string) []node {
	for own, child := range s.PatternProperties {
		if own.String() == pattern {
			return []node{child}
		}
	}
	return []node{asSchema(s.AdditionalProperties)}
}

func patterns(s node) []jsonschema.Regexp {
	return slices.SortedFunc(maps.Keys(s.PatternProperties), func(a, b jsonschema.Regexp) int {
		return slices.Compare([]byte(a.String()), []byte(b.String()))
	})
}

func (p *prover) coversObject(r node, v variant, at *place) error {
	for _, name := range r.Required {
		if own := r.Properties[name]; (own == nil || own.Default == nil) && !v.requires(name) {
			return at.fail("the reader requires the property %q and the writer does not", name)
		}
	}
	var names, regexps []string
	for _, s := range append([]node{r}, v.all...) {
		names = slices.AppendSeq(names, maps.Keys(s.Properties))
		for pattern := range s.PatternProperties {
			regexps = append(regexps, pattern.String())
		}
	}
	compare := func(name string, child func(node) []node) error {
		writers := v.gather(child)
		return each(child(r), func(reader node) error {
			err := p.accepts(reader, writers, at.child(name))
			switch {
			case err != nil && reader == never:
				return at.fail(`the writer allows the property %q, which the reader's "additionalProperties": false forbids`, name)
			case err != nil && len(writers) == 0:
				return at.fail(`the reader constrains the property %q, which the writer leaves open to any value; `+
					`properties can be added to an object that has "additionalProperties": false`, name)
			}
			return err
		})
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	slices.Sort(regexps)
	for _, name := range names {
		if err := compare(name, func(s node) []node { return property(s, name) }); err != nil {
			return err
		}
	}
	for _, pattern := range slices.Compact(regexps) {
		if err := compare(pattern, func(s node) []node { return patternProperty(s, pattern) }); err != nil {
			return err
		}
	}
	if err := compare("*", func(s node) []node { return []node{asSchema(s.AdditionalProperties)} }); err != nil {
		return err
	}
	if err := p.coversDependencies(r, v, at); err != nil {
		return err
	}
	if err := p.coversKeyword(r, v, at, "propertyNames", func(s node) node { return s.PropertyNames }); err != nil {
		return err
	}
	if err := p.coversKeyword(r, v, at, "unevaluatedProperties", func(s node) node { return s.UnevaluatedProperties }); err != nil {
		return err
	}
	// Whatever the reader no longer declares falls to unevaluatedProperties.
	if declared := (variant{}).with(r); r.UnevaluatedProperties != nil && len(declared.unions) == 0 {
		for _, name := range names {
			if len(declared.gather(func(s node) []node { return property(s, name) })) == 0 &&
				p.accepts(r.UnevaluatedProperties, v.gather(func(s node) []node { return property(s, name) }), at) != nil {
				return at.fail(`the writer allows the property %q, which the reader's "unevaluatedProperties" forbids`, name)
			}
		}
	}
	return coversCount(r, v, at, "Properties", func(s node) (*int, *int) { return s.MinProperties, s.MaxProperties })
}

func (v variant) requires(name string) bool {
	return v.has(func(w node) bool { return slices.Contains(w.Required, name) })
}

// dependents returns what must hold when the named property is present, under
// the keywords of any draft.
func dependents(s node, name string) ([]string, node) {
	required, _ := s.Dependencies[name].([]string)
	schema := s.DependentSchemas[name]
	if schema == nil {
		schema = asSchema(s.Dependencies[name])
	}
	return slices.Concat(required, s.DependentRequired[name]), schema
}

func (p *prover) coversDependencies(r node, v variant, at *place) error {
	names := slices.Concat(slices.Sorted(maps.Keys(r.Dependencies)), slices.Sorted(maps.Keys(r.DependentRequired)), slices.Sorted(maps.Keys(r.DependentSchemas)))
	return each(names, func(name string) error {
		required, schema := dependents(r, name)
		for _, other := range required {
			if !v.requires(other) && !v.has(func(w node) bool { list, _ := dependents(w, name); return slices.Contains(list, other) }) {
				return at.fail("the reader requires %q beside %q and the writer does not", other, name)
			}
		}
		return p.accepts(schema, v.gather(func(w node) []node { _, s := dependents(w, name); return []node{s} }), at)
	})
}

// coversKeyword handles a keyword that only the same keyword can imply.
func (p *prover) coversKeyword(r node, v variant, at *place, name string, keyword func(node) node) error {
	if keyword(r) != nil && !v.has(func(w node) bool { return p.within(keyword(w), keyword(r)) }) {
		return at.fail("the reader's %q is stricter than the writer", name)
	}
	return nil
}

// items returns the schemas of an array's first positions, and of the others.
func items(s node) (first []node, rest node) {
	switch own := s.Items.(type) {
	case []node:
		return own, asSchema(s.AdditionalItems)
	case node:
		return nil, own
	}
	return s.PrefixItems, s.Items2020
}

func (p *prover) coversArray(r node, v variant, at *place) error {
	positions := 0
	for _, s := range append([]node{r}, v.all...) {
		first, _ := items(s)
		positions = max(positions, len(first))
	}
	for i := 0; i <= positions; i++ {
		item := func(s node) []node {
			first, rest := items(s)
			if i < len(first) {
				return first[i : i+1]
			}
			return []node{rest}
		}
		if err := p.accepts(item(r)[0], v.gather(item), at.child(strconv.Itoa(i))); err != nil {
			return err
		}
	}
	if r.UniqueItems && !v.has(func(w node) bool { return w.UniqueItems }) {
		return at.fail("the reader wants uniqueItems and the writer does not")
	}
	if err := p.coversKeyword(r, v, at, "contains", func(s node) node { return s.Contains }); err != nil {
		return err
	}
	if err := p.coversKeyword(r, v, at, "unevaluatedItems", func(s node) node { return s.UnevaluatedItems }); err != nil {
		return err
	}
	if err := coversCount(r, v, at, "Contains", func(s node) (*int, *int) { return s.MinContains, s.MaxContains }); err != nil {
		return err
	}
	return coversCount(r, v, at, "Items", func(s node) (*int, *int) { return s.MinItems, s.MaxItems })
}
