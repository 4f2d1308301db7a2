package registry

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/tarn/tarn/internal/limits"
)

const contentType = "application/vnd.schemaregistry.v1+json"

// endpoint returns the value to send as JSON, or a bareText.
type endpoint func(context.Context, *request) (any, error)

// bareText is a schema sent as it is.
type bareText string

func (r *Registry) serve(fn endpoint) http.HandlerFunc {
	return func(w http.ResponseWriter, raw *http.Request) {
		ctx, cancel := context.WithTimeout(raw.Context(), requestTimeout)
		defer cancel()
		if raw.ContentLength < 0 || raw.ContentLength > limits.RegistrySmallRequestBytes {
			select {
			case r.large <- struct{}{}:
				defer func() { <-r.large }()
			case <-ctx.Done():
				writeRefusal(w, &refusal{codeStore, "The registry is busy with other large requests (the limit RegistryLargeRequests)."})
				return
			}
			// A slow reader must not keep its turn. The call fails only on a closed connection.
			_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(limits.HTTPRequestTransfer + requestTimeout))
		}
		raw.Body = http.MaxBytesReader(w, raw.Body, limits.SchemaTotalBytes)
		req := &request{Request: raw, subject: raw.PathValue("subject")}
		var body any
		var err error
		if req.subject != global {
			err = checkSubject(req.subject)
		}
		if err == nil {
			body, err = fn(ctx, req)
		}
		if no, ok := errors.AsType[*refusal](err); ok {
			writeRefusal(w, no)
		} else if err != nil {
			r.log.Warn("schema registry request failed", zap.String("request", raw.Pattern), zap.Error(err))
			writeRefusal(w, &refusal{codeStore, err.Error()})
		} else {
			write(w, http.StatusOK, body)
		}
	}
}

func writeRefusal(w http.ResponseWriter, no *refusal) { write(w, no.status(), no) }

// write ignores errors, which can only mean that the client has gone.
func write(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	if text, ok := body.(bareText); ok {
		_, _ = io.WriteString(w, string(text))
		return
	}
	out := json.NewEncoder(w)
	out.SetEscapeHTML(false)
	_ = out.Encode(body)
}

type request struct {
	*http.Request
	subject string // global where the path has none
}

func (q *request) param(name string) string { return q.URL.Query().Get(name) }

// flag ignores case, because Python's clients send "True".
func (q *request) flag(name string) bool {
	return strings.EqualFold(strings.TrimSpace(q.param(name)), "true")
}

func (q *request) visibility() visibility {
	switch {
	case q.flag("deletedOnly"):
		return deleted
	case q.flag("deleted"):
		return every
	}
	return live
}

func (q *request) version() (int32, error) {
	text := strings.TrimSpace(q.PathValue("version"))
	if strings.EqualFold(text, "latest") || text == "-1" {
		return latest, nil
	}
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil || n < 1 {
		return 0, refuse(codeInvalidVersion, `Version %q is neither a number from 1 to 2147483647 nor "latest".`, text)
	}
	return int32(n), nil
}

func (q *request) decode(into any) error {
	body, err := io.ReadAll(q.Body)
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return refuse(codeTooLarge, "The request is larger than the limit of %d bytes.", limits.SchemaTotalBytes)
	}
	if err == nil {
		err = json.Unmarshal([]byte(strings.TrimPrefix(string(body), "\uFEFF")), into)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field == "schema" {
		return refuse(codeInvalidSchema, `"schema" must be a string that holds the schema's text, not a JSON %s.`, wrong.Value)
	}
	if err != nil {
		return refuse(codeBadRequest, "The request's body is not the JSON expected: %v", err)
	}
	return nil
}

// page applies the offset and limit parameters. Its result is never nil, which
// JSON would spell as null.
func page[T any](q *request, items []T) ([]T, error) {
	bounds := [2]int{0, -1}
	for i, name := range []string{"offset", "limit"} {
		if text := strings.TrimSpace(q.param(name)); text != "" {
			var err error
			if bounds[i], err = strconv.Atoi(text); err != nil {
				return nil, refuse(codeBadRequest, "The %s %q is not a number.", name, text)
			}
		}
	}
	items = items[min(max(bounds[0], 0), len(items)):]
	if bounds[1] >= 0 {
		items = items[:min(bounds[1], len(items))]
	}
	return append([]T{}, items...), nil
}
