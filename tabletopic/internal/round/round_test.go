package round

import (
	"flag"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/internal/extent"
	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/metadata"
)

var update = flag.Bool("update", false, "rewrite the golden files")

var sample = &Round{
	Shared: true,
	Ranges: []Range{{Partition: 3, Extent: extent.Extent{
		Kind: extent.Table, Base: 100, End: 250, Bytes: 9000, MaxTimestamp: 1700000000000, FirstWrite: 1700000000100, LastWrite: 1700000000900,
		Files: []extent.File{{Path: "tables/tarn/t-ab/data/f.parquet", Size: 4096, FirstRow: 10, Rows: 149}},
	}}},
	Files:       []File{{SchemaID: 2, SpecID: 1, Entry: []byte("entry")}},
	DeadLetters: []File{{Entry: []byte("dead")}},
}

func golden(t *testing.T, name string, encoded []byte) []byte {
	t.Helper()
	if *update {
		require.NoError(t, os.WriteFile("testdata/"+name, encoded, 0o600))
	}
	stored, err := os.ReadFile("testdata/" + name)
	require.NoError(t, err)
	require.Equal(t, stored, encoded)
	return stored
}

func TestFormatsArePinned(t *testing.T) {
	r, err := Decode(golden(t, "v1.round", sample.Encode()))
	require.NoError(t, err)
	require.Equal(t, sample, r)

	want := []metadata.Round{{Number: 5, Object: ids.Object{Writer: 2, Seq: 9}, Recorded: 1700000000000}}
	refs, err := DecodeShelf(golden(t, "v1.shelf", EncodeShelf(want)))
	require.NoError(t, err)
	require.Equal(t, want, refs)
}

func TestAnyDamageIsRefused(t *testing.T) {
	for i := range sample.Encode() {
		data := sample.Encode()
		_, err := Decode(data[:i])
		require.Error(t, err, "cut at %d", i)
		data[i] ^= 0x10
		_, err = Decode(data)
		require.Error(t, err, "bit flipped at %d", i)
	}
}

func TestNewerFormatIsRefusedByName(t *testing.T) {
	data := sample.Encode()
	data[0]++
	_, err := Decode(data)
	require.ErrorContains(t, err, "round format 2 is newer")
}
