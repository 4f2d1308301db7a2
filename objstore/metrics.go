package objstore

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// WithMetrics counts the calls to b, and their bytes, failures and time, by operation.
func WithMetrics(b Bucket, registerer prometheus.Registerer) Bucket {
	factory, labels := promauto.With(registerer), []string{"op"}
	counter := func(name, help string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	requests := counter("tarn_bucket_requests_total", "Calls to the bucket.")
	bytes := counter("tarn_bucket_bytes_total", "Bytes written to the bucket and read from it.")
	failures := counter("tarn_bucket_errors_total", "Calls to the bucket that failed. An absent object is no failure.")
	seconds := factory.NewHistogramVec(prometheus.HistogramOpts{
		Name: "tarn_bucket_request_seconds", Help: "How long calls to the bucket took.",
		Buckets: prometheus.ExponentialBuckets(0.001, 4, 9),
	}, labels)
	op := func(name string) meter {
		return meter{requests.WithLabelValues(name), bytes.WithLabelValues(name), failures.WithLabelValues(name), seconds.WithLabelValues(name)}
	}
	return &metered{b, op("put"), op("get"), op("list"), op("delete"), op("abort")}
}

type meter struct {
	requests, bytes, failures prometheus.Counter
	seconds                   prometheus.Observer
}

func (m *meter) record(start time.Time, bytes int64, err error) {
	m.requests.Inc()
	m.seconds.Observe(time.Since(start).Seconds())
	if err == nil {
		m.bytes.Add(float64(bytes))
	} else if !errors.Is(err, ErrNotFound) && !errors.Is(err, context.Canceled) {
		m.failures.Inc()
	}
}

type metered struct {
	Bucket
	put, get, list, delete, abort meter
}

func (m *metered) Put(ctx context.Context, name string, parts ...[]byte) error {
	start := time.Now()
	err := m.Bucket.Put(ctx, name, parts...)
	m.put.record(start, totalSize(parts), err)
	return err
}

func (m *metered) Get(ctx context.Context, name string, pos, length int64) ([]byte, error) {
	start := time.Now()
	data, err := m.Bucket.Get(ctx, name, pos, length)
	m.get.record(start, int64(len(data)), err)
	return data, err
}

func (m *metered) List(ctx context.Context, prefix string, fn func(Info) error) error {
	start := time.Now()
	var stop error
	err := m.Bucket.List(ctx, prefix, func(info Info) error {
		stop = fn(info)
		return stop
	})
	if stop != nil { // the caller's doing, not the bucket's
		m.list.record(start, 0, nil)
	} else {
		m.list.record(start, 0, err)
	}
	return err
}

func (m *metered) Delete(ctx context.Context, name string) error {
	start := time.Now()
	err := m.Bucket.Delete(ctx, name)
	m.delete.record(start, 0, err)
	return err
}

func (m *metered) AbortUploads(ctx context.Context, prefix string, abandoned func(string) bool) error {
	start := time.Now()
	err := m.Bucket.AbortUploads(ctx, prefix, abandoned)
	m.abort.record(start, 0, err)
	return err
}
