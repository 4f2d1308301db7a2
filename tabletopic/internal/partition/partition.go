// Package partition turns tarn.table.partition.by into an Iceberg partition
// spec, and moves a table from the spec that it has to that one.
package partition

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/codec"
	"github.com/apache/iceberg-go/table"

	"github.com/tarn/tarn/internal/settings"
)

// Bind returns the spec for the wanted fields in a schema. A field whose column
// is missing, or cannot take its transform, is left out with the reason, so that
// no setting can stall a table. Fields keep the ids and names that they have in
// earlier specs, as Iceberg asks.
func Bind(want []settings.PartitionField, schema *iceberg.Schema, earlier []iceberg.PartitionSpec) (spec iceberg.PartitionSpec, leftOut []string) {
	var known, fields []iceberg.PartitionField
	lastID := iceberg.PartitionDataIDStart - 1
	for _, s := range earlier {
		for _, f := range s.Fields() {
			known, lastID = append(known, f), max(lastID, f.FieldID)
		}
	}
	for _, w := range want {
		transform := transformOf(w)
		source, found := find(schema.Fields(), w.Column)
		if !found {
			source, found = renamed(w, schema, known)
		}
		if !found {
			leftOut = append(leftOut, fmt.Sprintf("%s: the table has no such column outside lists and maps", w))
			continue
		}
		if _, primitive := source.Type.(iceberg.PrimitiveType); !primitive || !transform.CanTransform(source.Type) {
			leftOut = append(leftOut, fmt.Sprintf("%s: the column is of type %s", w, source.Type.Type()))
			continue
		}
		f := iceberg.PartitionField{SourceIDs: []int{source.ID}, Transform: transform, FieldID: lastID + 1, Name: nameOf(w)}
		if i := slices.IndexFunc(known, func(k iceberg.PartitionField) bool { return same(k, f) }); i >= 0 {
			f = known[i]
		}
		for clashes(f, schema, known) {
			f.Name += "_"
		}
		if err := encodable(append(fields, f), schema); err != nil {
			leftOut = append(leftOut, fmt.Sprintf("%s: no manifest can hold it: %v", w, err))
			continue
		}
		fields, known, lastID = append(fields, f), append(known, f), max(lastID, f.FieldID)
	}
	return iceberg.NewPartitionSpec(fields...), leftOut
}

// encodable tries out a manifest entry with these partition fields. iceberg-go
// cannot write one with two decimals, and truncating a narrow decimal to a wide
// step can give a value too low for its type.
func encodable(fields []iceberg.PartitionField, schema *iceberg.Schema) error {
	spec, values := iceberg.NewPartitionSpec(fields...), map[int]any{}
	for _, f := range fields {
		values[f.FieldID] = nil
		source, _ := schema.FindTypeByID(f.SourceID())
		if d, ok := source.(iceberg.DecimalType); ok {
			lowest := iceberg.DecimalLiteral{Val: decimal128.GetMaxValue(int32(d.Precision())).Negate(), Scale: d.Scale()}
			if out := f.Transform.Apply(iceberg.Optional[iceberg.Literal]{Val: lowest, Valid: true}); out.Valid {
				values[f.FieldID] = out.Val.Any()
			}
		}
	}
	file, err := iceberg.NewDataFileBuilder(spec, iceberg.EntryContentData, "trial", iceberg.ParquetFile, values, nil, nil, 1, 1)
	if err == nil {
		_, err = codec.EncodeDataFile(file.Build(), spec, schema, table.DefaultFormatVersion)
	}
	return err
}

// Move returns the updates that make spec the table's default: none if it is.
func Move(meta table.Metadata, spec iceberg.PartitionSpec) []table.Update {
	if equivalent(meta.PartitionSpec(), spec) {
		return nil
	}
	for _, old := range meta.PartitionSpecs() {
		if equivalent(old, spec) {
			return []table.Update{table.NewSetDefaultSpecUpdate(old.ID())}
		}
	}
	const lastAdded = -1
	return []table.Update{table.NewAddPartitionSpecUpdate(&spec, false), table.NewSetDefaultSpecUpdate(lastAdded)}
}

func equivalent(a, b iceberg.PartitionSpec) bool {
	if a.NumFields() != b.NumFields() {
		return false
	}
	for i, f := range a.Fields() {
		if !same(f, b.Field(i)) {
			return false
		}
	}
	return true
}

func same(a, b iceberg.PartitionField) bool {
	return a.SourceID() == b.SourceID() && a.Transform.Equals(b.Transform)
}

// find looks for a column through structs only. The exact spelling wins over another case.
func find(fields []iceberg.NestedField, path string) (iceberg.NestedField, bool) {
	for _, matches := range []func(a, b string) bool{func(a, b string) bool { return a == b }, strings.EqualFold} {
		for _, f := range fields {
			if matches(f.Name, path) {
				return f, true
			}
			head, rest, _ := strings.Cut(path, ".")
			if inner, ok := f.Type.(*iceberg.StructType); ok && matches(f.Name, head) {
				if found, ok := find(inner.FieldList, rest); ok {
					return found, true
				}
			}
		}
	}
	return iceberg.NestedField{}, false
}

// renamed finds the column that the field was bound to before a schema gave it another name.
func renamed(w settings.PartitionField, schema *iceberg.Schema, known []iceberg.PartitionField) (iceberg.NestedField, bool) {
	for _, k := range known {
		if strings.TrimRight(k.Name, "_") == strings.TrimRight(nameOf(w), "_") && k.Transform.Equals(transformOf(w)) {
			return schema.FindFieldByID(k.SourceID())
		}
	}
	return iceberg.NestedField{}, false
}

func transformOf(f settings.PartitionField) iceberg.Transform {
	return map[string]iceberg.Transform{
		"identity": iceberg.IdentityTransform{},
		"year":     iceberg.YearTransform{},
		"month":    iceberg.MonthTransform{},
		"day":      iceberg.DayTransform{},
		"hour":     iceberg.HourTransform{},
		"bucket":   iceberg.BucketTransform{NumBuckets: f.Size},
		"truncate": iceberg.TruncateTransform{Width: f.Size},
		"void":     iceberg.VoidTransform{},
	}[f.Transform]
}

var notInAvroNames = regexp.MustCompile(`^[0-9]|[^A-Za-z0-9_]`)

// nameOf returns a name that Avro takes as it is, since manifests are Avro files.
func nameOf(f settings.PartitionField) string {
	name := notInAvroNames.ReplaceAllString(f.Column, "_")
	if f.Transform != "identity" {
		name += "_" + f.Transform
	}
	if f.Size > 0 {
		name += fmt.Sprintf("_%d", f.Size)
	}
	return name
}

// clashes reports whether the field's name means something else in the table.
func clashes(f iceberg.PartitionField, schema *iceberg.Schema, known []iceberg.PartitionField) bool {
	if column, ok := schema.FindFieldByName(f.Name); ok && (column.ID != f.SourceID() || !f.Transform.Equals(iceberg.IdentityTransform{})) {
		return true
	}
	return slices.ContainsFunc(known, func(k iceberg.PartitionField) bool {
		return k.FieldID != f.FieldID && strings.EqualFold(k.Name, f.Name)
	})
}
