package rows

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/tarn/tarn/internal/batch"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/tabletopic/internal/datafile"
	"github.com/tarn/tarn/tabletopic/internal/registry/schema"
)

type order struct {
	ID        int64       `json:"id" avro:"id"`
	Reference string      `json:"reference" avro:"reference"`
	Customer  int64       `json:"customer" avro:"customer"`
	Email     string      `json:"email" avro:"email"`
	Placed    int64       `json:"placed" avro:"placed"`
	Status    string      `json:"status" avro:"status"`
	Currency  string      `json:"currency" avro:"currency"`
	Total     float64     `json:"total" avro:"total"`
	Coupon    *string     `json:"coupon" avro:"coupon"`
	City      string      `json:"city" avro:"city"`
	Street    string      `json:"street" avro:"street"`
	Lines     []orderLine `json:"lines" avro:"lines"`
}

type orderLine struct {
	SKU      string  `json:"sku" avro:"sku"`
	Quantity int32   `json:"quantity" avro:"quantity"`
	Price    float64 `json:"price" avro:"price"`
}

const (
	orderAvro = `{"type":"record","name":"Order","fields":[{"name":"id","type":"long"},{"name":"reference","type":"string"},
		{"name":"customer","type":"long"},{"name":"email","type":"string"},{"name":"placed","type":{"type":"long","logicalType":"timestamp-millis"}},
		{"name":"status","type":{"type":"enum","name":"Status","symbols":["NEW","PAID","SHIPPED"]}},{"name":"currency","type":"string"},
		{"name":"total","type":"double"},{"name":"coupon","type":["null","string"]},{"name":"city","type":"string"},{"name":"street","type":"string"},
		{"name":"lines","type":{"type":"array","items":{"type":"record","name":"Line","fields":[
			{"name":"sku","type":"string"},{"name":"quantity","type":"int"},{"name":"price","type":"double"}]}}}]}`
	orderProto = `syntax = "proto3"; message Order { int64 id = 1; string reference = 2; int64 customer = 3; string email = 4; int64 placed = 5;
		Status status = 6; string currency = 7; double total = 8; optional string coupon = 9; string city = 10; string street = 11; repeated Line lines = 12; }
		enum Status { NEW = 0; PAID = 1; SHIPPED = 2; } message Line { string sku = 1; int32 quantity = 2; double price = 3; }`
	orderJSON = `{"type":"object","properties":{"id":{"type":"integer"},"reference":{"type":"string"},"customer":{"type":"integer"},
		"email":{"type":"string"},"placed":{"type":"integer"},"status":{"type":"string"},"currency":{"type":"string"},"total":{"type":"number"},
		"coupon":{"type":["string","null"]},"city":{"type":"string"},"street":{"type":"string"},"lines":{"type":"array","items":{"type":"object",
		"properties":{"sku":{"type":"string"},"quantity":{"type":"integer"},"price":{"type":"number"}}}}}}`
)

// randomOrder is one of 200,000 customers' orders, from 2,000 products of which few are popular.
func randomOrder(r *rand.Rand, id, placed int64) order {
	words := []string{"Alder", "Birch", "Cedar", "Elm", "Fir", "Hazel", "Larch", "Maple", "Oak", "Pine", "Rowan", "Willow"}
	customer := r.Int64N(200_000)
	own := seeded(int(customer))
	o := order{
		ID: id, Reference: fmt.Sprintf("%016x", r.Uint64()), Customer: customer, Placed: placed,
		Email:  fmt.Sprintf("%s.%s%d@example.com", pick(own, words...), pick(own, words...), own.IntN(100)),
		Status: pick(r, "NEW", "PAID", "PAID", "SHIPPED"), Currency: pick(own, "EUR", "EUR", "USD", "GBP"),
		City:   pick(own, words...) + pick(own, "ton", "ford", "bury", " Bay"),
		Street: fmt.Sprintf("%d %s %s", 1+own.IntN(200), pick(own, words...), pick(own, "Street", "Road", "Avenue")),
	}
	if r.IntN(5) == 0 {
		o.Coupon = new(pick(r, "WELCOME10", "SPRING", "FREESHIP"))
	}
	cents := 0
	for range 1 + r.IntN(4) {
		product, quantity := r.IntN(1+r.IntN(2000)), pick(r, 1, 1, 1, 2, 3)
		price := product*7919%200*100 + 99
		cents += price * quantity
		o.Lines = append(o.Lines, orderLine{fmt.Sprintf("SKU-%06d", product*499), int32(quantity), float64(price) / 100})
	}
	o.Total = float64(cents) / 100
	return o
}

