package partition

import (
	"fmt"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/internal/settings"
)

func parse(t *testing.T, text string) []settings.PartitionField {
	t.Helper()
	s, err := settings.Parse("t", map[string]string{"tarn.table.partition.by": text})
	require.NoError(t, err)
	return s.Table.PartitionBy
}

var schema = iceberg.NewSchema(0,
	iceberg.NestedField{ID: 1, Name: "ts", Type: iceberg.PrimitiveTypes.TimestampTz},
	iceberg.NestedField{ID: 2, Name: "ts_day", Type: iceberg.PrimitiveTypes.String},
	iceberg.NestedField{ID: 3, Name: "User", Type: &iceberg.StructType{FieldList: []iceberg.NestedField{
		{ID: 5, Name: "id", Type: iceberg.PrimitiveTypes.Int64},
	}}},
	iceberg.NestedField{ID: 4, Name: "tags", Type: &iceberg.ListType{ElementID: 6, Element: iceberg.PrimitiveTypes.String}},
)

func describe(spec iceberg.PartitionSpec) []string {
	var fields []string
	for _, f := range spec.Fields() {
		fields = append(fields, fmt.Sprintf("%d %s=%s(%d)", f.FieldID, f.Name, f.Transform, f.SourceID()))
	}
	return fields
}

func TestFieldsBindToColumnsUnderFreeNames(t *testing.T) {
	spec, leftOut := Bind(parse(t, "day(ts), bucket(16, user.ID), ts_day"), schema, nil)
	require.Empty(t, leftOut)
	require.Equal(t, []string{"1000 ts_day_=day(1)", "1001 user_ID_bucket_16=bucket[16](5)", "1002 ts_day=identity(2)"}, describe(spec))
}

func TestFieldsThatDoNotFitAreLeftOut(t *testing.T) {
	spec, leftOut := Bind(parse(t, "later, hour(user.id), tags.element, void(user), year(ts)"), schema, nil)
	require.Equal(t, []string{"1000 ts_year=year(1)"}, describe(spec))
	require.Len(t, leftOut, 4)
	require.Equal(t, "hour(user.id): the column is of type long", leftOut[1])
}

func TestChangesKeepFieldIDsAndReuseSpecs(t *testing.T) {
	meta, err := table.NewMetadata(schema, nil, table.UnsortedSortOrder, "file:///t", nil)
	require.NoError(t, err)
	move := func(text string) []string {
		spec, _ := Bind(parse(t, text), meta.CurrentSchema(), meta.PartitionSpecs())
		meta, err = table.UpdateTableMetadata(meta, Move(meta, spec), "")
		require.NoError(t, err)
		require.Empty(t, Move(meta, spec))
		return describe(meta.PartitionSpec())
	}
	require.Equal(t, []string{"1000 ts_hour=hour(1)"}, move("hour(ts)"))
	require.Equal(t, []string{"1001 user_id=identity(4)", "1000 ts_hour=hour(1)"}, move("user.id, hour(ts)"))
	require.Empty(t, move(""))
	require.Equal(t, []string{"1000 ts_hour=hour(1)"}, move("hour(ts)"))
	require.Len(t, meta.PartitionSpecs(), 3)
}

func TestFieldFollowsItsColumnThroughARename(t *testing.T) {
	named := func(name string) *iceberg.Schema {
		return iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: name, Type: iceberg.PrimitiveTypes.String})
	}
	want := parse(t, "name, bucket(16, name)")
	before, _ := Bind(want, named("name"), nil)
	after, leftOut := Bind(want, named("title"), []iceberg.PartitionSpec{before})
	require.Empty(t, leftOut)
	require.Equal(t, []string{"1000 name=identity(1)", "1001 name_bucket_16=bucket[16](1)"}, describe(after))
}

func TestFieldThatNoManifestCanHoldIsLeftOut(t *testing.T) {
	decimals := iceberg.NewSchema(0,
		iceberg.NestedField{ID: 1, Name: "small", Type: iceberg.DecimalTypeOf(9, 2)},
		iceberg.NestedField{ID: 2, Name: "big", Type: iceberg.DecimalTypeOf(38, 10)},
		iceberg.NestedField{ID: 3, Name: "tiny", Type: iceberg.DecimalTypeOf(2, 0)},
	)
	spec, leftOut := Bind(parse(t, "truncate(1000, tiny), truncate(100, small), big, bucket(4, big)"), decimals, nil)
	require.Equal(t, []string{"1000 small_truncate_100=truncate[100](1)", "1001 big_bucket_4=bucket[4](2)"}, describe(spec))
	require.Len(t, leftOut, 2)
	require.Contains(t, leftOut[1], "big: no manifest can hold it")
}
