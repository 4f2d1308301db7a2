package outside

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"

	"github.com/tarn/tarn/internal/limits"
)

// client exchanges JSON with a catalog.
type client struct {
	address string
	header  http.Header
	http    *http.Client
	// login is nil for a catalog that needs none.
	login login
}

func newClient(address string, header http.Header) *client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = 16 // each table's steps call on the same beat
	return &client{address: address, header: header, http: &http.Client{
		Transport: transport,
		// A redirect would turn a commit into a GET, whose success means nothing.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// call is one request. in and out may be nil.
type call struct {
	method, path string
	header       http.Header
	in, out      any
}

// answer is a catalog's reply that is no success. With a status of 4xx it has
// changed nothing; after any other error, the outcome is unknown.
type answer struct {
	from   string
	status int
	// kind is the catalog's name for the error, and is empty if something else has answered, such as a proxy.
	kind, message string
}

func (a *answer) Error() string {
	text := fmt.Sprintf("%s answered %d %s", a.from, a.status, cmp.Or(a.kind, http.StatusText(a.status)))
	if a.message != "" {
		text += ": " + a.message
	}
	return text
}

// answerIn returns the reply that err reports, or an empty one.
func answerIn(err error) answer {
	if a, ok := errors.AsType[*answer](err); ok {
		return *a
	}
	return answer{}
}

// statusTokenExpired is Iceberg's own addition to HTTP.
const statusTokenExpired = 419

var errSilent = fmt.Errorf("no answer in %s", limits.CatalogCall)

func (c *client) do(ctx context.Context, call call) error {
	ctx, cancel := context.WithTimeoutCause(ctx, limits.CatalogCall, errSilent)
	defer cancel()
	var body []byte
	if call.in != nil {
		var err error
		if body, err = json.Marshal(call.in); err != nil {
			return err
		}
	}
	err := c.send(ctx, call, body)
	if status := answerIn(err).status; (status == http.StatusUnauthorized || status == statusTokenExpired) && c.login != nil && c.login.renew() {
		err = c.send(ctx, call, body)
	}
	return err
}

func (c *client) send(ctx context.Context, call call, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, call.method, c.address+call.path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header = http.Header{"Accept": {"application/json"}, "Content-Type": {"application/json"}, "User-Agent": {"tarn"}}
	maps.Copy(request.Header, c.header)
	maps.Copy(request.Header, call.header)
	var secrets []string
	if c.login != nil {
		if secrets, err = c.login.sign(request, body); err != nil {
			return fmt.Errorf("log in to %s: %w", c.address, err)
		}
	}
	reply, err := c.http.Do(request)
	if err != nil {
		return fmt.Errorf("call %s: %w", c.address, withoutURL(err))
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(io.LimitReader(reply.Body, limits.CatalogMetadata+1))
	switch {
	case reply.StatusCode/100 != 2:
		return c.parseAnswer(reply.StatusCode, text, secrets)
	case err != nil:
		return fmt.Errorf("read the reply of %s: %w", c.address, err)
	case len(text) > limits.CatalogMetadata:
		return fmt.Errorf("the reply of %s passes the limit of %d bytes", c.address, limits.CatalogMetadata)
	case call.out != nil && json.Unmarshal(text, call.out) != nil:
		// The cause would quote the body, where there may be keys.
		return fmt.Errorf("%s answered with something other than a catalog's JSON: check --catalog", c.address)
	}
	return nil
}

// withoutURL leaves out what the caller's own words repeat.
func withoutURL(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	return err
}

// parseAnswer reads an error as Iceberg's REST API or AWS writes it.
func (c *client) parseAnswer(status int, text []byte, secrets []string) *answer {
	var body struct {
		Error   struct{ Type, Message string }
		AWSType string `json:"__type"`
		Message string
	}
	_ = json.Unmarshal(text, &body) // a proxy's page tells nothing that the status does not
	kind := cmp.Or(body.Error.Type, body.AWSType[strings.LastIndexByte(body.AWSType, '#')+1:])
	return &answer{from: c.address, status: status, kind: quote(kind, secrets), message: quote(cmp.Or(body.Error.Message, body.Message), secrets)}
}

// quote makes a server's words fit for a log: one short line, without the secrets that it was sent.
func quote(text string, secrets []string) string {
	const longest = 500
	for _, secret := range secrets {
		if secret != "" {
			text = strings.NewReplacer(secret, "[secret]", url.QueryEscape(secret), "[secret]").Replace(text)
		}
	}
	text = strings.Join(strings.Fields(text), " ")
	return strings.ToValidUTF8(text[:min(len(text), longest)], "")
}
