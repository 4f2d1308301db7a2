package main

import (
	"context"

	"github.com/tarn/tarn/broker"
	"github.com/tarn/tarn/tabletopic"
)

// serveAPI adds Tarn's own API to a broker's HTTP port.
func (s *server) serveAPI(ctx context.Context, b *broker.Broker, registry *tabletopic.Registry) {
	s.mux.Add(b.StartAPI(ctx, registry.Serde(), buildVersion()))
}
