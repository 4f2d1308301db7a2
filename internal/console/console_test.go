package console

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/internal/access"
)

func get(path, etag string) *httptest.ResponseRecorder {
	req, reply := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
	req.Header.Set("If-None-Match", etag)
	access.Unguarded(API()).ServeHTTP(reply, req)
	return reply
}

func TestEveryFileStandsAloneUnderThePolicy(t *testing.T) {
	files, err := assets.ReadDir("assets")
	require.NoError(t, err)
	for _, file := range files {
		reply := get(Path+"/"+file.Name(), "")
		require.Equal(t, http.StatusOK, reply.Code, file.Name())
		require.NotEmpty(t, reply.Header().Get("Content-Type"), file.Name())
		require.Contains(t, reply.Header().Get("Content-Security-Policy"), "default-src 'none'")
		text := strings.NewReplacer("http://www.w3.org/2000/svg", "", "http://127.0.0.1:8081", "").Replace(reply.Body.String())
		require.NotRegexp(t, `https?://|innerHTML|outerHTML|insertAdjacentHTML`, text, file.Name())
		require.Equal(t, http.StatusNotModified, get(Path+"/"+file.Name(), reply.Header().Get("ETag")).Code)
	}
	require.Equal(t, http.StatusNotFound, get(Path+"/%2e%2e/console.go", "").Code)
}
