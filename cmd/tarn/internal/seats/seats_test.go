package seats

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSilentConnectionsGiveWayAndKeptOnesDoNot(t *testing.T) {
	var seats *Seats
	entered, finish := make(chan struct{}), make(chan struct{})
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		seats.Keep(r)
		entered <- struct{}{}
		<-finish
	}))
	seats = Bound(server.Config, 2, func() {})
	server.Start()
	defer server.Close()
	dial := func() net.Conn {
		conn, err := net.Dial("tcp", server.Listener.Addr().String())
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		return conn
	}
	request := func() net.Conn {
		conn := dial()
		_, err := fmt.Fprint(conn, "GET / HTTP/1.1\r\nHost: test\r\n\r\n")
		require.NoError(t, err)
		<-entered
		return conn
	}
	requireClosed := func(conn net.Conn) {
		_, err := conn.Read(make([]byte, 1))
		require.ErrorIs(t, err, io.EOF)
	}

	first, silent := request(), dial()
	second := request()
	requireClosed(silent)
	requireClosed(dial())

	close(finish)
	for _, conn := range []net.Conn{first, second} {
		resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
		require.NoError(t, err)
		require.NoError(t, resp.Body.Close())
	}
}
