package registry

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/internal/access"
	"github.com/tarn/tarn/internal/limits"
)

func TestOnlyLargeBodiesWaitForATurn(t *testing.T) {
	b := startBroker(t)
	const path, small = "/subjects/t-value/versions", `{"schema":"\"int\""}`
	large := small + strings.Repeat(" ", limits.RegistrySmallRequestBytes)
	for range limits.RegistryLargeRequests + 1 {
		b.call("POST", path, large, http.StatusOK)
	}

	for range limits.RegistryLargeRequests {
		b.registry.large <- struct{}{}
	}
	b.call("POST", path, small, http.StatusOK)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	reply := httptest.NewRecorder()
	access.Unguarded(b.registry.API()).ServeHTTP(reply, httptest.NewRequestWithContext(ended, "POST", path, strings.NewReader(large)))
	require.Contains(t, reply.Body.String(), "RegistryLargeRequests")
}
