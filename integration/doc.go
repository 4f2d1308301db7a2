// Package integration tests the real tarn binary from outside, with nothing
// but Go. Tests that need other programs are in interop and apps, and the
// benchmarks in bench. docs/testing.md describes them all.
package integration
