package metadata

import (
	"encoding/hex"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAStoredPartOfTheCopyStillOpens(t *testing.T) {
	entries := []entry{{"/tarn/a", 7, false, []byte("1")}, {"/tarn/b", 300, true, []byte{}}}
	w := newPartWriter()
	for _, e := range entries {
		w.add(e)
	}
	stored, err := hex.DecodeString("0128b52ffd0400c100000b072f7461726e2f610e00310b072f7461726e2f62d80401b7f01f36701333c2")
	require.NoError(t, err)
	for _, part := range [][]byte{stored, w.finish()} {
		got, err := decodePart(part)
		require.NoError(t, err)
		require.Equal(t, entries, got)
	}
	require.Equal(t, "000001-00000000000000000009-00000000000000000004.changes", partName{1, 9, 4}.String())
}

func FuzzCopy(f *testing.F) {
	f.Add([]byte("\x0b\x07/tarn/a\x0e\x001"))
	f.Fuzz(func(t *testing.T, plain []byte) {
		entries, err := decodeEntries(plain)
		if err != nil {
			return
		}
		w := newPartWriter()
		for _, e := range entries {
			w.add(e)
		}
		again, err := decodePart(w.finish())
		require.NoError(t, err)
		require.Equal(t, entries, again)
	})
}
