package rows

import (
	"bytes"
	"flag"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/internal/batch"
	"github.com/tarn/tarn/internal/extent"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/tabletopic/internal/registry/schema"
)

var update = flag.Bool("update", false, "write the golden file; only for a new format version")

const goldenPath = "testdata/format_v1.parquet"

// goldenRecords use every flag of _kafka.rebuild, every codec, and every instruction of a JSON shape.
func goldenRecords(t *testing.T, registry schema.Static) []record {
	avro := register(t, registry, schema.Avro, `{"type":"record","name":"R","fields":[
		{"name":"ids","type":{"type":"array","items":"long"}}, {"name":"u","type":["null","string","int"]}]}`)
	proto := register(t, registry, schema.Protobuf, `syntax = "proto3"; message M { string s = 1; int32 n = 2; }`)
	json := register(t, registry, schema.JSON, `{"properties":{"p":{"type":"array","items":{"type":"number"}},
		"t":{"type":"string","format":"date-time"},"m":{"type":"object","additionalProperties":{"type":"string"}}}}`)
	records := recordsOf(
		avro+"\x04\x02\x04\x00\x02\x02x", avro+"\x01\x02\x02\x00\x00", avro+"\x02\x82\x00\x00\x04\x06",
		proto+"\x10\x07\x0a\x01x\x78\x01",
		json+`{"p": [1.50, 2.00, 1E+21, -0.0, 0.10000000000000001], "\u0074": "2024-05-01 10:00:00.123456789+02:00", "m": {"\u00E9": "\/"}, "x": [1]}`,
		json+`{"p":[1],"p":null}`, "",
	)
	records[0].appendTime, records[1].Timestamp, records[2].Key, records[6].Value = true, 1<<62, []byte{}, nil
	records[3].Headers = []batch.Header{{Key: []byte("a")}, {Key: []byte("\xff"), Value: []byte{}}}
	return records
}

func TestFormatOneStaysReadable(t *testing.T) {
	registry := newRegistry()
	f := newFixture(t, Options{Mode: modeSchema, Schemas: registry})
	run := f.runOf(3, goldenRecords(t, registry))
	if *update {
		f.convert(run)
		require.Len(t, f.files, 1)
		data, err := f.bucket.Get(t.Context(), f.files[0].Path, 0, -1)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(goldenPath, data, 0o644))
	}
	data, err := os.ReadFile(goldenPath)
	require.NoError(t, err)
	e := extent.Extent{End: run.End, Files: []extent.File{{Path: "golden", Size: int64(len(data)), Rows: run.End}}}
	got, err := fetch(t.Context(), newReader(inMemory(data), limits.MiB), 3, e, 0, limits.MiB)
	require.NoError(t, err)
	requireRecords(t, f.produced[3], got)

	newer := bytes.Replace(data, []byte("tarn.format\x18\x011"), []byte("tarn.format\x18\x012"), 1)
	_, err = newReader(inMemory(newer), limits.MiB).Read(t.Context(), 3, e, 0, limits.MiB)
	require.ErrorContains(t, err, "data file format 2 is newer than this binary")
}
