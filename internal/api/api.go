// Package api is Tarn's own HTTP API as both its ends see it: the JSON of
// requests and replies, and a client. docs/cli.md lists the routes.
package api

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
)

// Root is where the API lives on a broker's HTTP port.
const Root = "/api/v1"

// Path joins segments under Root. Each stays one segment, whatever it holds.
func Path(segments ...string) string {
	var path strings.Builder
	path.WriteString(Root)
	for _, s := range segments {
		path.WriteString("/" + Segment(s))
	}
	return path.String()
}

// Segment escapes a name for a URL's path.
func Segment(name string) string {
	if name == "." || name == ".." {
		return strings.Repeat("%2E", len(name))
	}
	return url.PathEscape(name)
}

// Error is the body of every reply that is not a success.
type Error struct {
	Status  int    `json:"-"`
	Message string `json:"error"`
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an *Error with an HTTP status.
func Errorf(status int, format string, args ...any) error {
	return &Error{Status: status, Message: fmt.Sprintf(format, args...)}
}

// StatusOf returns the HTTP status that err stands for, or 0 if it is no *Error.
func StatusOf(err error) int {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Status
	}
	return 0
}

// Handler answers with a value as JSON, or with an error. One that is no
// *Error is taken for an outage, and sent as 503.
type Handler func(*http.Request) (any, error)

func (h Handler) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	if body, err := h(req); err != nil {
		Refuse(w, cmp.Or(StatusOf(err), http.StatusServiceUnavailable), err.Error())
	} else {
		reply(w, http.StatusOK, body)
	}
}

// Refuse answers with an Error.
func Refuse(w http.ResponseWriter, status int, message string) {
	reply(w, status, &Error{Message: message})
}

func reply(w http.ResponseWriter, status int, body any) {
	header := w.Header()
	header.Set("Content-Type", "application/json")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // a failure means that the client has gone
}
