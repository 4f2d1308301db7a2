package harness

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// OutsideCatalog is a REST catalog that asks for OAuth2, behind a network that
// a test can break. It is the built-in catalog of another `tarn dev`.
type OutsideCatalog struct {
	Network *HTTPProxy
	// Flags point a broker or a worker at it, and SecretFile is one of them.
	Flags      []string
	SecretFile string

	direct string
}

// StartOutsideCatalog starts one that places tables inside a folder bucket, so that they can be shared.
func StartOutsideCatalog(t testing.TB, bucket *Bucket) *OutsideCatalog {
	t.Helper()
	server := DevOn(t, folderBucket(t, filepath.Join(bucket.Dir, "lake")), LoginFlags(t)...)
	direct := NewHTTPProxy(t, server.URL())
	direct.Inject(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		r.SetBasicAuth(SuperUser, Password(SuperUser))
		next.ServeHTTP(w, r)
	})
	c := &OutsideCatalog{Network: NewHTTPProxy(t, server.URL()), SecretFile: filepath.Join(t.TempDir(), "secret"), direct: direct.URL}
	c.Flags = []string{"--catalog=" + c.Network.URL + "/iceberg/", "--catalog-client-id=" + SuperUser, "--catalog-client-secret-file=" + c.SecretFile}
	require.NoError(t, os.WriteFile(c.SecretFile, []byte(Password(SuperUser)+"\n"), 0o600))
	return c
}

// View returns a Tarn whose tables are read from the catalog, whatever its network does.
func (c *OutsideCatalog) View(tarn Tarn) Tarn { return Through(tarn, c.direct, tarn.Bucket()) }

// Through returns a Tarn whose tables are read from the catalog at url + "/iceberg", and their files from a bucket.
func Through(tarn Tarn, url string, bucket *Bucket) Tarn { return through{tarn, url, bucket} }

type through struct {
	Tarn
	url    string
	bucket *Bucket
}

func (v through) URL() string     { return v.url }
func (v through) Bucket() *Bucket { return v.bucket }
