package columns

import (
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// The names of the columns that Tarn adds.
const (
	TimestampName = "_kafka_timestamp"
	EnvelopeName  = "_kafka"
	KeyName       = "_kafka_key"
	OverflowName  = "_kafka_overflow"
	// placeholderName is the one column, always null, of a struct with no
	// fields, which Parquet could not otherwise tell from a null one.
	placeholderName = "_empty"
)

var (
	ownNames = []string{TimestampName, EnvelopeName, KeyName, OverflowName, placeholderName}
	// engineNames are the metadata columns that engines add to every Iceberg table.
	engineNames = []string{"_file", "_pos", "_deleted", "_spec_id", "_partition", "_row_id", "_last_updated_sequence_number"}
)

// tidy replaces what no query could name: a dot would read as a path.
func tidy(name string) string {
	if name == "" {
		return "_"
	}
	return strings.Map(func(r rune) rune {
		if r == '.' || unicode.IsControl(r) {
			return '_'
		}
		return r
	}, name)
}

// freeName returns name, or name_2, name_3 and so on if it is taken among
// parent's children other than self. Most engines ignore case, so this does too.
func (d *Draft) freeName(parent, self *Column, name string, own bool) string {
	name = tidy(name)
	for n, try := 2, name; ; n++ {
		same := func(other string) bool { return strings.EqualFold(other, try) }
		taken := slices.ContainsFunc(parent.Children, func(c *Column) bool { return c != self && same(c.Name) }) ||
			!own && slices.ContainsFunc(ownNames, same) ||
			parent == d.root && (slices.ContainsFunc(engineNames, same) || slices.ContainsFunc(d.taken, same))
		if !taken {
			return try
		}
		try = name + "_" + strconv.Itoa(n)
	}
}
