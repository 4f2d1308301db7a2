// Package compat decides whether one schema may follow another in a subject,
// and says why not.
package compat

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/avro"

	"github.com/tarn/tarn/tabletopic/internal/registry/schema"
)

// Level is a compatibility level, spelled as in the registry's API.
type Level string

// The levels. A transitive one compares with every earlier version, the others
// with the latest.
const (
	None               Level = "NONE"
	Backward           Level = "BACKWARD"
	BackwardTransitive Level = "BACKWARD_TRANSITIVE"
	Forward            Level = "FORWARD"
	ForwardTransitive  Level = "FORWARD_TRANSITIVE"
	Full               Level = "FULL"
	FullTransitive     Level = "FULL_TRANSITIVE"
)

// ParseLevel ignores case and surrounding spaces.
func ParseLevel(text string) (Level, error) {
	all := []Level{None, Backward, BackwardTransitive, Forward, ForwardTransitive, Full, FullTransitive}
	l := Level(strings.ToUpper(strings.TrimSpace(text)))
	if !slices.Contains(all, l) {
		return "", fmt.Errorf("compatibility level %q is not one of %v", text, all)
	}
	return l, nil
}

// Transitive reports whether versions before the latest count too.
func (l Level) Transitive() bool { return strings.HasSuffix(string(l), "_TRANSITIVE") }

// Check returns the reasons why next may not follow old, which is the given
// version of its subject. No reasons means that it may.
func (l Level) Check(next, old *schema.Schema, version int32) []string {
	if l == None {
		return nil
	}
	if next.Format != old.Format {
		return []string{fmt.Sprintf("the new schema is %s and version %d is %s", next.Format, version, old.Format)}
	}
	var reasons []string
	if l != Forward && l != ForwardTransitive {
		for _, why := range reads(next, old) {
			reasons = append(reasons, fmt.Sprintf("the new schema cannot read data written with version %d: %s", version, why))
		}
	}
	if l != Backward && l != BackwardTransitive {
		for _, why := range reads(old, next) {
			reasons = append(reasons, fmt.Sprintf("version %d cannot read data written with the new schema: %s", version, why))
		}
	}
	return reasons
}

const maxReasons = 10

func reads(reader, writer *schema.Schema) []string {
	var err error
	switch reader.Format {
	case schema.Avro:
		err = avroReads(reader.Avro, writer.Avro)
	case schema.JSON:
		err = jsonReads(reader.JSON, writer.JSON)
	case schema.Protobuf:
		reasons := protoReads(reader.Proto, writer.Proto)
		return reasons[:min(len(reasons), maxReasons)]
	}
	if err != nil {
		return []string{err.Error()}
	}
	return nil
}

func avroReads(reader, writer *avro.Schema) error {
	err := avro.CheckCompatibility(writer, reader)
	if e, ok := errors.AsType[*avro.CompatibilityError](err); ok {
		return fmt.Errorf("at %s, %s (reader: %s, writer: %s)",
			cmp.Or(e.Path, "the top"), e.Detail, cmp.Or(e.ReaderType, "absent"), cmp.Or(e.WriterType, "absent"))
	}
	return err
}
