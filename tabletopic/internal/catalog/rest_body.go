package catalog

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/tarn/tarn/internal/limits"
)

// inTurn bounds the memory that requests with bodies take together.
func inTurn(turns chan struct{}, next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		select {
		case turns <- struct{}{}:
			defer func() { <-turns }()
		case <-r.Context().Done():
			w.WriteHeader(http.StatusRequestTimeout) // or the audit log would take it for a change
			return
		}
		// Neither a slow sender nor a slow reader may keep its turn. Only a test's recorder has no deadlines.
		connection := http.NewResponseController(w)
		_ = connection.SetReadDeadline(time.Now().Add(limits.CatalogRequestTime))
		_ = connection.SetWriteDeadline(time.Now().Add(2 * limits.CatalogRequestTime))
		next.ServeHTTP(w, r)
	}
}

func decode(r *http.Request, into any) error {
	body, err := io.ReadAll(io.LimitReader(r.Body, limits.CatalogRequest+1))
	switch {
	case len(body) > limits.CatalogRequest:
		return fmt.Errorf("%w of %d bytes", errTooLarge, limits.CatalogRequest)
	case tooDeep(body):
		return fmt.Errorf("%w of %d levels of nesting", errTooLarge, limits.CatalogRequestDepth)
	case err == nil:
		err = json.Unmarshal(body, into)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", errInvalid, err)
	}
	return nil
}

func tooDeep(text []byte) bool {
	tokens := json.NewDecoder(bytes.NewReader(text))
	tokens.UseNumber()
	for depth := 0; depth <= limits.CatalogRequestDepth; {
		switch token, err := tokens.Token(); {
		case err != nil:
			return false // its end, or a mistake that decoding names
		case token == json.Delim('{') || token == json.Delim('['):
			depth++
		case token == json.Delim('}') || token == json.Delim(']'):
			depth--
		}
	}
	return true
}
