package owner

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/internal/batch"
	"github.com/tarn/tarn/internal/extent"
	"github.com/tarn/tarn/metadata"
)

func TestRollingForwardFollowsTheCommittedLog(t *testing.T) {
	owned, released := metadata.Ownership{Owner: 1, Epoch: 3}, metadata.Ownership{Epoch: 3}
	// The restored log ends at 10. s is a slice and w a WAL batch: epoch, first offset, end.
	for _, c := range []struct {
		name        string
		own         metadata.Ownership
		found, want string
	}{
		{"flushes, then the WAL", owned, "w3:20-25 s3:15-20 s3:5-10 w3:17-20 s3:10-15 w3:25-26", "s3:10-15 s3:15-20 w3:20-25 w3:25-26"},
		{"the longest of two recoveries", owned, "s3:10-12 s3:10-14", "s3:10-14"},
		{"a higher epoch says which recovery counted", owned, "s3:10-12 s3:10-14 s4:12-20", "s3:10-12 s4:12-20"},
		{"so does its WAL", owned, "s3:10-12 s3:10-14 w3:12-14 w3:14-15 w5:12-13", "s3:10-12 w5:12-13"},
		{"a zombie's flush after a release", released, "s3:10-20 w3:10-20", ""},
		{"an epoch older than the backup's", owned, "s2:10-20 w3:10-11", "w3:10-11"},
		{"a missing segment", owned, "s3:10-12 s3:15-20", "s3:10-12 s3:15-20 gap:12-15"},
	} {
		var slices []extent.Slice
		var batches []batch.Batch
		for text := range strings.FieldsSeq(c.found) {
			var kind rune
			var s extent.Slice
			_, err := fmt.Sscanf(text, "%c%d:%d-%d", &kind, &s.Epoch, &s.Base, &s.End)
			require.NoError(t, err)
			if kind == 's' {
				slices = append(slices, s)
			} else {
				batches = append(batches, batch.Empty(s.Base, s.End-1, s.Epoch))
			}
		}
		chain, tail, gaps := follow(10, c.own, slices, batches)
		var got []string
		for _, s := range chain {
			got = append(got, fmt.Sprintf("s%d:%d-%d", s.Epoch, s.Base, s.End))
		}
		for _, b := range tail {
			got = append(got, fmt.Sprintf("w%d:%d-%d", b.LeaderEpoch(), b.BaseOffset(), b.LastOffset()+1))
		}
		for _, g := range gaps {
			got = append(got, fmt.Sprintf("gap:%d-%d", g.From, g.To))
		}
		require.Equal(t, c.want, strings.Join(got, " "), c.name)
	}
}
