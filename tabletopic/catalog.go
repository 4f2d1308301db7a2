package tabletopic

import (
	"net/http"

	"github.com/tarn/tarn/metadata"
	"github.com/tarn/tarn/objstore"
	"github.com/tarn/tarn/tabletopic/internal/catalog"
)

// CatalogPath is where the Iceberg REST catalog lives on an HTTP port.
const CatalogPath = "/iceberg"

// NewCatalogHandler serves the built-in Iceberg REST catalog under CatalogPath.
// It tells engines how to reach the bucket as access describes it, and never
// gives them credentials.
func NewCatalogHandler(store *metadata.Store, bucket objstore.Bucket, access objstore.Config) http.Handler {
	return http.StripPrefix(CatalogPath, catalog.NewHandler(catalog.NewBuiltin(store, bucket), catalog.ClientConfig(bucket.URL(), access)))
}
