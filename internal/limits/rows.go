package limits

// Bounds on what becomes a row of a typed table. A record past one of the
// first four is a dead letter.
const (
	// RowBytes bounds the value of a record that is decoded.
	RowBytes = 16 * MiB
	// RowDepth bounds the nesting of a record.
	RowDepth = 32
	// RowValues bounds the values in one row, counting every element and null.
	RowValues = 500_000
	// RecursionDepth bounds the nesting of a recursive Avro value, which one column holds.
	RecursionDepth = 1000
	// SchemaColumns bounds the columns that one schema maps to.
	SchemaColumns = 2000
	// TableColumns bounds a table's columns over all the schemas that it has seen.
	TableColumns = 5000
	// InferredColumns bounds the columns that json mode adds. Further fields go to _kafka_overflow.
	InferredColumns = 500
	// InferredNameBytes bounds the name of a field that json mode makes a column of.
	InferredNameBytes = 255
	// TableFilesPerRound ends a conversion early, when its rows spread over this many files.
	TableFilesPerRound = 1024
)
