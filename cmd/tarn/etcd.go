package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/tarn/tarn/metadata/member"
)

func etcdCommand() *cobra.Command {
	var (
		common serverFlags
		cfg    member.Config
	)
	cmd := &cobra.Command{
		Use:   "etcd",
		Short: "Run a member of etcd, for a cluster that has no etcd of its own",
		Long: `Run a member of etcd, for a cluster that has no etcd of its own.

The members are fixed when they first start, which needs all of them. To replace
the disk of one, start it on an empty folder: it joins once the others run.`,
		Example: `  tarn etcd --data-dir /var/lib/tarn-etcd --addr 0.0.0.0:2379 --peer-addr 0.0.0.0:2380 --advertise etcd-0:2380 \
    --peers etcd-0:2380,etcd-1:2380,etcd-2:2380 --etcd etcd-0:2379,etcd-1:2379,etcd-2:2379`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return unlessStopped(cmd.Context(), runEtcd(cmd.Context(), &common, cfg))
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&cfg.Dir, "data-dir", "", "`folder` for the member's data (required)")
	flags.StringVar(&cfg.ClientAddr, "addr", "127.0.0.1:2379", "`IP:PORT` to serve clients on")
	flags.StringVar(&cfg.PeerAddr, "peer-addr", "127.0.0.1:2380", "`IP:PORT` to serve the other members on")
	flags.StringVar(&cfg.Advertise, "advertise", "", "`HOST:PORT` at which the other members reach this one (default: --peer-addr)")
	flags.StringSliceVar(&cfg.Peers, "peers", nil, "every member's --advertise, as `HOST:PORT,...` (default: this member alone)")
	flags.StringSliceVar(&cfg.Endpoints, "etcd", nil, "where clients reach the members, as `HOST:PORT,...`; required with --peers")
	flags.StringVar(&cfg.CA, "etcd-ca", "", "`file` of the CA whose certificates clients and members must show")
	flags.StringVar(&cfg.Cert, "etcd-cert", "", "`file` of this member's certificate, for use as server and as client")
	flags.StringVar(&cfg.Key, "etcd-key", "", "`file` of its key")
	common.register(flags, "127.0.0.1:8084", "info")
	return cmd
}

func runEtcd(ctx context.Context, common *serverFlags, cfg member.Config) error {
	if err := tidyMember(&cfg); err != nil {
		return err
	}
	srv, err := common.start()
	if err != nil {
		return err
	}
	defer srv.close()
	cfg.Logger, cfg.Registerer = srv.log, srv.metrics
	m, err := member.Start(ctx, cfg)
	if err != nil {
		return err
	}
	for _, addr := range []string{cfg.ClientAddr, cfg.PeerAddr} {
		if bound, err := net.ResolveTCPAddr("tcp", addr); err == nil && cfg.Cert == "" {
			warnOpen(srv.log, bound, "read and change all of the cluster's metadata", "--etcd-cert, --etcd-key and --etcd-ca, here and on every other process")
		}
	}
	srv.setReady(m.Ready)
	srv.log.Info("etcd member started", zap.String("addr", cfg.Advertise), zap.Int("members", len(cfg.Peers)))
	return m.Run(ctx)
}

func tidyMember(cfg *member.Config) (err error) {
	for _, text := range []*string{&cfg.Dir, &cfg.ClientAddr, &cfg.PeerAddr, &cfg.Advertise, &cfg.CA, &cfg.Cert, &cfg.Key} {
		*text = strings.TrimSpace(*text)
	}
	if cfg.Dir == "" {
		return errors.New("--data-dir is required")
	}
	if cfg.Advertise = strings.ToLower(cfg.Advertise); cfg.Advertise == "" {
		cfg.Advertise = cfg.PeerAddr
	}
	if len(cfg.Peers) == 0 {
		cfg.Peers = []string{cfg.Advertise}
	}
	if cfg.Peers, err = memberAddrs("peers", cfg.Peers); err != nil {
		return err
	}
	if cfg.Endpoints, err = memberAddrs("etcd", cfg.Endpoints); err == nil && len(cfg.Endpoints) == 0 && len(cfg.Peers) > 1 {
		return errors.New("--etcd is required with --peers: a member on an empty disk asks there for its place")
	}
	return err
}

func memberAddrs(flag string, list []string) (addrs []string, _ error) {
	for _, text := range list {
		addr := strings.ToLower(strings.TrimSpace(text))
		if addr == "" {
			continue
		}
		if host, port, err := net.SplitHostPort(addr); err != nil || host == "" || port == "" {
			return nil, fmt.Errorf("--%s: %q is not HOST:PORT", flag, text)
		}
		addrs = append(addrs, addr)
	}
	return addrs, nil
}
