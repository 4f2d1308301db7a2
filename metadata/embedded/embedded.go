// Package embedded runs a one-member etcd inside the process, for `tarn dev`.
// It listens on no port.
package embedded

import (
	"context"
	"fmt"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.uber.org/zap"

	"github.com/tarn/tarn/metadata"
)

// Etcd is a running etcd.
type Etcd struct{ etcd *embed.Etcd }

// Start runs etcd on the folder, and returns once it serves.
func Start(ctx context.Context, dir string) (*Etcd, error) {
	cfg := embed.NewConfig()
	cfg.Dir = dir
	cfg.ListenPeerUrls, cfg.ListenClientUrls = nil, nil
	// A lone member has nobody to wait for before it elects itself.
	cfg.TickMs, cfg.ElectionMs = 10, 100
	cfg.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	etcd, err := embed.StartEtcd(cfg)
	if err != nil {
		return nil, fmt.Errorf("start etcd in %s: %w", dir, err)
	}
	select {
	case <-etcd.Server.ReadyNotify():
		return &Etcd{etcd}, nil
	case <-ctx.Done():
		etcd.Close()
		return nil, ctx.Err()
	}
}

// Open returns a store on this etcd, whatever cfg says of endpoints.
func (e *Etcd) Open(ctx context.Context, cfg metadata.Config) (*metadata.Store, error) {
	cfg.Client = e.Client()
	return metadata.Open(ctx, cfg)
}

// Client returns a new client.
func (e *Etcd) Client() *clientv3.Client { return v3client.New(e.etcd.Server) }

// Close stops etcd. Close its stores first.
func (e *Etcd) Close() { e.etcd.Close() }
