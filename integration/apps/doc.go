// Package apps runs whole programs against Tarn: stream processors, connectors,
// query engines and Kafka's tools. They are slow, so their tests have the build
// tag apps, and only `make interop-apps` runs them.
package apps
