package schema

import (
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/avro"
)

func parseAvro(d Definition) (*avro.Schema, error) {
	var named avro.SchemaCache
	parse := func(text string) (*avro.Schema, error) {
		if _, err := decodeJSON(text); err != nil {
			return nil, err
		}
		return named.Parse(trimMark(text))
	}
	for _, imp := range d.Imports {
		if _, err := parse(imp.Text); err != nil {
			return nil, fmt.Errorf("reference %q: %w", imp.Name, err)
		}
	}
	return parse(d.Text)
}

// normalAvro is not Avro's Parsing Canonical Form, which drops defaults,
// aliases and logical types: schemas that differ in those must keep apart.
func normalAvro(text string) string {
	tree, err := decodeJSON(text)
	if err != nil {
		return text
	}
	return encodeJSON(qualifyAvro(tree, ""))
}

var avroKeywords = []string{
	"null", "boolean", "int", "long", "float", "double", "bytes", "string",
	"record", "error", "enum", "fixed", "array", "map",
}

// qualifyAvro rewrites a type in place, with every name in full.
func qualifyAvro(node any, namespace string) any {
	switch n := node.(type) {
	case string:
		if !slices.Contains(avroKeywords, n) {
			return fullName(n, namespace)
		}
	case []any:
		for i := range n {
			n[i] = qualifyAvro(n[i], namespace)
		}
	case map[string]any:
		if name, ok := n["name"].(string); ok {
			if own, ok := n["namespace"].(string); ok {
				namespace = own
			}
			name = fullName(name, namespace)
			n["name"], namespace = name, name[:max(0, strings.LastIndexByte(name, '.'))]
			delete(n, "namespace")
		}
		for _, key := range []string{"type", "items", "values"} {
			if child, ok := n[key]; ok {
				n[key] = qualifyAvro(child, namespace)
			}
		}
		fields, _ := n["fields"].([]any)
		for _, f := range fields {
			if field, ok := f.(map[string]any); ok {
				field["type"] = qualifyAvro(field["type"], namespace)
			}
		}
		if len(n) == 1 {
			return n["type"]
		}
	}
	return node
}

func fullName(name, namespace string) string {
	if namespace == "" || strings.Contains(name, ".") {
		return name
	}
	return namespace + "." + name
}
