package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/tarn/tarn/internal/limits"
)

const (
	// progressBeat is how often a long request says how far it has come.
	progressBeat = time.Second / 2
	// silence is how long either end waits for the other, once the reply is due.
	silence = time.Minute
)

// Progress is how far a stage of a long request has come. Total is 0 if there is nothing to count.
type Progress struct {
	Stage string `json:"stage"`
	Done  int64  `json:"done"`
	Total int64  `json:"total"`
}

// event is one line of a long request's reply. The last has no Progress.
type event[Result any] struct {
	Progress *Progress `json:"progress,omitempty"`
	Result   Result    `json:"result,omitempty"`
	Error    string    `json:"error,omitempty"`
}

// LongHandler answers with lines of JSON: its latest progress at every beat,
// then its result or its error. An error before the first line is sent as a
// Handler's is. The function that it gets is cheap, and safe for concurrent use.
type LongHandler func(*http.Request, func(Progress)) (any, error)

func (h LongHandler) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	var latest atomic.Pointer[Progress]
	started, control := false, http.NewResponseController(w)
	send := func(e event[any]) {
		if !started {
			started = true
			w.Header().Set("Content-Type", "application/x-ndjson")
			w.Header().Set("X-Content-Type-Options", "nosniff")
			w.Header().Set("Cache-Control", "no-store")
		}
		// A failure means that the client has gone, which ends the request's context.
		_ = control.SetWriteDeadline(time.Now().Add(silence))
		_ = json.NewEncoder(w).Encode(e)
		_ = control.Flush()
	}

	done, quiet := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(quiet)
		for beats := time.Tick(progressBeat); ; {
			select {
			case <-done:
				return
			case <-beats:
				if p := latest.Load(); p != nil {
					send(event[any]{Progress: p})
				}
			}
		}
	}()
	result, err := func() (any, error) {
		defer func() { close(done); <-quiet }()
		return h(req, func(p Progress) { latest.Store(&p) })
	}()

	switch {
	case err == nil:
		send(event[any]{Result: result})
	case started:
		send(event[any]{Error: err.Error()})
	default:
		Handler(func(*http.Request) (any, error) { return nil, err }).ServeHTTP(w, req)
	}
}

// ErrBrokenOff means that a long request had begun, and its outcome is unknown.
var ErrBrokenOff = errors.New("no result came")

// Follow posts in to a LongHandler, and reads its result into out. It waits for
// as long as the server keeps telling its progress.
func (c *Client) Follow(ctx context.Context, path string, in, out any, progress func(Progress)) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(silence, func() { cancel(errors.New("it has fallen silent")) })
	defer watchdog.Stop()

	req, err := c.request(ctx, http.MethodPost, path, in)
	if err != nil {
		return err
	}
	patient := *c.http
	patient.Timeout = 0
	resp, err := patient.Do(req)
	if err != nil {
		return c.unreachable(err)
	}
	defer resp.Body.Close()
	body := &io.LimitedReader{R: resp.Body, N: limits.APIReplyBytes}
	if resp.StatusCode/100 != 2 {
		said, _ := io.ReadAll(body) // the status alone will do
		return &Error{Status: resp.StatusCode, Message: c.refusal(resp, said)}
	}
	for lines := json.NewDecoder(body); ; body.N = limits.APIReplyBytes {
		var e event[json.RawMessage]
		switch err := lines.Decode(&e); {
		case err != nil:
			return fmt.Errorf("%w from %s: %w", ErrBrokenOff, c.cfg.Server, cmp.Or(context.Cause(ctx), err))
		case e.Error != "":
			return errors.New(e.Error)
		case e.Progress == nil:
			return json.Unmarshal(e.Result, out)
		}
		watchdog.Reset(silence)
		progress(*e.Progress)
	}
}
