package registry

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/tarn/tarn/internal/access"
	"github.com/tarn/tarn/tabletopic/internal/registry/schema"
)

func TestAnOutsideRegistryGivesTheSameSchemas(t *testing.T) {
	b := startBroker(t)
	remote, err := NewRemote(" "+b.url+"/ ", nil)
	require.NoError(t, err)
	for _, format := range []sr.SchemaType{sr.TypeAvro, sr.TypeProtobuf, sr.TypeJSON} {
		id := int32(diamond(b, format))
		want, err := b.registry.ByID(t.Context(), id)
		require.NoError(t, err)
		got, err := remote.ByID(t.Context(), id)
		require.NoError(t, err)
		require.Equal(t, want.Definition, got.Definition)
		latestID, again, err := remote.Latest(t.Context(), format.String()+"/Top")
		require.NoError(t, err)
		require.Equal(t, id, latestID)
		require.Same(t, got, again)
	}
	_, err = remote.ByID(t.Context(), 99)
	require.ErrorIs(t, err, schema.ErrUnknown)
	_, _, err = remote.Latest(t.Context(), "none")
	require.ErrorIs(t, err, schema.ErrUnknown)
}

func TestOnlyTheRegistrysOwnVerdictIsPermanent(t *testing.T) {
	b := startBroker(t)
	b.add("s", record())
	var fault atomic.Int32
	gate := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "me" || password != "p@ss" {
			w.WriteHeader(http.StatusUnauthorized)
		} else if status := int(fault.Load()); status != 0 {
			w.WriteHeader(status)
			_, _ = w.Write([]byte("{}"))
		} else {
			http.StripPrefix("/registry", access.Unguarded(b.registry.API())).ServeHTTP(w, r)
		}
	}))
	defer gate.Close()
	remote, err := NewRemote(strings.Replace(gate.URL, "//", "//me:p%40ss@", 1)+"/registry", nil)
	require.NoError(t, err)
	for _, status := range []int32{200, 403, 404, 500} {
		fault.Store(status)
		_, err := remote.ByID(t.Context(), 1)
		require.ErrorContains(t, err, gate.URL)
		require.False(t, schema.Permanent(err), err)
	}
	fault.Store(0)
	_, err = remote.ByID(t.Context(), 1)
	require.NoError(t, err)

	password := "old"
	remote, err = NewRemote(strings.Replace(gate.URL, "//", "//me@", 1)+"/registry", func() string { return password })
	require.NoError(t, err)
	_, err = remote.ByID(t.Context(), 1)
	require.Error(t, err)
	password = "p@ss"
	_, err = remote.ByID(t.Context(), 1)
	require.NoError(t, err)

	reply := httptest.NewRecorder()
	access.Unguarded(remote.API()).ServeHTTP(reply, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/subjects", nil))
	require.Contains(t, reply.Body.String(), "registry at "+gate.URL+"/registry;")
}

func TestABadRegistryURLIsRefusedWithoutItsPassword(t *testing.T) {
	for _, address := range []string{"me:secret@localhost:8081", "http://me:secret@", "http://me:secret%zz@localhost", "ftp://me:secret@localhost"} {
		_, err := NewRemote(address, nil)
		require.ErrorContains(t, err, "must look like")
		require.NotContains(t, err.Error(), "secret")
	}
}
