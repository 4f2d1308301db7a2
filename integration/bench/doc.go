// Package bench measures Tarn on real processes. `make bench` runs it.
//
// Each section is a test with the build tag bench, so that -run selects
// sections and -short shrinks them. A section fails if Tarn loses a record or
// hangs. A figure that misses its goal is only marked: it depends on the machine.
package bench
