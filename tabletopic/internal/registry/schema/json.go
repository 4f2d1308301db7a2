package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/tarn/tarn/internal/limits"
)

// rootURL is the base of a schema that has no $id. Its scheme names no place.
const rootURL = "registry:///_root"

func parseJSON(d Definition) (*jsonschema.Schema, error) {
	doc, err := decodeJSON(d.Text)
	if err != nil {
		return nil, err
	}
	c := jsonschema.NewCompiler()
	c.DefaultDraft(jsonschema.Draft7)
	c.AssertFormat() // keeps "format" in the compiled schema in every draft
	c.UseLoader(importLoader(d.Imports))
	c.UseRegexpEngine(compilePattern)
	if err := c.AddResource(rootURL, doc); err != nil {
		return nil, err
	}
	return c.Compile(rootURL)
}

// importLoader replaces the library's loader, which reads files. A $ref reaches
// the declared references and nothing else.
type importLoader []Import

// Load receives a $ref already resolved against the referrer's $id, whereas a
// reference is named as the $ref was written. The longest name that fits wins.
func (l importLoader) Load(address string) (any, error) {
	if plain, err := url.PathUnescape(address); err == nil {
		address = plain
	}
	best, bestLen := -1, 0
	for i, imp := range l {
		name, _, _ := strings.Cut(imp.Name, "#")
		if name == address {
			return decodeJSON(imp.Text)
		}
		if tail := path.Clean("/" + name); len(tail) > bestLen && strings.HasSuffix(address, tail) {
			best, bestLen = i, len(tail)
		}
	}
	if best < 0 {
		return nil, errors.New("it is not among the schema's references, and Tarn fetches nothing: register it and add a reference")
	}
	return decodeJSON(l[best].Text)
}

// compilePattern tolerates the ECMAScript syntax that Go lacks, such as
// look-ahead, so that such a schema can be registered. It then matches anything.
func compilePattern(pattern string) (jsonschema.Regexp, error) {
	if re, err := regexp.Compile(pattern); err == nil {
		return re, nil
	}
	return opaquePattern(pattern), nil
}

type opaquePattern string

func (p opaquePattern) String() string        { return string(p) }
func (opaquePattern) MatchString(string) bool { return true }

func trimMark(text string) string { return strings.TrimPrefix(text, "\uFEFF") }

func decodeJSON(text string) (any, error) {
	doc, err := jsonschema.UnmarshalJSON(strings.NewReader(trimMark(text)))
	if err != nil {
		return nil, fmt.Errorf("not JSON: %w", err)
	}
	return doc, checkJSON(doc, limits.SchemaTextDepth)
}

// checkJSON bounds what compiling costs. Numbers become exact fractions, so a
// huge exponent would be a huge allocation.
func checkJSON(node any, depth int) error {
	if depth < 0 {
		return fmt.Errorf("nested more than %d levels deep", limits.SchemaTextDepth)
	}
	switch n := node.(type) {
	case json.Number:
		if i := strings.IndexAny(string(n), "eE"); i >= 0 && len(strings.TrimLeft(string(n[i+1:]), "+-0")) > 3 {
			return fmt.Errorf("the number %s has an exponent of more than three digits", n)
		}
	case []any:
		for _, child := range n {
			if err := checkJSON(child, depth-1); err != nil {
				return err
			}
		}
	case map[string]any:
		for _, child := range n {
			if err := checkJSON(child, depth-1); err != nil {
				return err
			}
		}
	}
	return nil
}

// encodeJSON sorts keys. It cannot fail on what decodeJSON returned.
func encodeJSON(tree any) string {
	text, _ := json.Marshal(tree)
	return string(text)
}

func normalJSON(text string) string {
	tree, err := decodeJSON(text)
	if err != nil {
		return text
	}
	return encodeJSON(tree)
}

func compactJSON(text string) string {
	var out bytes.Buffer
	if json.Compact(&out, []byte(trimMark(text))) != nil {
		return text
	}
	return out.String()
}
