package settings_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/internal/settings"
)

// FuzzSettings holds that the stored spelling of a value means what was typed.
func FuzzSettings(f *testing.F) {
	for _, d := range settings.Topics {
		f.Add(d.Key, d.Default)
	}
	f.Add("tarn.table.partition.by", " Day(ts), bucket(16, user.id), truncate(3, `a,b`)")
	f.Add("tarn.table.columns", "ts timestamptz, price decimal(12,2)")
	f.Add("tarn.table.name", "Sales.Orders")
	f.Add("Cleanup.Policy ", "[compact, delete]")
	f.Fuzz(func(t *testing.T, key, value string) {
		typed := map[string]string{"tarn.table.mode": "json", key: value}
		meant, err := settings.Parse("orders", typed)
		if err != nil {
			return
		}
		stored, err := settings.Topics.Tidy(typed)
		require.NoError(t, err)
		again, err := settings.Topics.Tidy(stored)
		require.NoError(t, err)
		require.Equal(t, stored, again)
		read, err := settings.Parse("orders", stored)
		require.NoError(t, err)
		require.Equal(t, meant, read)
	})
}
