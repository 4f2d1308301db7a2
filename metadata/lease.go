package metadata

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
)

func (w *Writer) grant(ctx context.Context) (clientv3.LeaseID, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	lease, err := w.store.client.Grant(ctx, int64(math.Ceil(w.ttl.Seconds())))
	if err != nil {
		return 0, fmt.Errorf("get a lease from etcd: %w", err)
	}
	return lease.ID, nil
}

// keepAlive renews the lease. Losing it is no fault: unless somebody has fenced
// the writer meanwhile, it takes a new one and goes on.
func (w *Writer) keepAlive(ctx context.Context) {
	renew := time.NewTicker(w.ttl / 5)
	defer renew.Stop()
	for failing := false; ; {
		changed := w.store.Changed()
		if me, _ := w.store.WriterInfo(w.id); !me.Alive && !me.Fenced && w.revive(ctx) == nil {
			continue
		}
		select {
		case <-changed:
		case <-renew.C:
			err := w.renew(ctx)
			if err != nil && !failing && ctx.Err() == nil && !errors.Is(err, ErrFenced) {
				w.store.log.Warn("cannot renew the lease in etcd", zap.Error(err))
			}
			failing = err != nil
		case <-w.done:
			return
		case <-ctx.Done():
			return
		}
	}
}

func (w *Writer) renew(ctx context.Context) error {
	w.mu.Lock()
	lease := w.lease
	w.mu.Unlock()
	callCtx, cancel := context.WithTimeout(ctx, w.ttl/2)
	defer cancel()
	_, err := w.store.client.KeepAliveOnce(callCtx, lease)
	if errors.Is(err, rpctypes.ErrLeaseNotFound) {
		return w.revive(ctx)
	}
	return err
}

func (w *Writer) revive(ctx context.Context) error {
	lease, err := w.grant(ctx)
	if err != nil {
		return err
	}
	w.mu.Lock()
	w.lease, w.revivedAt = lease, time.Now()
	w.mu.Unlock()
	return w.UpdateStatus(ctx, func(*Status) {})
}

// RevivedAt returns when the writer last had to take a new lease.
func (w *Writer) RevivedAt() time.Time {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.revivedAt
}

// UpdateStatus changes what the writer says of itself.
func (w *Writer) UpdateStatus(ctx context.Context, change func(*Status)) error {
	w.mu.Lock()
	change(&w.status)
	put := putJSON(aliveKey(w.id), w.status, clientv3.WithLease(w.lease))
	w.mu.Unlock()
	return w.apply(ctx, "status", nil, nil, put)
}

func (w *Writer) watchFence(ctx context.Context) {
	for {
		changed := w.store.Changed()
		if me, _ := w.store.WriterInfo(w.id); me.Fenced {
			w.fence()
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}