// orderFormats return a mode, and an encoder from the format's usual library.
var orderFormats = []struct {
	name string
	open func(b *testing.B, registry schema.Static) (mode, prefix string, encode func(any) ([]byte, error))
}{
	{"raw", func(*testing.B, schema.Static) (string, string, func(any) ([]byte, error)) {
		return modeRaw, "", json.Marshal
	}},
	{"avro", func(b *testing.B, registry schema.Static) (string, string, func(any) ([]byte, error)) {
		return modeSchema, register(b, registry, schema.Avro, orderAvro), func(o any) ([]byte, error) { return registry.IDs[1].Avro.Encode(o) }
	}},
	{"protobuf", func(b *testing.B, registry schema.Static) (string, string, func(any) ([]byte, error)) {
		return modeSchema, register(b, registry, schema.Protobuf, orderProto), func(o any) ([]byte, error) {
			message := dynamicpb.NewMessage(registry.IDs[1].Proto.Messages().Get(0))
			text, _ := json.Marshal(o)
			require.NoError(b, protojson.Unmarshal(text, message))
			return proto.MarshalOptions{Deterministic: true}.Marshal(message)
		}
	}},
	{"jsonschema", func(b *testing.B, registry schema.Static) (string, string, func(any) ([]byte, error)) {
		return modeSchema, register(b, registry, schema.JSON, orderJSON), json.Marshal
	}},
	{"json", func(*testing.B, schema.Static) (string, string, func(any) ([]byte, error)) {
		return modeJSON, "", json.Marshal
	}},
}

const (
	benchOrders = 100_000
	// benchBatch is generous to Kafka: most producers send smaller batches, which compress less well.
	benchBatch = 500
)

// BenchmarkOrders converts and replays orders, and reports:
//
//	rebuild-%     what _kafka.rebuild and the file's index add to the rest of the file
//	of-kafka      the file's size over that of the same records in zstd batches
//	read/stored   the bytes that a replay reads over the file's size
func BenchmarkOrders(b *testing.B) {
	for _, format := range orderFormats {
		b.Run(format.name, func(b *testing.B) {
			registry := newRegistry()
			mode, prefix, encode := format.open(b, registry)
			run, plain, kafka := Run{End: benchOrders}, 0, 0
			builder := batch.NewBuilder(batch.Options{Codec: batch.Zstd})
			r, now := seeded(1), int64(1_700_000_000_000)
			for offset := range int64(benchOrders) {
				now += r.Int64N(10)
				o := randomOrder(r, 5_000_000+offset, now-r.Int64N(50))
				value, err := encode(o)
				require.NoError(b, err)
				rec := batch.Record{Offset: offset, Timestamp: now, Key: fmt.Append(nil, o.ID), Value: append([]byte(prefix), value...)}
				if builder.Add(&rec); builder.Count() == benchBatch {
					plain, run.Batches = plain+builder.Len(), append(run.Batches, builder.Finish())
					kafka += len(run.Batches[len(run.Batches)-1])
				}
			}
			for b.Loop() {
				measure(b, newFixture(b, Options{Mode: mode, Schemas: registry}), run, plain, kafka)
			}
		})
	}
}

func measure(b *testing.B, f *fixture, run Run, plain, kafka int) {
	timed := func(name string, step func()) {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		start := time.Now()
		step()
		b.ReportMetric(float64(plain)/1e6/time.Since(start).Seconds(), name+"-MB/s")
		runtime.ReadMemStats(&after)
		b.ReportMetric(float64(after.Mallocs-before.Mallocs)/benchOrders, name+"-allocs/record")
	}
	timed("write", func() { f.convert(run) })
	require.Zero(b, count(f.metrics.rawCopies))
	e, stored, extra := f.extent(0), 0.0, 0.0
	rebuild, _ := f.table.Schema.FindFieldByName("_kafka.rebuild")
	for _, file := range f.files {
		open, err := datafile.NewSource(f.bucket, limits.MiB).Open(b.Context(), file.Path, file.Size)
		require.NoError(b, err)
		index, err := json.Marshal(open.Index) // before compression, so an overestimate
		require.NoError(b, err)
		stored, extra = stored+float64(file.Size), extra+float64(file.ColumnSizes[rebuild.ID])+float64(len(index))
	}

	f.bucket.bytes.Store(0)
	timed("replay", func() {
		reader := NewReader(f.bucket, 64*limits.MiB)
		for offset := int64(0); offset < e.End; {
			batches, err := reader.Read(b.Context(), 0, e, offset, limits.MiB)
			require.NoError(b, err)
			offset = batches[len(batches)-1].LastOffset() + 1
		}
	})
	b.ReportMetric(float64(f.bucket.bytes.Load())/stored, "read/stored")
	b.ReportMetric(100*extra/(stored-extra), "rebuild-%")
	b.ReportMetric(stored/float64(kafka), "of-kafka")
	b.ReportMetric(stored/benchOrders, "B/record")
	b.ReportMetric(0, "ns/op")
}
