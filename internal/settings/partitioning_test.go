package settings

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPartitionByIsTidied(t *testing.T) {
	for text, want := range map[string]string{
		"":                                       "",
		" DAY ( ts ) ,Bucket(16,user . id), ":    "day(ts), bucket(16, user.id)",
		"hours(ts), truncate(name, 4), `region`": "hour(ts), truncate(4, name), region",
		"identity(a), void(b), status":           "a, void(b), status",
	} {
		tidy, err := Topics.Tidy(map[string]string{"tarn.table.partition.by": text})
		require.NoError(t, err, text)
		require.Equal(t, want, tidy["tarn.table.partition.by"])
	}
}

func TestBadPartitionByNamesTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"week(ts)":           "none of the transforms",
		"bucket(id)":         "needs a positive number",
		"bucket(0, id)":      "needs a positive number",
		"day(ts":             "neither a column",
		"day()":              "neither a column",
		"day(a, b)":          "neither a column",
		"day(ts), hour(TS)":  "keep one",
		"day(_kafka.offset)": "does not apply",
		"day(ts)":            "a raw table can be partitioned only by",
	} {
		_, err := Parse("t", map[string]string{"tarn.table.mode": "raw", "tarn.table.partition.by": text})
		require.ErrorContains(t, err, want, text)
	}
}
