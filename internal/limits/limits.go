// Package limits holds every fixed bound that a user can run into.
// docs/limits.md lists them.
package limits

// Sizes, in bytes.
const (
	KiB = 1 << 10
	MiB = 1 << 20
	GiB = 1 << 30
)
