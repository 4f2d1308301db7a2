package kafkanet

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/tarn/tarn/internal/limits"
)

// answerer answers everything with an empty response.
type answerer struct{}

func (answerer) Serves(int16, int16) bool { return true }
func (answerer) Overlaps(int16) bool      { return false }
func (answerer) Begin(_ context.Context, req Request) func() Reply {
	return func() Reply { return Reply{Body: req.Body.ResponseKind()} }
}

// doorman takes a SaslAuthenticate request for a login.
type doorman struct {
	answerer
	in bool
}

func (d *doorman) LoggedIn() bool   { return d.in }
func (d *doorman) WantsToken() bool { return false }
func (d *doorman) Begin(ctx context.Context, req Request) func() Reply {
	d.in = d.in || req.Body.Key() == kmsg.SASLAuthenticate.Int16()
	return d.answerer.Begin(ctx, req)
}

// port is a listener of pipes, so that a test's clock can run ahead.
type port struct {
	net.Listener
	t       *testing.T
	sockets chan net.Conn
	log     *observer.ObservedLogs
}

func (p *port) Close() error { close(p.sockets); return nil }

func (p *port) Accept() (net.Conn, error) {
	if socket, open := <-p.sockets; open {
		return socket, nil
	}
	return nil, net.ErrClosed
}

func openPort(t *testing.T, cfg Config, handler func() Handler) *port {
	core, log := observer.New(zap.WarnLevel)
	p := &port{t: t, sockets: make(chan net.Conn), log: log}
	cfg.Logger = zap.New(core)
	go NewServer(cfg).Serve(t.Context(), p, func(_ context.Context, socket net.Conn) (net.Conn, Handler, error) {
		return socket, handler(), nil
	})
	return p
}

func (p *port) dial() net.Conn {
	client, server := net.Pipe()
	p.sockets <- server
	synctest.Wait()
	return client
}

// closedFor requires that the connection ends, and that the log names the limit.
func (p *port) closedFor(conn net.Conn, limit string) {
	p.t.Helper()
	_, err := conn.Read(make([]byte, 1))
	require.ErrorIs(p.t, err, io.EOF)
	synctest.Wait()
	last := p.log.All()[p.log.Len()-1]
	require.Contains(p.t, last.ContextMap()["error"], "past the limit "+limit)
}

func frameOf(req kmsg.Request) []byte { return kmsg.NewRequestFormatter().AppendRequest(nil, req, 1) }

func sized(n int) []byte {
	return frameOf(&kmsg.SASLAuthenticateRequest{SASLAuthBytes: make([]byte, n)})
}

func exchange(conn net.Conn, frame []byte) error {
	var size uint32
	if _, err := conn.Write(frame); err != nil {
		return err
	}
	if err := binary.Read(conn, binary.BigEndian, &size); err != nil {
		return err
	}
	_, err := io.CopyN(io.Discard, conn, int64(size))
	return err
}

func TestStalledFramesMakeWayForThoseThatArrive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := openPort(t, Config{RequestMemory: 256 * limits.KiB, Connections: 100}, func() Handler { return answerer{} })
		for range 5 { // four fill the memory, and one overdraws
			_, err := p.dial().Write(sized(limits.MiB)[:4+smallFrame])
			require.NoError(t, err)
			synctest.Wait()
		}
		started := time.Now()
		require.NoError(t, exchange(p.dial(), sized(100)))
		require.Equal(t, started, time.Now(), "a small request waited")
		require.NoError(t, exchange(p.dial(), sized(limits.MiB)))
		require.Less(t, time.Since(started), limits.FrameTransfer/4)
		synctest.Wait()
		require.Contains(t, p.log.All()[0].ContextMap()["error"], "past the limit FrameRate")
	})
}

func TestFramesThatTogetherExceedTheMemoryAllGetThrough(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := openPort(t, Config{RequestMemory: 256 * limits.KiB, Connections: 100}, func() Handler { return answerer{} })
		outcomes := make(chan error)
		for range 20 {
			conn := p.dial()
			go func() { outcomes <- exchange(conn, sized(limits.MiB)) }()
		}
		for range 20 {
			require.NoError(t, <-outcomes)
		}
	})
}

func TestSlowAndIdleConnectionsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := openPort(t, Config{RequestMemory: limits.MiB, Connections: 2}, func() Handler { return answerer{} })
		slow, idle, started := p.dial(), p.dial(), time.Now()
		p.closedFor(p.dial(), "Connections")
		_, err := slow.Write(sized(100)[:20])
		require.NoError(t, err)
		p.closedFor(slow, "FrameTransfer")

		_, err = idle.Read(make([]byte, 1))
		require.ErrorIs(t, err, io.EOF)
		require.Greater(t, time.Since(started), limits.ConnectionIdle)
	})
}

func TestStrangersGetLittleAndLockNobodyOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := openPort(t, Config{RequestMemory: limits.MiB, Connections: 2 * limits.StrangerShare}, func() Handler { return &doorman{} })
		greedy := p.dial()
		_, err := greedy.Write(sized(limits.StrangerRequestBytes)[:4])
		require.NoError(t, err)
		p.closedFor(greedy, "StrangerRequestBytes")

		greedy = p.dial()
		_, err = greedy.Write(frameOf(&kmsg.MetadataRequest{Topics: make([]kmsg.MetadataRequestTopic, limits.StrangerRequestElements+1)}))
		require.NoError(t, err)
		p.closedFor(greedy, "StrangerRequestElements")

		oldest, silent, user := p.dial(), p.dial(), p.dial()
		p.closedFor(oldest, "StrangerShare")
		require.NoError(t, exchange(user, sized(100)))
		p.closedFor(silent, "LoginWait")
		require.NoError(t, exchange(user, sized(2*limits.StrangerRequestBytes)))
	})
}
