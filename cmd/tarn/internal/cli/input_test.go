package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestUTF16IsRefusedBeforeAnyRecord(t *testing.T) {
	require.ErrorContains(t, (<-Lines(strings.NewReader("\xff\xfea\x00\r\x00\n\x00"))).Err, "UTF-16")
}

func TestAgesMayBeInDays(t *testing.T) {
	age, err := parseAge("2D")
	require.NoError(t, err)
	require.Equal(t, 48*time.Hour, age)
	_, err = parseAge("end")
	require.Error(t, err)
}
