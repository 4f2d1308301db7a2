package cli

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/internal/api"
)

// watched is closed by its first write.
type watched struct {
	strings.Builder
	seen chan struct{}
}

func (w *watched) Write(p []byte) (int, error) {
	if w.Len() == 0 {
		close(w.seen)
	}
	return w.Builder.Write(p)
}

func TestFollowShowsProgressAndThenTheOutcome(t *testing.T) {
	for name, c := range map[string]struct {
		end     func() (any, error)
		failure string
	}{
		"a result":       {end: func() (any, error) { return 7, nil }},
		"a late error":   {func() (any, error) { return nil, errors.New("the bucket is down") }, "the bucket is down"},
		"a dying server": {func() (any, error) { panic(http.ErrAbortHandler) }, "no result came"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			out := &watched{seen: make(chan struct{})}
			server := httptest.NewServer(api.LongHandler(func(_ *http.Request, progress func(api.Progress)) (any, error) {
				progress(api.Progress{Stage: "reading \x1b[2J", Done: 1, Total: 4})
				<-out.seen
				return c.end()
			}))
			defer server.Close()
			// The timeout of ordinary requests does not apply.
			client, err := api.NewClient(api.ClientConfig{Server: server.URL, Timeout: time.Nanosecond})
			require.NoError(t, err)

			var result int
			if err = Follow(t.Context(), client, out, "/", nil, &result); c.failure == "" {
				require.NoError(t, err)
				require.Equal(t, 7, result)
			} else {
				require.ErrorContains(t, err, c.failure)
			}
			require.Equal(t, `reading \x1b[2J: 25%`+"\n", out.String())
		})
	}
}
