// Package catalog is where Iceberg tables are found by name: the interface
// that the table worker needs, the built-in catalog, and the REST API
// through which other engines use that. Package outside has the other catalogs.
package catalog

import (
	"context"
	"errors"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/metadata"
	"github.com/tarn/tarn/objstore"
	"github.com/tarn/tarn/tabletopic/internal/layout"
)

// These are the answers that a catalog gives for certain. After any other
// error, a change may have happened, or may yet: load the table to find out.
var (
	ErrNoTable  = metadata.ErrNoTable
	ErrExists   = errors.New("the table exists")
	ErrConflict = errors.New("the table has changed")
)

// TopicProperty is the table property that holds the id of the table's topic.
const TopicProperty = "tarn.topic.id"

// Table is one version of a table.
type Table struct {
	// Name is NAMESPACE.TABLE.
	Name string
	// MetadataURL locates the file that Metadata was read from.
	MetadataURL string
	// Bucket reaches the table's files, and Dir is the folder in it for those
	// that Tarn writes. An outside catalog may choose both.
	Bucket objstore.Bucket
	Dir    layout.Dir
	// Elsewhere is set if Bucket is not Tarn's, so that no extent can point into it.
	Elsewhere bool
	table.Metadata
}

// Definition describes a table to create.
type Definition struct {
	Name       string
	Dir        layout.Dir
	Schema     *iceberg.Schema
	Spec       iceberg.PartitionSpec
	Properties iceberg.Properties
}

// Change is one atomic commit.
type Change struct {
	// Object is the id that the commit's new files bear. A catalog that can
	// do so refuses the commit once the collector may take them.
	Object       ids.Object
	Requirements []table.Requirement
	Updates      []table.Update
}

// Source is a catalog as a process holds it.
type Source interface {
	// Load returns a version no older than the call, or ErrNoTable.
	Load(ctx context.Context, name string) (*Table, error)
	// As returns the catalog for a writer to change. Once that is fenced, every commit fails.
	As(w *metadata.Writer) Catalog
	// Drop takes a topic's table out of the catalog, frees its name, and deletes
	// the files that Tarn made for it. It may be repeated.
	Drop(ctx context.Context, name string, topic ids.Topic) error
}

// Catalog keeps the current version of each table.
type Catalog interface {
	// Load returns a version no older than the call, or ErrNoTable.
	Load(ctx context.Context, name string) (*Table, error)
	// Create makes a table, or returns ErrExists. It may give fields other
	// ids than the definition did.
	Create(ctx context.Context, def Definition) (*Table, error)
	// Commit applies a change if its requirements hold, or returns ErrConflict.
	Commit(ctx context.Context, name string, change Change) (*Table, error)
}
