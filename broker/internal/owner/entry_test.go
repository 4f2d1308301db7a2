package owner

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/internal/batch"
	"github.com/tarn/tarn/internal/ids"
)

func FuzzEntry(f *testing.F) {
	f.Add(append(entryHeader(ids.Partition{Topic: ids.Topic{1}, Index: 2}), batch.Marker(7, 1, 3, true, 1000)...))
	f.Add([]byte{entryFormat})
	f.Fuzz(func(t *testing.T, entry []byte) {
		if p, b, err := decodeEntry(entry); err == nil {
			require.Equal(t, entry[1:], append(entryHeader(p), b...)[1:])
			newSequencer(p, b.BaseOffset(), nil).apply(b, 0)
		}
	})
}
