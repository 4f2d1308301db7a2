package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// walCopies is how many nodes hold each WAL entry.
const walCopies = 3

// brokerRole is the flags of `tarn broker`, which `tarn check` takes too.
type brokerRole struct {
	node    brokerNode
	etcd    etcdFlag
	walMode string
}

func brokerCommand() *cobra.Command {
	var role brokerRole
	cmd := &cobra.Command{
		Use:     "broker",
		Short:   "Run a broker, which keeps nothing on its own disks",
		Example: "  tarn broker --etcd etcd-0:2379,etcd-1:2379,etcd-2:2379 --bucket s3://streams/tarn --zone a",
		Args:    role.node.common.logins.args,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return unlessStopped(cmd.Context(), role.run(cmd.Context()))
		},
	}
	role.register(cmd.Flags())
	return cmd
}

func (r *brokerRole) register(flags *pflag.FlagSet) {
	r.etcd.register(flags)
	r.node.walTLS.register(flags)
	r.node.register(flags, "info", time.Minute)
	flags.StringVar(&r.walMode, "wal", "", "on, or off for a cluster with no WAL nodes; fixed when the cluster is made (default: on for a new cluster)")
	flags.Int32Var(&r.node.cfg.Identity.NodeID, "node-id", -1, "the broker's id for Kafka clients; -1 takes the one that a crashed broker left at this address, or the lowest free one")
	flags.StringVar(&r.node.cfg.Identity.Zone, "zone", "", "the broker's zone, which clients see as its rack")
}

// check returns the WAL copies that a new cluster would get.
func (r *brokerRole) check() (copies int, _ error) {
	if _, err := r.etcd.endpoints(); err != nil {
		return 0, err
	}
	r.walMode = strings.ToLower(strings.TrimSpace(r.walMode))
	copies, known := map[string]int{"": walCopies, "on": walCopies, "true": walCopies, "off": 0, "false": 0}[r.walMode]
	switch {
	case !known:
		return 0, fmt.Errorf("--wal is %q: expected on or off", r.walMode)
	case strings.TrimSpace(r.node.bucket.URL) == "":
		return 0, errors.New("--bucket is required")
	}
	return copies, nil
}

func (r *brokerRole) run(ctx context.Context) error {
	node := &r.node
	copies, err := r.check()
	if err != nil {
		return err
	}
	if err := node.open(ctx); err != nil {
		return err
	}
	defer node.close()
	if node.cfg.WALTLS, err = node.walTLS.open(node.srv.log); err != nil {
		return err
	}
	store, err := node.srv.openStore(ctx, &r.etcd, node.cfg.Objects)
	if err != nil {
		return err
	}
	defer store.Close()
	cluster, err := node.claim(ctx, store, copies)
	switch {
	case err != nil:
		return err
	case cluster.WALCopies == 1:
		return errors.New("this cluster was made by `tarn dev`, and has a single WAL node")
	case r.walMode != "" && cluster.WALCopies != copies:
		return fmt.Errorf("--wal is %s, but the cluster was made with the opposite, which cannot change", r.walMode)
	}
	if err := node.srv.follow(ctx, store, node.cfg.Objects); err != nil {
		return err
	}
	return node.serve(ctx, store, nil)
}
