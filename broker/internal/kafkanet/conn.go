package kafkanet

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/tarn/tarn/internal/limits"
)

// smallFrame is the size up to which a frame needs no claim on the pool, so
// that heartbeats get through while producers wait for memory.
const smallFrame = 16 * limits.KiB

// protocolError is a client's fault that ends its connection.
type protocolError struct{ error }

type conn struct {
	*Server
	socket  net.Conn
	handler Handler
	begun   chan begun
	// unanswered counts the requests that have begun.
	unanswered sync.WaitGroup
	// alone says that the last request must be answered before the next begins.
	alone bool
}

type begun struct {
	correlationID int32
	finish        func() Reply
	// claim is what the request still holds of the pool.
	claim int64
}

func (s *Server) serve(ctx context.Context, socket net.Conn) {
	ctx, hangUp := context.WithCancel(ctx)
	context.AfterFunc(ctx, func() { _ = socket.Close() })
	c := &conn{Server: s, socket: socket, handler: s.Connect(socket.RemoteAddr()), begun: make(chan begun, limits.RequestsInFlight)}

	var writer sync.WaitGroup
	writer.Go(func() { c.answer(ctx, hangUp) })
	err := c.receive(ctx)
	if errors.As(err, new(protocolError)) {
		s.Logger.Warn("closing a connection", zap.Stringer("client", socket.RemoteAddr()), zap.Error(err))
		c.unanswered.Wait() // the requests before the bad one are owed their answers
	}
	hangUp()
	close(c.begun)
	writer.Wait()
}

func (c *conn) receive(ctx context.Context) error {
	in := bufio.NewReaderSize(c.socket, 4*limits.KiB)
	for {
		frame, claim, err := c.readFrame(ctx, in)
		if err == nil {
			claim, err = c.begin(ctx, frame, claim)
		}
		c.Frames.Release(claim)
		if err != nil {
			return err
		}
	}
}

func (c *conn) readFrame(ctx context.Context, in *bufio.Reader) (frame []byte, claim int64, err error) {
	_ = c.socket.SetReadDeadline(time.Time{}) // fails only on a closed socket, as the read will
	header, err := in.Peek(4)
	if err != nil {
		return nil, 0, err
	}
	size := int(int32(binary.BigEndian.Uint32(header)))
	if size < 0 || size > limits.RequestBytes {
		return nil, 0, protocolError{fmt.Errorf("a request of %d bytes is past the limit of %d; is the client using TLS or HTTP?", uint32(size), limits.RequestBytes)}
	}
	_, _ = in.Discard(4) // just peeked
	if size > smallFrame {
		if err := c.Frames.Acquire(ctx, int64(size)); err != nil {
			return nil, 0, err
		}
		claim = int64(size)
	}
	frame = make([]byte, size)
	_ = c.socket.SetReadDeadline(time.Now().Add(limits.FrameTransfer))
	_, err = io.ReadFull(in, frame)
	return frame, claim, err
}

// begin starts a request, and returns the part of its claim that is free again.
func (c *conn) begin(ctx context.Context, frame []byte, claim int64) (int64, error) {
	req, correlationID, err := decode(frame, c.handler.Serves)
	if err != nil {
		return claim, protocolError{err}
	}
	overlaps := req.Body != nil && c.handler.Overlaps(req.Body.Key())
	if c.alone || !overlaps {
		c.unanswered.Wait()
	}
	c.alone = !overlaps
	next := begun{correlationID: correlationID, finish: c.handler.Begin(ctx, req)}
	if !overlaps { // otherwise what it keeps is now on the tail's account
		next.claim, claim = claim, 0
	}
	c.unanswered.Add(1)
	c.begun <- next
	return claim, nil
}

func decode(frame []byte, serves func(key, version int16) bool) (req Request, correlationID int32, err error) {
	r := kbin.Reader{Src: frame}
	key, version, correlationID := r.Int16(), r.Int16(), r.Int32()
	if id := r.NullableString(); id != nil {
		req.ClientID = *id
	}
	req.Size = len(frame)
	switch {
	case !r.Ok():
		return req, 0, errors.New("the request's header is cut short")
	case serves(key, version):
	case key == kmsg.ApiVersions.Int16():
		return req, correlationID, nil
	default:
		return req, 0, fmt.Errorf("API %d (%s) version %d is not served", key, kmsg.NameForKey(key), version)
	}
	req.Body = kmsg.RequestForKey(key)
	req.Body.SetVersion(version)
	if req.Body.IsFlexible() {
		kmsg.SkipTags(&r)
	}
	if !r.Ok() || req.Body.ReadFrom(r.Src) != nil {
		return req, 0, fmt.Errorf("malformed %s request, version %d", kmsg.NameForKey(key), version)
	}
	return req, correlationID, nil
}

func (c *conn) answer(ctx context.Context, hangUp func()) {
	for req := range c.begun {
		reply := req.finish()
		if reply.Close || reply.Body != nil && ctx.Err() == nil && c.write(req.correlationID, reply) != nil {
			hangUp()
		}
		if reply.Sent != nil {
			reply.Sent()
		}
		c.Frames.Release(req.claim)
		c.unanswered.Done()
	}
}

func (c *conn) write(correlationID int32, reply Reply) error {
	head := kbin.AppendInt32(make([]byte, 4, 256), correlationID)
	// A client must be able to read ApiVersions before it knows any version.
	if reply.Body.IsFlexible() && reply.Body.Key() != kmsg.ApiVersions.Int16() {
		head = append(head, 0)
	}
	if reply.Encoded == nil {
		head = reply.Body.AppendTo(head)
	}
	parts, size := append(net.Buffers{head}, reply.Encoded...), -4
	for _, part := range parts {
		size += len(part)
	}
	binary.BigEndian.PutUint32(head, uint32(size))
	_ = c.socket.SetWriteDeadline(time.Now().Add(limits.FrameTransfer))
	_, err := parts.WriteTo(c.socket)
	return err
}
