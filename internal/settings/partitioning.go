package settings

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tarn/tarn/internal/limits"
)

// PartitionField is one item of tarn.table.partition.by.
type PartitionField struct {
	// Transform is identity, year, month, day, hour, bucket, truncate or void.
	Transform string
	// Size is the number of buckets, or the width to truncate to.
	Size int
	// Column is a column's name, with dots between the names of nested fields.
	Column string
}

func (f PartitionField) String() string {
	switch {
	case f.Transform == "identity":
		return f.Column
	case f.Size > 0:
		return fmt.Sprintf("%s(%d, %s)", f.Transform, f.Size, f.Column)
	default:
		return f.Transform + "(" + f.Column + ")"
	}
}

func (f PartitionField) byTime() bool {
	return slices.Contains([]string{"year", "month", "day", "hour"}, f.Transform)
}

func setPartitionBy(t *Topic, text string) (string, error) {
	t.Table.PartitionBy = nil
	var tidy []string
	for _, item := range splitOutsideParentheses(text) {
		f, err := parsePartitionField(item)
		if err != nil {
			return "", err
		}
		for _, earlier := range t.Table.PartitionBy {
			if strings.EqualFold(earlier.String(), f.String()) || strings.EqualFold(earlier.Column, f.Column) && earlier.byTime() && f.byTime() {
				return "", fmt.Errorf("%s and %s divide rows in the same way: keep one", earlier, f)
			}
		}
		t.Table.PartitionBy, tidy = append(t.Table.PartitionBy, f), append(tidy, f.String())
	}
	if len(tidy) > limits.PartitionFields {
		return "", fmt.Errorf("it has more than %d fields", limits.PartitionFields)
	}
	return strings.Join(tidy, ", "), nil
}

// splitOutsideParentheses returns the items of a list, trimmed, without empty ones.
func splitOutsideParentheses(text string) []string {
	var items []string
	depth, start := 0, 0
	for i, c := range text {
		switch {
		case c == '(':
			depth++
		case c == ')':
			depth--
		case c == ',' && depth == 0:
			items, start = append(items, strings.TrimSpace(text[start:i])), i+1
		}
	}
	return slices.DeleteFunc(append(items, strings.TrimSpace(text[start:])), func(item string) bool { return item == "" })
}

var transformCall = regexp.MustCompile(`^(\w+)\s*\(([^()]*)\)$`)

func parsePartitionField(item string) (PartitionField, error) {
	f := PartitionField{Transform: "identity", Column: item}
	if call := transformCall.FindStringSubmatch(item); call != nil {
		// Spark spells the time transforms in the plural.
		f.Transform, f.Column = strings.TrimSuffix(strings.ToLower(call[1]), "s"), call[2]
	}
	switch {
	case f.Transform == "bucket" || f.Transform == "truncate":
		size, column, _ := strings.Cut(f.Column, ",")
		if _, err := strconv.Atoi(strings.TrimSpace(size)); err != nil {
			size, column = column, size // as Trino writes it
		}
		n, err := strconv.ParseInt(strings.TrimSpace(size), 10, 32)
		if err != nil || n < 1 {
			return f, fmt.Errorf("%s needs a positive number and a column, as in %[1]s(16, id)", f.Transform)
		}
		f.Size, f.Column = int(n), column
	case !f.byTime() && f.Transform != "identity" && f.Transform != "void":
		return f, fmt.Errorf("%.100q is none of the transforms identity, year, month, day, hour, bucket, truncate and void", item)
	}
	path := strings.Split(f.Column, ".")
	for i, name := range path {
		if path[i] = strings.Trim(strings.TrimSpace(name), "`\""); path[i] == "" || strings.ContainsAny(name, "(),") {
			return f, fmt.Errorf("%.100q is neither a column nor a transform of one, such as day(ts)", item)
		}
	}
	f.Column = strings.Join(path, ".")
	return f, nil
}

// fixedColumns are those that every table has, and the transforms that their
// types allow beside identity, bucket and void.
var fixedColumns = map[string][]string{
	"_kafka_timestamp":    {"year", "month", "day", "hour"},
	"_kafka.partition":    {"truncate"},
	"_kafka.offset":       {"truncate"},
	"_kafka.key":          {"truncate"},
	"_kafka.schema_id":    {"truncate"},
	"_kafka.leader_epoch": {"truncate"},
}

// checkPartitionBy refuses what is known to be wrong before any record arrives.
func (t Table) checkPartitionBy() error {
	for _, f := range t.PartitionBy {
		column := strings.ToLower(f.Column)
		extra, fixed := fixedColumns[column]
		if t.Mode == ModeRaw && column == "value" {
			extra, fixed = []string{"truncate"}, true
		}
		switch {
		case fixed && !slices.Contains(append([]string{"identity", "bucket", "void"}, extra...), f.Transform):
			return fmt.Errorf("%s does not apply to the type of %s", f.Transform, f.Column)
		case !fixed && t.Mode == ModeRaw:
			return errors.New("a raw table can be partitioned only by value, " + strings.Join(slices.Sorted(maps.Keys(fixedColumns)), ", "))
		}
	}
	return nil
}
