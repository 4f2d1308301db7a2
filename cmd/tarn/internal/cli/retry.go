package cli

import (
	"context"
	"net/http"
	"time"

	"github.com/tarn/tarn/internal/api"
	"github.com/tarn/tarn/internal/retry"
)

// Patience lets a stream of requests outlast a broker's restart.
type Patience struct {
	// For is how long one request is repeated.
	For time.Duration
	// reached is set by the first answer. Before it, a wrong address is likelier than an outage.
	reached bool
}

// do repeats a call, which must be safe to repeat, while it fails for a passing cause.
func (p *Patience) do(ctx context.Context, call func() error) error {
	for deadline, pause := time.Now().Add(p.For), retry.New(); ; {
		err := call()
		status := api.StatusOf(err)
		passing := status == http.StatusTooManyRequests || status >= http.StatusBadGateway || status == 0 && p.reached
		if p.reached = p.reached || err == nil || status != 0; err == nil || !passing || time.Now().After(deadline) || pause.Wait(ctx) != nil {
			return err
		}
	}
}
