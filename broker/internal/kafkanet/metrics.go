package kafkanet

import (
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type metrics struct {
	requests, errors, refused *prometheus.CounterVec
	seconds                   *prometheus.HistogramVec
	// byKey spares each request the look-up of its labels.
	byKey [kmsg.MaxKey + 1]atomic.Pointer[apiMetrics]
}

type apiMetrics struct {
	requests prometheus.Counter
	seconds  prometheus.Observer
}

func newMetrics(reg prometheus.Registerer, connections func() float64) *metrics {
	with := promauto.With(reg)
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "tarn_kafka_connections", Help: "Open connections of Kafka clients."}, connections)
	return &metrics{
		requests: with.NewCounterVec(prometheus.CounterOpts{
			Name: "tarn_kafka_requests_total", Help: "Kafka requests that were answered.",
		}, []string{"api"}),
		seconds: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "tarn_kafka_request_seconds", Help: "Time from a request's arrival to its answer, long polls included.",
			Buckets: []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10},
		}, []string{"api"}),
		errors: with.NewCounterVec(prometheus.CounterOpts{
			Name: "tarn_kafka_errors_total", Help: "Answers that held an error, once for each kind of error in them.",
		}, []string{"api", "error"}),
		refused: with.NewCounterVec(prometheus.CounterOpts{
			Name: "tarn_kafka_connections_refused_total", Help: "Connections closed for passing a limit, by its name, or for a malformed request.",
		}, []string{"reason"}),
	}
}

func (m *metrics) observe(resp kmsg.Response, took time.Duration) {
	name, api := kmsg.NameForKey(resp.Key()), m.byKey[resp.Key()].Load()
	if api == nil {
		api = &apiMetrics{m.requests.WithLabelValues(name), m.seconds.WithLabelValues(name)}
		m.byKey[resp.Key()].Store(api)
	}
	api.requests.Inc()
	api.seconds.Observe(took.Seconds())
	for _, code := range errorCodes(resp) {
		m.errors.WithLabelValues(name, kerr.TypedErrorForCode(code).Message).Inc()
	}
}

// codeSet holds distinct error codes.
type codeSet []int16

func (s *codeSet) add(code int16) {
	if code != 0 && !slices.Contains(*s, code) {
		*s = append(*s, code)
	}
}

func errorCodes(resp kmsg.Response) (codes codeSet) {
	switch resp := resp.(type) {
	case *kmsg.ProduceResponse:
		for i := range resp.Topics {
			for j := range resp.Topics[i].Partitions {
				codes.add(resp.Topics[i].Partitions[j].ErrorCode)
			}
		}
	case *kmsg.FetchResponse:
		codes.add(resp.ErrorCode)
		for i := range resp.Topics {
			for j := range resp.Topics[i].Partitions {
				codes.add(resp.Topics[i].Partitions[j].ErrorCode)
			}
		}
	default: // off the data path, reflection is fast enough
		codes.search(reflect.ValueOf(resp).Elem())
	}
	return codes
}

func (s *codeSet) search(v reflect.Value) {
	for i := range v.NumField() {
		switch f := v.Field(i); {
		case f.Kind() == reflect.Int16 && v.Type().Field(i).Name == "ErrorCode":
			s.add(int16(f.Int()))
		case f.Kind() == reflect.Slice && f.Type().Elem().Kind() == reflect.Struct:
			for j := range f.Len() {
				s.search(f.Index(j))
			}
		}
	}
}
