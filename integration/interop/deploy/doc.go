// Package deploy tests what Tarn is deployed and watched with: the chart against
// Helm and a Kubernetes API server, and the alerts and the dashboard against
// Prometheus. The tests have the build tag interop.
package deploy
