package round

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/tabletopic/internal/rows"
)

func TestMergeFormatIsPinned(t *testing.T) {
	want := &Round{DeadLetters: []File{{Entry: []byte("merged")}}, Merge: &Merge{
		DeadLetters: true, Snapshot: 77,
		Groups: []Group{{
			Inputs: []string{"s3://b/a", "s3://b/b"}, Output: "s3://b/c", Path: "c", Size: 4096,
			Pieces: []rows.Piece{{Input: 1, FirstRow: 2, Rows: 3}},
			Runs:   []Run{{Partition: 4, Base: 100, End: 250, FirstRow: 1, Rows: 3}},
		}},
		Deletes: []string{"s3://b/d", "s3://b/e"}, Dropped: []string{"s3://b/e"}, Absent: []string{"s3://b/f"},
	}}
	got, err := Decode(golden(t, "v1.merge.round", want.Encode()))
	require.NoError(t, err)
	require.Equal(t, want, got)
}
