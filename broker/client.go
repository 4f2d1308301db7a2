package broker

import (
	"context"
	"net"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/broker/internal/kafkanet"
	"github.com/tarn/tarn/internal/access"
)

// client is one connection.
type client struct {
	broker *Broker
	// host is the client's IP address.
	host string
	// refusedAt is when a batch of this client was last turned away for now, in Unix seconds.
	refusedAt atomic.Int64
}

// call is one request. Its context ends with the connection.
type call struct {
	context.Context
	*client
	clientID string
	// size is that of the request's frame.
	size int
}

func (b *Broker) connect(_ context.Context, socket net.Conn) (net.Conn, kafkanet.Handler, error) {
	host, _, _ := net.SplitHostPort(socket.RemoteAddr().String())
	return socket, &client{broker: b, host: host}, nil
}

// Serves implements kafkanet.Handler.
func (c *client) Serves(key, version int16) bool {
	a, ok := apisByKey()[key]
	return ok && a.min <= version && version <= a.max
}

// Overlaps implements kafkanet.Handler.
func (c *client) Overlaps(key int16) bool { return key == kmsg.Produce.Int16() }

// Begin implements kafkanet.Handler.
func (c *client) Begin(ctx context.Context, req kafkanet.Request) func() kafkanet.Reply {
	if req.Body == nil {
		return func() kafkanet.Reply { return kafkanet.Reply{Body: apiVersionsTooNew()} }
	}
	ctx = access.With(ctx, c.broker.cfg.Guard.Caller(access.Anonymous, c.host).Requesting(kmsg.NameForKey(req.Body.Key())))
	call := &call{Context: ctx, client: c, clientID: req.ClientID, size: req.Size}
	return apisByKey()[req.Body.Key()].begin(c.broker.current.Load(), call, req.Body)
}
