package rows

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/tabletopic/internal/codec/protobuf/protobuftest"
	"github.com/tarn/tarn/tabletopic/internal/registry/schema"
)

var seeds = flag.Int("seeds", 2, "how many random histories each property test tries")

// producer writes random values of one schema.
type producer func(exotic bool) []byte

// formats each register a random schema.
var formats = []struct {
	name, mode string
	next       func(t testing.TB, r *rand.Rand, registry schema.Static) producer
}{
	{"Avro", modeSchema, func(t testing.TB, r *rand.Rand, registry schema.Static) producer {
		typ := (&avroMaker{Rand: r}).record(3)
		prefix := register(t, registry, schema.Avro, typ.text)
		return func(exotic bool) []byte { return typ.write([]byte(prefix), exotic) }
	}},
	{"Protobuf", modeSchema, func(t testing.TB, r *rand.Rand, registry schema.Static) producer {
		prefix := register(t, registry, schema.Protobuf, protobuftest.Schema(r))
		message := registry.IDs[registry.Subjects["t-value"]].Proto.Messages().Get(0)
		return func(exotic bool) []byte {
			spelling := protobuftest.Ordinary
			if exotic {
				spelling = protobuftest.Exotic
			}
			return append([]byte(prefix), protobuftest.Record(r, message, spelling)...)
		}
	}},
	{"JSONSchema", modeSchema, func(t testing.TB, r *rand.Rand, registry schema.Static) producer {
		typ := randomJSONObject(r, 3)
		prefix := register(t, registry, schema.JSON, typ.text)
		return func(bool) []byte { return append([]byte(prefix), typ.document(r)...) }
	}},
	{"JSON", modeJSON, func(_ testing.TB, r *rand.Rand, _ schema.Static) producer {
		typ := randomJSONObject(r, 3)
		return func(bool) []byte { return typ.document(r) }
	}},
}

func forEachHistory(t *testing.T, by []partitioning, play func(f *fixture, r *rand.Rand, next func() producer)) {
	for _, format := range formats {
		for seed := range *seeds {
			t.Run(fmt.Sprint(format.name, "/", seed), func(t *testing.T) {
				r, registry := seeded(seed), newRegistry()
				f := newFixture(t, Options{Mode: format.mode, Schemas: registry}, by...)
				play(f, r, func() producer { return format.next(t, r, registry) })

				// Only the files are left: no schema, and no catalog.
				clear(registry.IDs)
				if seed%2 == 1 {
					f.merge()
				}
				f.table = Table{}
				f.requireExact()
			})
		}
	}
}

func mangle(r *rand.Rand, value []byte) []byte {
	value = bytes.Clone(value)
	value[r.IntN(len(value))] ^= 1 << r.IntN(8)
	return pick(r, value, value[:r.IntN(len(value))], randomBytes(r, 20))
}

func TestFetchGivesTheProducedBytesWhateverTheyAre(t *testing.T) {
	by := []partitioning{{"_kafka.key", iceberg.BucketTransform{NumBuckets: 16}}}
	forEachHistory(t, by, func(f *fixture, r *rand.Rand, next func() producer) {
		var versions []producer
		for range 3 {
			versions = append(versions, next())
			var runs []Run
			for partition := range int32(2) {
				records := make([]record, 40)
				for i := range records {
					value := pick(r, versions...)(r.IntN(3) == 0)
					records[i] = randomRecord(r, pick(r, value, value, value, value, value, nil, mangle(r, value)))
					records[i].Key = pick(r, records[i].Key, records[i].Key, versions[0](false))
				}
				runs = append(runs, f.runOf(partition, records))
			}
			f.convert(runs...)
		}
		require.Greater(f.t, len(f.scan(false)), 150)
	})
}

func TestOrdinaryRecordsAreRowsWithNoRawCopy(t *testing.T) {
	forEachHistory(t, nil, func(f *fixture, _ *rand.Rand, next func() producer) {
		for range 3 {
			produce, values := next(), make([][]byte, 100)
			for i := range values {
				values[i] = produce(false)
			}
			f.convert(f.runOf(0, recordsOf(values...)))
		}
		require.Empty(f.t, f.causes())
		require.Zero(f.t, count(f.metrics.rawCopies))
	})
}
