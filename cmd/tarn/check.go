package main

import (
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/tarn/tarn/cmd/tarn/internal/cli"
	"github.com/tarn/tarn/cmd/tarn/internal/preflight"
)

func checkCommand() *cobra.Command {
	var role brokerRole
	var output remote
	var wait time.Duration
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Try etcd, the bucket, the WAL and the catalog with a broker's flags",
		Long: `Try etcd, the bucket, the WAL and the catalog with a broker's flags, and say what to mend.

It only reads, and takes no port, so it may run beside a broker. The exit status is 2
if a broker would refuse the flags, and 3 if a step fails.`,
		Example: "  tarn check --etcd etcd-0:2379 --bucket s3://streams/tarn\n  tarn check --config broker.yaml --json",
		Args:    role.node.common.logins.args,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := role.preflight(wait)
			if err != nil {
				return &cli.ExitError{Status: cli.ExitUsage, Err: err}
			}
			results := preflight.Run(cmd.Context(), cfg)
			var failed []string
			for _, result := range results {
				if result.State == preflight.Failed {
					failed = append(failed, result.Name)
				}
			}
			if err := output.print(cmd, results, func(t *cli.Table) { t.Results(results) }); err != nil || len(failed) == 0 {
				return err
			}
			return cli.Problemf("the check failed for: %s", strings.Join(failed, ", "))
		},
	}
	role.register(cmd.Flags())
	cmd.Flags().DurationVar(&wait, "check-timeout", 10*time.Second, "how long each step may take")
	cmd.Flags().BoolVar(&output.json, "json", false, "print JSON")
	return cmd
}

// preflight reads the flags as a broker does, and the files that they name.
func (r *brokerRole) preflight(wait time.Duration) (cfg preflight.Config, err error) {
	node, log := &r.node, zap.NewNop()
	cfg = preflight.Config{Bucket: node.bucket, WALFixed: trim(r.walMode) != "", Wait: wait}
	if cfg.WALCopies, err = r.check(); err != nil {
		return cfg, err
	}
	if err := node.check(); err != nil {
		return cfg, err
	}
	addr, err := net.ResolveTCPAddr("tcp", trim(node.kafkaAddr))
	if err != nil {
		return cfg, fmt.Errorf("--kafka-addr: %w", err)
	}
	addr.Port = max(addr.Port, 1) // 0 stands for any port, which only binding would tell
	if _, _, err := advertised(node.advertise, addr); err != nil {
		return cfg, err
	}
	if node.common.logins.listeners, err = parseListeners(node.listeners); err != nil {
		return cfg, err
	}
	node.common.logins.audit.to = "off" // opening it would make its file
	if err := node.common.secure(&server{log: log, metrics: prometheus.NewRegistry()}); err != nil {
		return cfg, err
	}
	if cfg.Etcd, err = r.etcd.config(log); err != nil {
		return cfg, err
	}
	if cfg.WALTLS, err = node.walTLS.open(log); err != nil {
		return cfg, err
	}
	cfg.Catalog, err = node.tables.catalog.open(log, node.bucket)
	return cfg, err
}
