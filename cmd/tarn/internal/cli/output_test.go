package cli

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTextLeavesATerminalNothingToObey(t *testing.T) {
	require.Equal(t, `é "a" \x1b[2J\n\t\xff\u009b\u202e`, Text("é \"a\" \x1b[2J\n\t\xff\u009b\u202e"))
}
