package rights

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/integration/internal/harness"
)

// Conn sends requests exactly as they are given, in the version that they name.
type Conn struct {
	net.Conn
	// ClientID may be changed between requests.
	ClientID string
	t        testing.TB
}

// Dial connects without logging in.
func Dial(t testing.TB, addr string) *Conn {
	t.Helper()
	socket, err := net.Dial("tcp", addr)
	require.NoError(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	return &Conn{Conn: socket, ClientID: "rights", t: t}
}

// Login connects as a user.
func Login(t testing.TB, addr, user string) *Conn {
	t.Helper()
	c := Dial(t, addr)
	require.NoError(t, c.login(user), "logging in as %s", user)
	return c
}

func (c *Conn) login(user string) error {
	m := mechanism(user)
	session, token, err := m.Authenticate(c.t.Context(), "")
	if err != nil {
		return err
	}
	c.Must(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: m.Name()})
	for done := false; !done; {
		resp, ok := c.Send(&kmsg.SASLAuthenticateRequest{Version: 2, SASLAuthBytes: token}).(*kmsg.SASLAuthenticateResponse)
		if !ok || resp.ErrorCode != 0 {
			return fmt.Errorf("the login failed: %+v", resp)
		}
		if done, token, err = session.Challenge(resp.SASLAuthBytes); err != nil {
			return err
		}
	}
	return nil
}

// Send returns the reply to a request, or nil if the broker hangs up instead.
func (c *Conn) Send(req kmsg.Request) kmsg.Response {
	c.t.Helper()
	what := fmt.Sprint(kmsg.NameForKey(req.Key()), " v", req.GetVersion())
	require.NoError(c.t, c.SetDeadline(time.Now().Add(harness.Patience)))
	_, err := c.Write(kmsg.NewRequestFormatter(kmsg.FormatterClientID(c.ClientID)).AppendRequest(nil, req, 1))
	require.NoError(c.t, err, what)
	var size uint32
	if err := binary.Read(c, binary.BigEndian, &size); err != nil {
		require.NotErrorIs(c.t, err, os.ErrDeadlineExceeded, what)
		return nil
	}
	frame, resp := make([]byte, size), req.ResponseKind()
	_, err = io.ReadFull(c, frame)
	require.NoError(c.t, err, what)
	body := kbin.Reader{Src: frame[4:]}
	if resp.IsFlexible() && req.Key() != kmsg.ApiVersions.Int16() {
		kmsg.SkipTags(&body)
	}
	require.NoError(c.t, resp.ReadFrom(body.Src), what)
	return resp
}

// Ask is Send, repeated for as long as the broker says that it is not ready.
func (c *Conn) Ask(req kmsg.Request) kmsg.Response {
	c.t.Helper()
	return c.repeat(req, func(err *kerr.Error) bool {
		return slices.Contains([]*kerr.Error{
			kerr.CoordinatorLoadInProgress, kerr.CoordinatorNotAvailable, kerr.NotCoordinator, kerr.ConcurrentTransactions, kerr.NotLeaderForPartition,
		}, err)
	})
}

// Must is for requests that prepare. It repeats after any retriable error, and fails at another.
func (c *Conn) Must(req kmsg.Request) kmsg.Response {
	c.t.Helper()
	resp := c.repeat(req, func(err *kerr.Error) bool { return err.Retriable || err == kerr.ConcurrentTransactions })
	require.NotNil(c.t, resp, "the broker hung up on %s", kmsg.NameForKey(req.Key()))
	require.Empty(c.t, Errors(resp), kmsg.NameForKey(req.Key()))
	return resp
}

func (c *Conn) repeat(req kmsg.Request, passing func(*kerr.Error) bool) (resp kmsg.Response) {
	c.t.Helper()
	harness.Eventually(c.t, "an answer to "+kmsg.NameForKey(req.Key()), func() error {
		resp = c.Send(req)
		errs := Errors(resp)
		if i := slices.IndexFunc(errs, passing); i >= 0 {
			return errs[i]
		}
		return nil
	})
	return resp
}

// Errors returns those of every field of a reply that is named ErrorCode.
func Errors(resp kmsg.Response) (errs []*kerr.Error) {
	walk("", reflect.ValueOf(resp), func(field string, v reflect.Value) {
		if field == "ErrorCode" && v.Int() != 0 {
			errs = append(errs, kerr.TypedErrorForCode(int16(v.Int())))
		}
	})
	return errs
}

// Mentions reports whether a text anywhere in a reply holds another.
func Mentions(resp kmsg.Response, text string) (found bool) {
	walk("", reflect.ValueOf(resp), func(_ string, v reflect.Value) {
		found = found || v.Kind() == reflect.String && strings.Contains(v.String(), text)
	})
	return found
}

func walk(field string, v reflect.Value, visit func(field string, leaf reflect.Value)) {
	switch v.Kind() {
	case reflect.Invalid:
	case reflect.Pointer:
		walk(field, v.Elem(), visit)
	case reflect.Struct:
		for i := range v.NumField() {
			walk(v.Type().Field(i).Name, v.Field(i), visit)
		}
	case reflect.Slice:
		for i := range v.Len() {
			walk(field, v.Index(i), visit)
		}
	default:
		visit(field, v)
	}
}
