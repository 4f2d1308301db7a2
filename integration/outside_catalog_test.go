package integration

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	h "github.com/tarn/tarn/integration/internal/harness"
)

func TestWorkerKilledInMidCommitToAnOutsideCatalog(t *testing.T) {
	t.Parallel()
	bucket := h.FolderBucket(t)
	catalog := h.StartOutsideCatalog(t, bucket)
	const wrong = "not-the-secret"
	require.NoError(t, os.WriteFile(catalog.SecretFile, []byte(wrong), 0o600))
	tarn := h.DevOn(t, bucket, append(catalog.Flags, "--gc-grace=1s")...)
	view := catalog.View(tarn)
	h.CreateTopic(t, tarn, "events", 2, h.RawTable().With("tarn.table.hot.ms", "0").With("tarn.table.drop.with.topic", "true"))
	load := h.StartLoad(t, tarn, "events", h.LoadConfig{Rate: 100})
	catchUp := func() { h.WaitRows(t, view, "tarn.events", len(load.Acks())+1) }

	tarn.WaitFor("refused client " + h.SuperUser)
	require.NoError(t, os.WriteFile(catalog.SecretFile, []byte(h.Password(h.SuperUser)), 0o600))
	catchUp()

	for _, arrives := range []string{"before the restart", "after the next commit"} {
		deliver := holdNextCommit(t, catalog.Network)
		tarn.Kill()
		if arrives == "before the restart" {
			require.Equal(t, http.StatusOK, deliver())
		}
		tarn.Start()
		catchUp()
		if arrives == "after the next commit" {
			require.Equal(t, http.StatusConflict, deliver())
		}
	}
	load.CheckTable(view, "tarn.events")
	h.Eventually(t, "the stream to be stored once", func() error { return h.AtMost(len(bucket.Objects("segments/")), 0) })
	load.CheckTopic()
	require.NotContains(t, tarn.Log(), wrong)
	require.NotContains(t, tarn.Log(), h.Password(h.SuperUser))

	_, err := h.Admin(t, tarn).DeleteTopic(h.Context(t), "events")
	require.NoError(t, err)
	h.Eventually(t, "the table to go with its topic", func() error {
		return errors.Join(h.AtMost(len(bucket.Objects("lake/warehouse/")), 0), h.AtMost(len(bucket.Objects("tables/")), 0))
	})
}

// holdNextCommit returns once a commit is on its way. Its sender gets no reply,
// and the catalog gets it when deliver is called, which returns the status.
func holdNextCommit(t *testing.T, network *h.HTTPProxy) (deliver func() int) {
	var once sync.Once
	held := make(chan func() int, 1)
	network.Inject(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		first := false
		if r.Method == http.MethodPost && strings.Contains(r.URL.Path, "/tables/") {
			once.Do(func() { first = true })
		}
		if !first {
			next.ServeHTTP(w, r)
			return
		}
		body, _ := io.ReadAll(r.Body) // a short one is refused, which the test sees
		late := r.Clone(t.Context())
		late.Body = io.NopCloser(bytes.NewReader(body))
		held <- func() int {
			reply := httptest.NewRecorder()
			next.ServeHTTP(reply, late)
			return reply.Code
		}
		<-r.Context().Done()
	})
	h.Eventually(t, "a commit", func() error { return h.AtLeast(len(held), 1) })
	return <-held
}
