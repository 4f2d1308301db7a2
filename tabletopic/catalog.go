package tabletopic

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/tarn/tarn/internal/access"
	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/metadata"
	"github.com/tarn/tarn/objstore"
	"github.com/tarn/tarn/tabletopic/internal/catalog"
	"github.com/tarn/tarn/tabletopic/internal/catalog/outside"
)

// CatalogPath is where the Iceberg REST catalog lives on an HTTP port.
const CatalogPath = "/iceberg"

// OutsideCatalog describes a REST catalog, or AWS Glue. Its Check finds mistakes, and its Try logs in.
type OutsideCatalog = outside.Config

// CatalogConfig configures NewCatalog.
type CatalogConfig struct {
	Store  *metadata.Store
	Bucket objstore.Bucket
	// S3 is what engines are told of the way to the bucket. They never get its credentials.
	S3 objstore.Config
	// Outside, if set, takes the tables that topics make from now on.
	Outside *OutsideCatalog
	Logger  *zap.Logger
}

// Catalog is a process's way to Iceberg tables.
type Catalog struct {
	// API is that of the built-in catalog, under CatalogPath.
	API access.API

	// name is the --catalog that a user would give.
	name  string
	store *metadata.Store
	log   *zap.Logger
	// source is where topics' tables are. It is outside, unless that is nil.
	source  catalog.Source
	outside *outside.Source
}

// NewCatalog starts nothing and calls nobody.
func NewCatalog(cfg CatalogConfig) (c *Catalog, err error) {
	builtin := catalog.NewBuiltin(cfg.Store, cfg.Bucket)
	api := catalog.NewAPI(builtin, CatalogPath, catalog.ClientConfig(cfg.Bucket.URL(), cfg.S3))
	c = &Catalog{API: api, name: "builtin", store: cfg.Store, log: cfg.Logger, source: builtin}
	if cfg.Outside != nil {
		c.outside, err = outside.New(*cfg.Outside, builtin, cfg.Store, cfg.Bucket, cfg.Logger)
		c.source, c.name = c.outside, strings.TrimSpace(cfg.Outside.URL)
	}
	return c, err
}

const (
	// A pass asks an outside catalog about each table whose topic is deleted, so
	// passes rest this many times as long as they take, within these bounds.
	tidyRest      = 10
	leastTidyRest = 2 * time.Second
	mostTidyRest  = 5 * time.Minute
)

// tidy deals with the tables of deleted topics until ctx ends, whenever the
// writer is the oldest table worker. It is safe for two to do so at once.
func (c *Catalog) tidy(ctx context.Context, writer ids.Writer) {
	var logged time.Time
	for rest := leastTidyRest; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(rest):
		}
		if slices.ContainsFunc(c.store.Writers(), func(w metadata.WriterInfo) bool {
			return w.Role == metadata.RoleTable && w.Active() && w.ID < writer
		}) {
			continue
		}
		started := time.Now()
		err := catalog.FinishDrops(ctx, c.store, c.source, c.log)
		if c.outside != nil {
			err = errors.Join(err, c.outside.ReleaseNames(ctx))
		}
		if rest = min(max(leastTidyRest, tidyRest*time.Since(started)), mostTidyRest); err == nil || ctx.Err() != nil {
			continue
		}
		if rest = leastTidyRest; time.Since(logged) > time.Minute {
			logged = time.Now()
			c.log.Warn("the tables of deleted topics are held up; retrying", zap.Error(err))
		}
	}
}
