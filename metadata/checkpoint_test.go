package metadata

import (
	"encoding/hex"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/internal/extent"
	"github.com/tarn/tarn/internal/ids"
)

func sampleCheckpoint() *checkpoint {
	span := extent.Span{Object: ids.Object{Writer: 3, Seq: 400}, ObjectSize: 1 << 20, Pos: 6, Len: 70000, IndexLen: 21, CRC: 0xdeadbeef}
	return &checkpoint{
		Ownership: Ownership{Owner: 7, Epoch: 2, MoveTo: 9, Pinned: true},
		Start:     5, End: 300, Stable: 290, TableEnd: 200, CleanEnd: 100, CleanDue: 1_700_000_000_000,
		Epochs: []EpochStart{{0, 0}, {2, 250}},
		extents: []extent.Extent{
			{Kind: extent.Page, End: 100, Bytes: 9000, MaxTimestamp: -1, Span: span, Level: 2},
			{Kind: extent.Table, Base: 100, End: 200, Bytes: 800, Files: []extent.File{{Path: "tables/a.parquet", Size: 500, FirstRow: 4, Rows: 90}}},
			{Kind: extent.Segment, Base: 200, End: 300, FirstWrite: 10, LastWrite: 12, Span: span, Aborts: []extent.Abort{{ProducerID: 1, First: 190, Last: 210}}},
		},
		producers: []extent.Producer{{
			ID: 1, Epoch: 4, CoordinatorEpoch: -1, TxnFirst: 290, LastTimestamp: 11, LastWrite: 12,
			Recent: []extent.Sent{{FirstSequence: 0, LastSequence: 9, BaseOffset: 290, Timestamp: 11}},
		}},
		olderProducers: &span,
	}
}

func TestCheckpointFormatIsPinned(t *testing.T) {
	golden, err := os.ReadFile("testdata/checkpoint-v1.hex")
	require.NoError(t, err)
	stored, err := hex.DecodeString(strings.TrimSpace(string(golden)))
	require.NoError(t, err)
	require.Equal(t, hex.EncodeToString(stored), hex.EncodeToString(sampleCheckpoint().encode()))
	decoded, err := decodeCheckpoint(stored, 0)
	require.NoError(t, err)
	require.Equal(t, sampleCheckpoint(), decoded)

	stored[0]++
	_, err = decodeCheckpoint(stored, 0)
	require.ErrorContains(t, err, "checkpoint format 2 is newer")
}

func FuzzCheckpoint(f *testing.F) {
	f.Add(sampleCheckpoint().encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		if c, err := decodeCheckpoint(data, 0); err == nil {
			again, err := decodeCheckpoint(c.encode(), 0)
			require.NoError(t, err)
			require.Equal(t, c, again)
		}
	})
}
