package round

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/internal/settings"
	"github.com/tarn/tarn/tabletopic/internal/keys"
)

func TestChangesAndKeyIDsArePinned(t *testing.T) {
	want := []keys.Change{
		{Key: keys.Of(settings.WriteUpsert, []byte("a")), File: 2, Row: 70000},
		{Key: keys.Of(settings.WriteDebezium, []byte(`{"schema":{},"payload":{"id": 1}}`)), File: keys.NoFile},
	}
	write, got, err := DecodeChanges(golden(t, "v1.changes", EncodeChanges(settings.WriteDebezium, want)))
	require.NoError(t, err)
	require.Equal(t, settings.WriteDebezium, write)
	require.Equal(t, want, got)
}
