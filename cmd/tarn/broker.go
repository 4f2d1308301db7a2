package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

// walCopies is how many nodes hold each WAL entry.
const walCopies = 3

func brokerCommand() *cobra.Command {
	var (
		node    brokerNode
		etcd    etcdFlag
		walMode string
	)
	cmd := &cobra.Command{
		Use:     "broker",
		Short:   "Run a broker, which keeps nothing on its own disks",
		Example: "  tarn broker --etcd etcd-0:2379,etcd-1:2379,etcd-2:2379 --bucket s3://streams/tarn --zone a",
		Args:    node.common.logins.args,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return unlessStopped(cmd.Context(), runBroker(cmd.Context(), &node, etcd, walMode))
		},
	}
	flags := cmd.Flags()
	etcd.register(flags)
	node.walTLS.register(flags)
	node.register(flags, "info", time.Minute)
	flags.StringVar(&walMode, "wal", "", "on, or off for a cluster with no WAL nodes; fixed when the cluster is made (default: on for a new cluster)")
	flags.Int32Var(&node.cfg.Identity.NodeID, "node-id", -1, "the broker's id for Kafka clients; -1 takes the one that a crashed broker left at this address, or the lowest free one")
	flags.StringVar(&node.cfg.Identity.Zone, "zone", "", "the broker's zone, which clients see as its rack")
	return cmd
}

func runBroker(ctx context.Context, node *brokerNode, etcd etcdFlag, walMode string) (err error) {
	if _, err := etcd.endpoints(); err != nil {
		return err
	}
	walMode = strings.ToLower(strings.TrimSpace(walMode))
	copies, known := map[string]int{"": walCopies, "on": walCopies, "true": walCopies, "off": 0, "false": 0}[walMode]
	switch {
	case !known:
		return fmt.Errorf("--wal is %q: expected on or off", walMode)
	case strings.TrimSpace(node.bucket.URL) == "":
		return errors.New("--bucket is required")
	}
	if err := node.open(ctx); err != nil {
		return err
	}
	defer node.close()
	if node.cfg.WALTLS, err = node.walTLS.open(node.srv.log); err != nil {
		return err
	}
	store, err := node.srv.openStore(ctx, &etcd, node.cfg.Objects)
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
	case walMode != "" && cluster.WALCopies != copies:
		return fmt.Errorf("--wal is %s, but the cluster was made with the opposite, which cannot change", walMode)
	}
	if err := node.srv.follow(ctx, store); err != nil {
		return err
	}
	return node.serve(ctx, store, nil)
}
