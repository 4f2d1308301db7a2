package tabletopic

import (
	"github.com/tarn/tarn/internal/access"
	"github.com/tarn/tarn/metadata"
	"github.com/tarn/tarn/objstore"
	"github.com/tarn/tarn/tabletopic/internal/catalog"
)

// CatalogPath is where the Iceberg REST catalog lives on an HTTP port.
const CatalogPath = "/iceberg"

// Catalog is a process's way to Iceberg tables.
type Catalog struct {
	// source is where topics' tables are.
	source catalog.Source
	api    access.API
}

// NewCatalog returns the built-in catalog. It tells engines how to reach the
// bucket as s3 describes it, and never gives them credentials.
func NewCatalog(store *metadata.Store, bucket objstore.Bucket, s3 objstore.Config) *Catalog {
	builtin := catalog.NewBuiltin(store, bucket)
	return &Catalog{source: builtin, api: catalog.NewAPI(builtin, CatalogPath, catalog.ClientConfig(bucket.URL(), s3))}
}

// API returns the routes of the built-in catalog, under CatalogPath.
func (c *Catalog) API() access.API { return c.api }
