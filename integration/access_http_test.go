package integration

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/tarn/tarn/integration/internal/harness"
	"github.com/tarn/tarn/integration/internal/rights"
)

// A route is a row of the table of HTTP routes. It is tried as nobody, and as the users of rights.Cast.
//
// In path and body, NAME stands for a name of the row's own, such as s07x0,
// which its users' ACLs cover. Other words in capitals come from scene.set.
type route struct {
	// pattern is the route's, as the server declares it. The request has its method, or GET.
	pattern    string
	path, body string
	// prepare makes what the request acts on, as the super user.
	prepare func(*scene)

	// A public route asks for no login. Otherwise needs are all needed, unless the user has one of instead.
	public         bool
	needs, instead []rights.Right
	// status is what a user with the right gets, if it is not 200.
	status int
	// refusal is what a user without it gets, if it is not 403. With 200 the
	// route is a list, which must hold NAME only for a user with the right.
	refusal int
}

var routes []route

// addRoutes is how a file adds its rows: var _ = addRoutes(route{…}, …).
func addRoutes(rows ...route) bool {
	routes = append(routes, rows...)
	return true
}

// A scene is where a row's request is made.
type scene struct {
	t    *testing.T
	dev  *harness.Node
	root *kadm.Client
	name string
	// words are placeholders and their texts, in turn.
	words []string
}

func (s *scene) set(placeholder string, value any) {
	s.words = append(s.words, placeholder, fmt.Sprint(value))
}

// call makes a request as a user, or as nobody for "".
func (s *scene) call(user, method, path, body string) (status int, reply string) {
	s.t.Helper()
	fill := strings.NewReplacer(append(s.words, "NAME", s.name)...).Replace
	req, err := http.NewRequestWithContext(harness.Context(s.t), method, s.dev.URL()+fill(path), strings.NewReader(fill(body)))
	require.NoError(s.t, err)
	if req.Header.Set("Content-Type", "application/json"); body != "" && !json.Valid([]byte(fill(body))) {
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	if user != "" {
		req.SetBasicAuth(user, harness.Password(user))
	}
	resp, err := http.DefaultTransport.RoundTrip(req)
	require.NoError(s.t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	require.NoError(s.t, err)
	return resp.StatusCode, string(text)
}

// must makes a request as the super user, which has to succeed.
func (s *scene) must(method, path, body string) string {
	s.t.Helper()
	status, reply := s.call(harness.SuperUser, method, path, body)
	require.Less(s.t, status, 300, "%s %s: %s", method, path, reply)
	return reply
}

// topic makes the topic NAME, with one record.
func (s *scene) topic() { s.topicWith(nil) }

func (s *scene) topicWith(configs map[string]*string) {
	s.t.Helper()
	_, err := s.root.CreateTopic(harness.Context(s.t), 1, -1, configs, s.name)
	require.NoError(s.t, err)
	harness.Produce(s.t, harness.As(s.dev, harness.SuperUser), []*kgo.Record{{Topic: s.name, Value: []byte("{}")}})
}

// table makes the topic NAME with the table tarn.NAME, and waits for its first row.
func (s *scene) table() {
	s.t.Helper()
	s.topicWith(map[string]*string{"tarn.table.mode": new("raw"), "tarn.table.freshness.ms": new("1000")})
	harness.Eventually(s.t, "the table", func() error {
		if _, reply := s.call(harness.SuperUser, http.MethodGet, "/iceberg/v1/namespaces/tarn/tables/NAME", ""); !strings.Contains(reply, "manifest-list") {
			return errors.New(reply)
		}
		return nil
	})
}

func TestEveryHTTPRouteChecksItsRights(t *testing.T) {
	t.Parallel()
	dev := harness.Dev(t, append(harness.LoginFlags(t), "--pprof=true")...)
	root := kadm.NewClient(harness.Client(t, harness.As(dev, harness.SuperUser), harness.Eager()))
	prefix := func(number int) string { return fmt.Sprintf("s%03dx", number) }
	var users []rights.User
	var patterns []string
	for number, row := range routes {
		users, patterns = append(users, rights.Cast(prefix(number), row.needs, row.instead)...), append(patterns, row.pattern)
	}
	rights.Enrol(t, dev.Addr, users...)

	served := strings.Split(strings.TrimSpace((&scene{t: t, dev: dev}).must(http.MethodGet, "/debug/routes", "")), "\n")
	for _, pattern := range slices.Concat(served, patterns) {
		assert.True(t, slices.Contains(patterns, pattern), "the route %s has no row: add one with addRoutes", pattern)
		assert.True(t, slices.Contains(served, pattern), "there is a row for %s, which Tarn does not serve", pattern)
	}

	// Most of the time goes in waiting for tables, so the rows run at once, whatever -parallel says.
	var playing errgroup.Group
	playing.SetLimit(16)
	for number, row := range routes {
		playing.Go(func() error {
			t.Run(row.pattern, func(t *testing.T) { row.play(scene{t: t, dev: dev, root: root}, prefix(number)) })
			return nil
		})
	}
	_ = playing.Wait() // failures are the subtests'
}

func (row route) play(blank scene, prefix string) {
	t, method := blank.t, http.MethodGet
	if first, _, ok := strings.Cut(row.pattern, " "); ok {
		method = first
	}
	var s *scene
	send := func(take int, user string) (int, string) {
		if s == nil {
			s = new(blank)
			if s.name = fmt.Sprint(prefix, take); row.prepare != nil {
				row.prepare(s)
			}
		}
		return s.call(user, method, row.path, row.body)
	}

	success := cmp.Or(row.status, http.StatusOK)
	if status, reply := send(0, ""); row.public {
		assert.Equal(t, success, status, "as nobody: %s", reply)
	} else {
		assert.Equal(t, http.StatusUnauthorized, status, "as nobody: %s", reply)
	}
	for take, user := range rights.Cast(prefix, row.needs, row.instead) {
		status, reply := send(take, user.Name)
		if row.refusal == http.StatusOK {
			assert.Equal(t, user.Allowed, strings.Contains(reply, s.name), "%s: %s", user.Label, reply)
		}
		if !user.Allowed {
			assert.Equal(t, cmp.Or(row.refusal, http.StatusForbidden), status, "%s: %s", user.Label, reply)
			continue
		}
		// The refused shared this scene, so a success shows that they changed nothing.
		assert.Equal(t, success, status, "%s: %s", user.Label, reply)
		s = nil
	}
}
