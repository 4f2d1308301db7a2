package rows

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"
	"github.com/twmb/murmur3"

	"github.com/tarn/tarn/tabletopic/internal/codec"
	"github.com/tarn/tarn/tabletopic/internal/columns"
)

// partitioner applies a spec to rows. iceberg-go's transforms allocate for every
// value, so these work on cells; a test holds the two together.
type partitioner struct {
	fields []partitionField
	key    []byte
}

type partitionField struct {
	source    *columns.Column
	transform iceberg.Transform
	// value is the latest row's, and scratch is room for it.
	value   codec.Value
	scratch [16]byte
}

func newPartitioner(spec iceberg.PartitionSpec, l *columns.Layout) (*partitioner, error) {
	p := &partitioner{fields: make([]partitionField, spec.NumFields())}
	for i := range p.fields {
		f := spec.Field(i)
		if _, void := f.Transform.(iceberg.VoidTransform); void {
			continue
		}
		at := slices.IndexFunc(l.Leaves, func(c *columns.Column) bool { return c.ID == f.SourceID() && c.Rep == 0 })
		if _, unknown := f.Transform.(iceberg.UnknownTransform); unknown || at < 0 {
			return nil, fmt.Errorf("cannot compute the partition field %q: %s of column %d", f.Name, f.Transform, f.SourceID())
		}
		p.fields[i].source, p.fields[i].transform = l.Leaves[at], f.Transform
	}
	return p, nil
}

// locate returns bytes that are equal for rows of one table partition. They are
// valid until the next call.
func (p *partitioner) locate(b *columns.Buffer, row int) []byte {
	p.key = p.key[:0]
	for i := range p.fields {
		f := &p.fields[i]
		if f.value = (codec.Value{}); f.source != nil {
			f.compute(&b.Leaves[f.source.First], row)
		}
		if !f.value.Set {
			p.key = append(p.key, 0)
			continue
		}
		p.key = binary.AppendUvarint(p.key, uint64(len(f.value.Bytes))+1)
		p.key = append(binary.AppendVarint(p.key, f.value.Int), f.value.Bytes...)
	}
	return p.key
}

const (
	hourMicros = int64(time.Hour / time.Microsecond)
	dayMicros  = 24 * hourMicros
)

func floorDiv(n, d int64) int64 { return (n - floorMod(n, d)) / d }
func floorMod(n, d int64) int64 { return (n%d + d) % d }

func (f *partitionField) compute(leaf *columns.Leaf, row int) {
	cell := leaf.Cells[row]
	if cell.Def != f.source.Def {
		return
	}
	v := codec.IntValue(cell.Int)
	if f.source.InBytes() {
		v = codec.BytesValue(leaf.Bytes(cell))
	}
	day := v.Int
	if f.source.Kind != codec.Date {
		day = floorDiv(v.Int, dayMicros)
	}
	switch t := f.transform.(type) {
	case iceberg.HourTransform:
		v.Int = min(max(floorDiv(v.Int, hourMicros), math.MinInt32), math.MaxInt32)
	case iceberg.DayTransform:
		v.Int = day
	case iceberg.MonthTransform:
		year, month, _ := time.Unix(day*86400, 0).UTC().Date()
		v.Int = int64(year-1970)*12 + int64(month-1)
	case iceberg.YearTransform:
		v.Int = int64(time.Unix(day*86400, 0).UTC().Year() - 1970)
	case iceberg.BucketTransform:
		v = codec.IntValue(int64(f.hash(&v)&math.MaxInt32) % int64(t.NumBuckets))
	case iceberg.TruncateTransform:
		f.truncate(&v, t.Width)
	}
	f.value = v
}

func (f *partitionField) hash(v *codec.Value) uint32 {
	switch {
	case f.source.Kind == codec.Decimal:
		return murmur3.Sum32(codec.Shortest(v.Bytes))
	case f.source.InBytes():
		return murmur3.Sum32(v.Bytes)
	default:
		return murmur3.Sum32(binary.LittleEndian.AppendUint64(f.scratch[:0], uint64(v.Int)))
	}
}

func (f *partitionField) truncate(v *codec.Value, width int) {
	switch f.source.Kind {
	case codec.String:
		end := 0
		for ; width > 0 && end < len(v.Bytes); width-- {
			_, size := utf8.DecodeRune(v.Bytes[end:])
			end += size
		}
		v.Bytes = v.Bytes[:end]
	case codec.Binary:
		v.Bytes = v.Bytes[:min(width, len(v.Bytes))]
	case codec.Decimal:
		n := codec.ParseInt128(v.Bytes)
		_, rest := n.Abs().DivMod(uint64(width))
		if n.Negative() && rest > 0 {
			rest = uint64(width) - rest
		}
		v.Bytes = n.Sub(codec.Int128{Lo: rest}).Append(f.scratch[:0])
	default:
		v.Int -= floorMod(v.Int, int64(width))
	}
}

// literals returns the partition of the row that was located last.
func (p *partitioner) literals() []iceberg.Literal {
	values := make([]iceberg.Literal, len(p.fields))
	for i := range p.fields {
		f := &p.fields[i]
		if !f.value.Set {
			continue
		}
		switch f.transform.(type) {
		case iceberg.IdentityTransform, iceberg.TruncateTransform:
			values[i] = literal(f.source, &f.value)
		case iceberg.DayTransform:
			values[i] = iceberg.DateLiteral(f.value.Int)
		default:
			values[i] = iceberg.Int32Literal(f.value.Int)
		}
	}
	return values
}

func literal(c *columns.Column, v *codec.Value) iceberg.Literal {
	switch c.Kind {
	case codec.Boolean:
		return iceberg.BoolLiteral(v.Int != 0)
	case codec.Int:
		return iceberg.Int32Literal(v.Int)
	case codec.Long:
		return iceberg.Int64Literal(v.Int)
	case codec.Float:
		return iceberg.Float32Literal(v.Float())
	case codec.Double:
		return iceberg.Float64Literal(v.Float())
	case codec.Date:
		return iceberg.DateLiteral(v.Int)
	case codec.Time:
		return iceberg.TimeLiteral(v.Int)
	case codec.Timestamp, codec.TimestampTz:
		return iceberg.TimestampLiteral(v.Int)
	case codec.Decimal:
		n := codec.ParseInt128(v.Bytes)
		return iceberg.DecimalLiteral{Val: decimal128.New(int64(n.Hi), n.Lo), Scale: c.Scale}
	case codec.String:
		return iceberg.StringLiteral(v.Bytes)
	case codec.UUID:
		return iceberg.UUIDLiteral(v.Bytes)
	case codec.Fixed:
		return iceberg.FixedLiteral(bytes.Clone(v.Bytes))
	default:
		return iceberg.BinaryLiteral(append([]byte{}, v.Bytes...))
	}
}
