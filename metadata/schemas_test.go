package metadata

import (
	"encoding/hex"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSubjectsKeepTheirFormat(t *testing.T) {
	s := &Subject{Name: "s", Level: "FULL", Normalize: true, Versions: []SchemaVersion{
		{Number: 2, ID: 300, Deleted: true, Object: [16]byte{0xaa}, Digest: [32]byte{0xbb}, Normal: [16]byte{0xcc}, Refers: []int32{7}},
	}}
	zeros := func(n int) string { return strings.Repeat("00", n) }
	golden := "01" + "0446554c4c" + "00" + "01" + "01" + "02ac0201" + "aa" + zeros(15) + "bb" + zeros(31) + "cc" + zeros(15) + "0107"
	require.Equal(t, golden, hex.EncodeToString(s.encode()))
	back, err := decodeSubject("s", s.encode())
	require.NoError(t, err)
	require.Equal(t, s, back)
	_, err = decodeSubject("s", []byte{2})
	require.ErrorContains(t, err, "subject format 2 is newer")
}
