package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/spf13/cobra"

	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/metadata"
	"github.com/tarn/tarn/metadata/embedded"
	"github.com/tarn/tarn/wal"
)

const devWALCapacity = 512 * limits.MiB

// dev is `tarn dev`: a whole cluster in one process.
type dev struct {
	brokerNode
	dir  string
	demo bool
}

func devCommand() *cobra.Command {
	var d dev
	cmd := &cobra.Command{
		Use:     "dev",
		Short:   "Run all of Tarn in one process: etcd, a WAL node, a broker, and a folder as the bucket",
		Example: "  tarn dev --demo\n  tarn dev --bucket s3://streams/dev --s3-endpoint http://127.0.0.1:9000",
		Args:    d.common.logins.args,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return unlessStopped(cmd.Context(), d.run(cmd.Context(), cmd.OutOrStdout()))
		},
	}
	flags := cmd.Flags()
	d.register(flags, "warn", 5*time.Second)
	flags.StringVar(&d.dir, "data-dir", "tarn-data", "`folder` for etcd, the WAL and, without --bucket, the bucket")
	flags.BoolVar(&d.demo, "demo", false, "feed a sample table topic, and print the table's row count")
	flags.BoolVar(&d.common.logins.unsignedTokens, "unsigned-tokens", false, "take any JWT with no signature for a login, as Kafka does in development")
	d.cfg.Identity.NodeID = 1
	return cmd
}

func (d *dev) run(ctx context.Context, out io.Writer) error {
	lock, err := d.lockDir()
	if err != nil {
		return err
	}
	defer func() { _ = lock.Unlock() }() // the lock ends with the process in any case
	if strings.TrimSpace(d.bucket.URL) == "" {
		d.bucket.URL = "file://" + filepath.Join(d.dir, "bucket")
	}
	if err := d.open(ctx); err != nil {
		return err
	}
	defer d.close()

	etcd, err := embedded.Start(ctx, filepath.Join(d.dir, "etcd"))
	if err != nil {
		return err
	}
	defer etcd.Close()
	store, err := etcd.Open(ctx, metadata.Config{Objects: d.cfg.Objects, Logger: d.srv.log, Registerer: d.srv.metrics})
	if err != nil {
		return err
	}
	defer store.Close()
	if _, err := d.claim(ctx, store, 1); err != nil {
		return err
	}
	// The folder's lock proves that earlier runs are dead, so no lease need run out.
	if err := store.FenceAll(ctx); err != nil {
		return err
	}

	if err := d.srv.follow(ctx, store, d.cfg.Objects); err != nil {
		return err
	}
	// With logins on, the WAL's port must not be a way round them for this machine's other users.
	if d.srv.guard.Enforces() {
		own, err := d.srv.logins.PeerTLS()
		if err != nil {
			return err
		}
		d.cfg.WALTLS = own.Clone
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	node, err := wal.StartNode(ctx, wal.NodeConfig{
		Store: store, Dir: filepath.Join(d.dir, "wal"), Listener: listener, TLS: d.cfg.WALTLS, Capacity: devWALCapacity,
		Logger: d.srv.log, Registerer: d.srv.metrics,
	})
	if err != nil {
		return err
	}
	defer func() { _ = node.Close() }() // a failure only makes the next start an unclean one

	return d.serve(ctx, store, func(ctx context.Context) error {
		d.greet(out)
		if d.demo {
			if err := runDemo(ctx, out, d.kafkaClient(), d.srv.client(), d.srv.url()); err != nil {
				return err
			}
		}
		select {
		case <-node.Done():
			return node.Err()
		case <-ctx.Done():
			return nil
		}
	})
}

func (d *dev) lockDir() (lock *flock.Flock, err error) {
	if d.dir, err = filepath.Abs(strings.TrimSpace(d.dir)); err == nil {
		err = os.MkdirAll(d.dir, 0o750)
	}
	if err != nil {
		return nil, fmt.Errorf("--data-dir: %w", err)
	}
	lock = flock.New(filepath.Join(d.dir, "lock"))
	if locked, err := lock.TryLock(); err != nil {
		return nil, fmt.Errorf("--data-dir: %w", err)
	} else if !locked {
		return nil, fmt.Errorf("data folder %s is already in use by another tarn: stop that one, or choose another --data-dir", d.dir)
	}
	return lock, nil
}
