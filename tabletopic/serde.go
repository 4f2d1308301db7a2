package tabletopic

import "github.com/tarn/tarn/tabletopic/internal/serde"

// Serde turns records into JSON and back, for Tarn's own API.
type Serde = serde.Serde

// Serde returns one that reads its schemas from the registry.
func (r *Registry) Serde() Serde { return Serde{Source: r.source} }
