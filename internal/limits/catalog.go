package limits

import "time"

// Bounds on Iceberg catalogs.
const (
	// CatalogRequest bounds the body of a request to the built-in catalog.
	CatalogRequest = 4 * MiB
	// CatalogRequestDepth bounds the nesting of its JSON, whose cost to read grows with that.
	CatalogRequestDepth = 256
	// CatalogChanges is how many such requests a process works on at once. Others wait, with their bodies unread.
	CatalogChanges = 4
	// CatalogRequestTime is how long a body may take to arrive, once its turn has come.
	CatalogRequestTime = 30 * time.Second
	// CatalogMetadata bounds a table's metadata as an engine commits it, and an outside catalog's reply.
	CatalogMetadata = 16 * MiB
	// CatalogTables is how many tables may be in the built-in catalog when an engine adds one.
	CatalogTables = 10_000
	// CatalogNamespaces is how many namespaces engines may create.
	CatalogNamespaces = 1000
	// NamespaceProperties bounds the keys and values of one namespace together.
	NamespaceProperties = 8 * KiB
	// VendedTables is how many tables outside the bucket a process keeps keys for.
	VendedTables = 4096
	// CatalogCall is how long an outside catalog may take over one call.
	CatalogCall = 30 * time.Second
)
