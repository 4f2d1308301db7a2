package outside

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

// glueStorage is what Glue's console and Lake Formation show of a table. Engines read the metadata file instead.
type glueStorage struct {
	Location string
	Columns  []glueColumn
}

type glueColumn struct {
	Name, Type string
	Parameters map[string]string
}

// Glue refuses a whole update for one column past these.
const (
	glueNameBytes = 255
	glueTypeBytes = 131_072
)

// describe leaves out the columns that Glue would refuse, so that no record can stall its table.
func describe(meta table.Metadata) glueStorage {
	storage := glueStorage{Location: meta.Location(), Columns: []glueColumn{}}
	for _, field := range meta.CurrentSchema().Fields() {
		kind := hiveType(field.Type)
		if len(field.Name) > glueNameBytes || len(kind) > glueTypeBytes || strings.ContainsFunc(field.Name+kind, unprintable) {
			continue
		}
		storage.Columns = append(storage.Columns, glueColumn{Name: field.Name, Type: kind, Parameters: map[string]string{
			"iceberg.field.id":       strconv.Itoa(field.ID),
			"iceberg.field.optional": strconv.FormatBool(!field.Required),
			"iceberg.field.current":  "true",
		}})
	}
	return storage
}

func unprintable(r rune) bool { return !unicode.IsPrint(r) }

func hiveType(t iceberg.Type) string {
	switch t := t.(type) {
	case *iceberg.StructType:
		fields := make([]string, len(t.FieldList))
		for i, field := range t.FieldList {
			fields[i] = field.Name + ":" + hiveType(field.Type)
		}
		return "struct<" + strings.Join(fields, ",") + ">"
	case *iceberg.ListType:
		return "array<" + hiveType(t.Element) + ">"
	case *iceberg.MapType:
		return "map<" + hiveType(t.KeyType) + "," + hiveType(t.ValueType) + ">"
	case iceberg.DecimalType:
		return fmt.Sprintf("decimal(%d,%d)", t.Precision(), t.Scale())
	case iceberg.BooleanType, iceberg.Int32Type, iceberg.Float32Type, iceberg.Float64Type, iceberg.DateType:
		return t.String()
	case iceberg.Int64Type:
		return "bigint"
	case iceberg.TimestampType, iceberg.TimestampTzType:
		return "timestamp"
	case iceberg.BinaryType, iceberg.FixedType:
		return "binary"
	default:
		return "string"
	}
}
