package access

import (
	"errors"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
)

// API is a family of HTTP routes that word their errors alike.
type API struct {
	Routes []Route
	// Refuse writes an error, of status 401, 403 or 503, as the API's clients expect it. Nil writes plain text.
	Refuse func(w http.ResponseWriter, status int, message string)
	// TrailingSlash serves each path with a slash at its end too.
	TrailingSlash bool
}

// Route is an HTTP route and who may use it. Its handler finds the caller with From.
type Route struct {
	// Pattern is for http.ServeMux, with the whole path.
	Pattern string
	Needs   Need
	Handler http.Handler
	// Quiet keeps a route out of the audit log's changes, where any success but
	// a GET's or a HEAD's goes otherwise. It is for routes that change nothing,
	// or that call Caller.Changed themselves.
	Quiet bool
}

// Need is what a route demands before its handler runs. The zero Need is a mistake.
type Need struct {
	public bool
	check  func(Caller, *http.Request) error
}

var (
	// Public routes ask for no login, and have the zero Caller.
	Public = Need{public: true}
	// LoggedIn routes tell any user the same, or have a handler that checks or filters.
	LoggedIn = Checked(func(Caller, *http.Request) error { return nil })
)

// Checked needs a login, and that check returns nil.
func Checked(check func(Caller, *http.Request) error) Need { return Need{check: check} }

// OnCluster needs op on the cluster.
func OnCluster(op Operation) Need {
	return Checked(func(c Caller, _ *http.Request) error { return c.Check(op, Cluster) })
}

// OnPath needs op on the resource that a wildcard of the route's pattern names.
func OnPath(op Operation, kind Kind, wildcard string) Need {
	return Checked(func(c Caller, r *http.Request) error { return c.Check(op, Resource{kind, r.PathValue(wildcard)}) })
}

// Authenticator says who sent a request, and audits the login. With an error it
// may set headers, such as WWW-Authenticate; the error's text goes to the client.
type Authenticator func(http.ResponseWriter, *http.Request) (Caller, error)

// ErrUnavailable marks an Authenticator's error as no fault of the credentials.
var ErrUnavailable = errors.New("logins cannot be checked now")

// Anonymously is the Authenticator of a server without authentication.
func (g *Guard) Anonymously(_ http.ResponseWriter, r *http.Request) (Caller, error) {
	return g.Caller(Anonymous, RemoteHost(r)), nil
}

// RemoteHost returns the IP address that a request came from.
func RemoteHost(r *http.Request) string {
	host, _, _ := net.SplitHostPort(r.RemoteAddr)
	return host
}

// Mux serves the routes of an HTTP port. It takes none that does not say what it needs.
type Mux struct {
	http.Handler
	mux          *http.ServeMux
	authenticate Authenticator

	mu       sync.Mutex
	patterns []string
}

// NewMux returns a Mux with no route.
func NewMux(authenticate Authenticator) *Mux {
	mux := http.NewServeMux()
	// A web page must not change things with its visitor's login, or on its visitor's loopback.
	return &Mux{Handler: http.NewCrossOriginProtection().Handler(mux), mux: mux, authenticate: authenticate}
}

// Unguarded serves an API as a server without authentication does.
func Unguarded(api API) http.Handler {
	m := NewMux(NewGuard(Config{}).Anonymously)
	m.Add(api)
	return m
}

// Add starts to serve an API. It may be called at any time.
func (m *Mux) Add(api API) {
	if api.Refuse == nil {
		api.Refuse = func(w http.ResponseWriter, status int, message string) { http.Error(w, message, status) }
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, route := range api.Routes {
		handler := route.Handler
		if route.Needs.check != nil {
			handler = m.guarded(route, api.Refuse)
		} else if !route.Needs.public {
			panic("the route " + route.Pattern + " does not say what it needs")
		}
		m.patterns = append(m.patterns, route.Pattern)
		m.mux.Handle(route.Pattern, handler)
		open := slices.ContainsFunc([]string{"/", "{$}", "...}"}, func(end string) bool { return strings.HasSuffix(route.Pattern, end) })
		if api.TrailingSlash && !open {
			m.mux.Handle(route.Pattern+"/{$}", handler)
		}
	}
}

// Patterns lists the routes, in order.
func (m *Mux) Patterns() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Sorted(slices.Values(m.patterns))
}

func (m *Mux) guarded(route Route, refuse func(http.ResponseWriter, int, string)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		caller, err := m.authenticate(w, r)
		if errors.Is(err, ErrUnavailable) {
			refuse(w, http.StatusServiceUnavailable, err.Error())
			return
		} else if err != nil {
			refuse(w, http.StatusUnauthorized, err.Error())
			return
		}
		// The query is left out: it is where careless clients put secrets.
		caller = caller.Requesting(r.Method + " " + r.URL.EscapedPath())
		r = r.WithContext(With(r.Context(), caller))
		if err := route.Needs.check(caller, r); err != nil {
			refuse(w, http.StatusForbidden, err.Error())
			return
		}
		if route.Quiet || r.Method == http.MethodGet || r.Method == http.MethodHead {
			route.Handler.ServeHTTP(w, r)
			return
		}
		reply := &statusWriter{ResponseWriter: w, status: http.StatusOK}
		route.Handler.ServeHTTP(reply, r)
		// After a server's error the change may have been made.
		if reply.status/100 != 4 {
			caller.record(event{Event: "change", Detail: http.StatusText(reply.status)})
		}
	}
}

type statusWriter struct {
	http.ResponseWriter
	status int
}

func (w *statusWriter) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

// Unwrap is for http.ResponseController.
func (w *statusWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
