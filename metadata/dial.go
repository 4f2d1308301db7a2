package metadata

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"

	"github.com/tarn/tarn/internal/certs"
	"github.com/tarn/tarn/internal/retry"
)

// dial returns at once, unless it has a user to log in as: then it waits for etcd.
func dial(ctx context.Context, cfg Config) (*clientv3.Client, error) {
	// gRPC's own backoff grows to two minutes, which would outlast the outage.
	pacing := backoff.DefaultConfig
	pacing.BaseDelay, pacing.MaxDelay = 100*time.Millisecond, time.Second
	config := clientv3.Config{
		Endpoints:            cfg.Endpoints,
		DialKeepAliveTime:    10 * time.Second,
		DialKeepAliveTimeout: callTimeout,
		DialOptions:          []grpc.DialOption{grpc.WithConnectParams(grpc.ConnectParams{Backoff: pacing, MinConnectTimeout: callTimeout})},
		Logger:               zap.NewNop(),
	}
	if cfg.TLS != nil {
		config.DialOptions = append(config.DialOptions,
			grpc.WithTransportCredentials(&currentTLS{TransportCredentials: credentials.NewTLS(nil), source: cfg.TLS, log: cfg.Logger}))
	}
	if cfg.User != "" {
		config.Username, config.Password, config.DialTimeout = cfg.User, cfg.Password(), callTimeout
		config.DialOptions = append(config.DialOptions, grpc.WithChainUnaryInterceptor(currentPassword(cfg.Password)))
	}
	for pause := retry.New(); ; {
		client, err := clientv3.New(config)
		if err == nil {
			return client, nil
		}
		err = fmt.Errorf("etcd at %s: %w", strings.Join(cfg.Endpoints, ","), err)
		if cfg.User == "" || errors.Is(err, rpctypes.ErrAuthFailed) || pause.Wait(ctx) != nil {
			return nil, err
		}
		cfg.Logger.Warn("waiting for etcd", zap.Error(err))
	}
}

// currentTLS makes each connection with the files as they are then.
type currentTLS struct {
	credentials.TransportCredentials
	source certs.Source
	log    *zap.Logger
	// complained is when a failure was last logged, in Unix seconds.
	complained atomic.Int64
}

func (c *currentTLS) Clone() credentials.TransportCredentials { return c }

func (c *currentTLS) ClientHandshake(ctx context.Context, authority string, socket net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, info, err := credentials.NewTLS(c.source()).ClientHandshake(ctx, authority, socket)
	// etcd's client would report this only as a timeout.
	if now := time.Now().Unix(); err != nil && now-c.complained.Load() >= 10 {
		c.complained.Store(now)
		c.log.Warn("cannot begin TLS with etcd", zap.String("member", authority), zap.Error(err))
	}
	return conn, info, err
}

// currentPassword replaces the password that etcd's client keeps for life, each time it logs in.
func currentPassword(password func() string) grpc.UnaryClientInterceptor {
	return func(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		if login, ok := req.(*etcdserverpb.AuthenticateRequest); ok {
			login.Password = password()
		}
		return invoke(ctx, method, req, reply, conn, opts...)
	}
}
