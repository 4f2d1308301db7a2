package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/tarn/tarn/broker"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/metadata"
	"github.com/tarn/tarn/metadata/embedded"
	"github.com/tarn/tarn/objstore"
	"github.com/tarn/tarn/wal"
)

// restoreCache is for pages of the index, which is all that a restore reads twice.
const restoreCache = 32 * limits.MiB

// restore is `tarn restore`.
type restore struct {
	etcd   etcdFlag
	walTLS walTLSFlags
	bucket objstore.Config
	dir    string
	asJSON bool
	cfg    broker.RestoreConfig
	log    *zap.Logger
}

func restoreCommand() *cobra.Command {
	var r restore
	cmd := &cobra.Command{
		Use:   "restore",
		Short: "Rebuild a lost etcd from the bucket and the WAL",
		Long: `Rebuild a lost etcd from the bucket and the WAL.

Give it an empty etcd, and leave the WAL nodes running. It seals them, so use it
only when the old etcd is gone for good. Afterwards, start every process again.`,
		Example: "  tarn restore --bucket s3://streams/tarn --etcd etcd-0:2379\n  tarn restore --data-dir tarn-data",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			restored, err := r.run(cmd.Context())
			if restored != nil {
				err = errors.Join(err, r.print(cmd.OutOrStdout(), restored))
			}
			return err
		},
	}
	flags := cmd.Flags()
	r.etcd.register(flags)
	r.walTLS.register(flags)
	bucketFlags(flags, &r.bucket)
	flags.StringVar(&r.dir, "data-dir", "", "the `folder` of a stopped tarn dev, in place of --etcd")
	flags.StringSliceVar(&r.cfg.WALNodes, "wal-nodes", nil, "where the WAL nodes are, as `HOST:PORT,...` (default: where they last were)")
	flags.BoolVar(&r.cfg.AcceptLoss, "accept-loss", false, "go on without WAL nodes that do not answer, and lose what only they hold")
	flags.BoolVar(&r.asJSON, "json", false, "print the outcome as JSON")
	return cmd
}

func (r *restore) run(ctx context.Context) (_ *broker.Restored, err error) {
	if r.log, err = newLogger("warn", "text"); err != nil {
		return nil, err
	}
	if r.dir = trim(r.dir); r.dir != "" {
		return r.runOnFolder(ctx)
	}
	if trim(r.bucket.URL) == "" {
		return nil, errors.New("give --bucket and --etcd, or --data-dir for tarn dev")
	}
	cfg, err := r.etcd.config(r.log)
	if err != nil {
		return nil, err
	}
	if r.cfg.WALTLS, err = r.walTLS.open(r.log); err != nil {
		return nil, err
	}
	return r.restoreInto(ctx, func(objects metadata.Objects) (*metadata.Store, error) {
		cfg.Objects = objects
		return metadata.Open(ctx, cfg)
	})
}

// runOnFolder starts the folder's own etcd and WAL node.
func (r *restore) runOnFolder(ctx context.Context) (*broker.Restored, error) {
	if _, err := os.Stat(r.dir); err != nil {
		return nil, fmt.Errorf("--data-dir: %w", err)
	}
	folder := dev{dir: r.dir}
	lock, err := folder.lockDir()
	if err != nil {
		return nil, err
	}
	defer func() { _ = lock.Unlock() }() // the lock ends with the process in any case
	if trim(r.bucket.URL) == "" {
		r.bucket.URL = "file://" + filepath.Join(folder.dir, "bucket")
	}
	etcd, err := embedded.Start(ctx, filepath.Join(folder.dir, "etcd"))
	if err != nil {
		return nil, err
	}
	defer etcd.Close()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	node, err := wal.StartNode(ctx, wal.NodeConfig{
		Dir: filepath.Join(folder.dir, "wal"), Listener: listener, Capacity: devWALCapacity, Logger: zap.NewNop(),
		Connect: func(ctx context.Context) (*metadata.Store, error) { // it is only read, and joins nothing
			<-ctx.Done()
			return nil, ctx.Err()
		},
	})
	if err != nil {
		return nil, err
	}
	defer func() { _ = node.Close() }() // a failure only makes the next start an unclean one
	r.cfg.WALNodes = []string{listener.Addr().String()}
	return r.restoreInto(ctx, func(objects metadata.Objects) (*metadata.Store, error) {
		return etcd.Open(ctx, metadata.Config{Objects: objects, Logger: r.log})
	})
}

func (r *restore) restoreInto(ctx context.Context, open func(metadata.Objects) (*metadata.Store, error)) (*broker.Restored, error) {
	bucket, err := objstore.Open(ctx, r.bucket)
	if err != nil {
		return nil, err
	}
	r.cfg.Objects = objstore.NewStore(bucket, restoreCache)
	if r.cfg.Store, err = open(r.cfg.Objects); err != nil {
		return nil, err
	}
	defer r.cfg.Store.Close()
	return broker.Restore(ctx, r.cfg)
}

func (r *restore) print(out io.Writer, restored *broker.Restored) error {
	if r.asJSON {
		return json.NewEncoder(out).Encode(restored)
	}
	text := fmt.Sprintf("Restored cluster %s: %d topics, %d partitions.\nNewer than the copy of etcd: %d offsets from segments, %d from the WAL.\n",
		restored.Cluster, restored.Topics, restored.Partitions, restored.FromSegments, restored.FromWAL)
	for _, loss := range restored.Losses {
		text += "Not recovered: " + loss + ".\n"
	}
	if len(restored.Losses) == 0 {
		text += "No acknowledged record is lost.\n"
	}
	_, err := io.WriteString(out, text)
	return err
}
