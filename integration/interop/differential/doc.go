// Package differential sends the same requests to Apache Kafka and to Tarn, and
// compares the replies. Its tests have the build tag interop.
//
// A scenario is a sequence of requests. It is played once for each version of
// the APIs that it is about, newest first, to one broker and then to the other.
// Whatever differs must be a row of docs/compatibility.md, and every row there
// must still be true.
package differential
