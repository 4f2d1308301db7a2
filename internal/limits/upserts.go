package limits

// Bounds on upsert and debezium tables.
const (
	// DecimalDigits bounds a decimal that is kept as text. It is above PostgreSQL's own limit.
	DecimalDigits = 150_000
	// RecalledRows bounds the rows that are looked up at once for their unchanged values.
	RecalledRows = 16384
)
