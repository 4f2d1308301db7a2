// Package reach gives a client the addresses that are meant for it: those of
// the listener that it came through.
package reach

import (
	"context"

	"github.com/tarn/tarn/metadata"
)

type key struct{}

// Through returns the context of a request that came through the named listener.
// The main one has no name.
func Through(ctx context.Context, listener string) context.Context {
	if listener == "" {
		return ctx
	}
	return context.WithValue(ctx, key{}, listener)
}

// Broker returns a broker with the address at which a request's client reaches
// it. It reports false if the broker has no such listener.
func Broker(ctx context.Context, broker metadata.Identity) (metadata.Identity, bool) {
	name, further := ctx.Value(key{}).(string)
	for _, l := range broker.Listeners {
		if l.Name == name {
			broker.Host, broker.Port = l.Host, l.Port
			return broker, true
		}
	}
	return broker, !further
}
