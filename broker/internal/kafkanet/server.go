// Package kafkanet serves Kafka's framing over TCP. Requests on a connection
// take effect and are answered in order, and only their waits overlap.
package kafkanet

import (
	"context"
	"errors"
	"net"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/tarn/tarn/internal/budget"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/internal/retry"
)

// Request is a decoded request.
type Request struct {
	// Body is nil for an ApiVersions request newer than the server.
	Body     kmsg.Request
	ClientID string
	// Size is that of the frame, which Body's byte slices point into.
	Size int
}

// Reply is the body of a response. With neither field set, nothing is sent.
type Reply struct {
	Body kmsg.Response
	// Encoded, if set, is sent in place of Body's own encoding.
	Encoded [][]byte
	// Sent, if set, is called once the reply's memory is free.
	Sent func()
	// Close ends the connection in place of an answer.
	Close bool
}

// Handler answers the requests of one connection.
type Handler interface {
	// Serves reports whether the version of the API can be answered.
	Serves(key, version int16) bool
	// Overlaps reports whether a request may begin before earlier ones of the
	// same API are answered.
	Overlaps(key int16) bool
	// Begin is called for one request at a time, in order. What it returns
	// finishes the request, and is called in order too. ctx ends with the connection.
	Begin(ctx context.Context, req Request) func() Reply
}

// Server accepts connections.
type Server struct {
	// Connect returns the handler for a new connection.
	Connect func(remote net.Addr) Handler
	// Frames bounds the large requests that are in memory.
	Frames *budget.Pool
	Logger *zap.Logger
}

// Serve returns once ctx has ended, and the listener and every connection are closed.
func (s *Server) Serve(ctx context.Context, listener net.Listener) {
	var conns sync.WaitGroup
	defer conns.Wait()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	slots := make(chan struct{}, limits.Connections)
	for pause := retry.New(); ; {
		socket, err := listener.Accept()
		if err != nil {
			if errors.Is(err, net.ErrClosed) || pause.Wait(ctx) != nil {
				return
			}
			s.Logger.Warn("cannot accept a connection", zap.Error(err))
			continue
		}
		select {
		case slots <- struct{}{}:
			conns.Go(func() {
				defer func() { <-slots }()
				s.serve(ctx, socket)
			})
		default:
			s.Logger.Warn("refusing a connection: the limit is reached", zap.Int("limit", limits.Connections))
			_ = socket.Close()
		}
	}
}
