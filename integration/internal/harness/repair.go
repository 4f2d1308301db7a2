package harness

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/internal/api"
)

// Verify does what `tarn table verify` does.
func Verify(t testing.TB, tarn Tarn, topic string) (report api.Verification) {
	t.Helper()
	follow(t, tarn, api.Path("tables", topic, "verify"), nil, &report)
	return report
}

// Rebuild does what `tarn table rebuild` does.
func Rebuild(t testing.TB, tarn Tarn, topic string, req api.RebuildRequest) (report api.Rebuild) {
	t.Helper()
	follow(t, tarn, api.Path("tables", topic, "rebuild"), req, &report)
	return report
}

func follow(t testing.TB, tarn Tarn, path string, in, out any) {
	t.Helper()
	client, err := api.NewClient(api.ClientConfig{Server: tarn.URL()})
	require.NoError(t, err)
	require.NoError(t, client.Follow(Context(t), path, in, out, func(api.Progress) {}))
}
