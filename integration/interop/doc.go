// Package interop tests Tarn with outside programs: other Kafka clients, table
// readers and MinIO. `make interop` installs them and runs the tests, which
// have the build tag interop.
package interop
