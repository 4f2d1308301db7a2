package limits

// The schema registry.
const (
	// SchemaBytes bounds the text of one schema.
	SchemaBytes = 1 * MiB
	// SchemaTotalBytes bounds a schema together with all that it refers to.
	SchemaTotalBytes = 4 * MiB
	// SchemaImports bounds the schemas that one refers to, directly or not.
	SchemaImports = 100
	// SchemaTextDepth bounds the nesting of JSON in an Avro or JSON schema.
	SchemaTextDepth = 256
	// SchemaCompareSteps bounds the work of comparing two JSON schemas, whose
	// combinators can multiply it.
	SchemaCompareSteps = 500_000
	// SubjectBytes bounds a subject's name.
	SubjectBytes = 512
	// SubjectVersions bounds one subject's versions, soft-deleted ones included.
	// They share one value in etcd.
	SubjectVersions = 2_000
	// RegistryEntries bounds the versions of all subjects together with the
	// subjects that have settings, and so the registry's share of etcd.
	RegistryEntries = 100_000
	// RegistryLargeRequests is how many requests with bodies of over RegistrySmallRequestBytes,
	// or of unknown size, a process works on at once. Others wait, with their bodies unread.
	RegistryLargeRequests     = 4
	RegistrySmallRequestBytes = 32 * KiB
	// RegistryListBytes bounds the schema text in one reply.
	RegistryListBytes = 32 * MiB
	// RegistryCacheBytes bounds each of a process's caches of schemas, by their text.
	RegistryCacheBytes = 16 * MiB
)
