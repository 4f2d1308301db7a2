package broker

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/broker/internal/kafkanet"
	"github.com/tarn/tarn/internal/access"
	"github.com/tarn/tarn/internal/quota"
)

// starveAfter is the wait past which a Fetch gets no records. Up to it, the
// connections that share a quota take turns; past it, one that connects again
// to escape its muting gains nothing.
const starveAfter = 10 * time.Second

// quotas meters a broker's clients.
type quotas struct {
	meters    *quota.Meters
	throttled *prometheus.CounterVec
}

func newQuotas(reg prometheus.Registerer) *quotas {
	return &quotas{quota.NewMeters(), promauto.With(reg).NewCounterVec(prometheus.CounterOpts{
		Name: "tarn_kafka_throttle_seconds_total", Help: "Time that connections were told to wait, by the quota that they passed.",
	}, []string{"quota"})}
}

// allowance is the quota that applies to one request.
type allowance struct {
	*quotas
	quota.Share
	direction quota.Direction
}

func (r *run) allowance(c *call, d quota.Direction) allowance {
	a := allowance{quotas: r.broker.quotas, direction: d}
	if caller := access.From(c); !caller.IsPeer() {
		a.Share = r.store.Quota(d, caller.User(), c.clientID)
	}
	return a
}

// owed is how long the client should wait for what it has used already.
func (a allowance) owed() time.Duration { return a.meters.Charge(a.Share, 0, time.Now()) }

// spend counts bytes, and returns how long the client must wait.
func (a allowance) spend(bytes int) time.Duration {
	wait := a.meters.Charge(a.Share, bytes, time.Now())
	if wait > 0 {
		a.throttled.WithLabelValues(quota.Keys[a.direction]).Add(wait.Seconds())
	}
	return wait
}

// throttled tells a client to wait, and mutes its connection in case it does not (KIP-219).
func throttled(reply kafkanet.Reply, wait time.Duration) kafkanet.Reply {
	if wait <= 0 {
		return reply
	}
	if body, ok := reply.Body.(kmsg.SetThrottleResponse); ok {
		body.SetThrottle(int32(wait.Milliseconds()))
	}
	reply.Mute = wait
	return reply
}
