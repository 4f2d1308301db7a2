package member

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"

	"github.com/tarn/tarn/internal/retry"
)

// findPlace decides how a member with an empty disk starts. It founds the
// cluster if all the others are new too. Otherwise it joins, under a new id if it
// has run before: it has forgotten its votes, so Raft must not take it for the
// same member. While it can do neither, it waits.
func (c *Config) findPlace(ctx context.Context, etcdCfg *embed.Config) error {
	if len(c.Peers) == 1 {
		return nil
	}
	client, err := c.dial()
	if err != nil {
		return err
	}
	defer client.Close()
	peers, err := c.peerClient()
	if err != nil {
		return err
	}
	stop, err := c.sayEmpty()
	if err != nil {
		return err
	}
	defer stop()

	for pause, said := retry.New(), ""; ; {
		err := c.mayFound(ctx, peers)
		if errors.Is(err, errFounded) {
			err = c.join(ctx, client, etcdCfg)
		}
		if err == nil || errors.Is(err, errStrangers) {
			return err
		}
		if err.Error() != said && ctx.Err() == nil {
			said = err.Error()
			c.Logger.Warn("this member of etcd has no data, and waits for the others", zap.Error(err))
		}
		if err := pause.Wait(ctx); err != nil {
			return err
		}
	}
}

func (c *Config) join(ctx context.Context, client *clientv3.Client, etcdCfg *embed.Config) error {
	members, err := c.claimPlace(ctx, client)
	if errors.Is(err, errStrangers) {
		return err
	}
	if err != nil {
		return fmt.Errorf("%w, and only a majority of its members can take this one in: %w", errFounded, err)
	}
	etcdCfg.ClusterState, etcdCfg.InitialCluster = embed.ClusterStateFlagExisting, c.describe(members)
	return nil
}

func (c *Config) dial() (*clientv3.Client, error) {
	cfg := clientv3.Config{Endpoints: c.Endpoints, Logger: zap.NewNop()}
	if c.Cert != "" {
		var err error
		if cfg.TLS, err = c.tls().ClientConfig(); err != nil {
			return nil, err
		}
	}
	return clientv3.New(cfg)
}

var errStrangers = errors.New("--etcd names a cluster with other members than --peers")

// claimPlace returns the members, once they include an entry for this one that has never run.
func (c *Config) claimPlace(ctx context.Context, client *clientv3.Client) ([]*etcdserverpb.Member, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	list, err := client.MemberList(ctx)
	if err != nil {
		return nil, err
	}
	for _, m := range list.Members {
		if !slices.ContainsFunc(c.Peers, func(peer string) bool { return c.isAt(m, peer) }) {
			return nil, fmt.Errorf("%w: it has %s", errStrangers, strings.Join(m.PeerURLs, ","))
		}
	}
	if i := slices.IndexFunc(list.Members, func(m *etcdserverpb.Member) bool { return c.isAt(m, c.Advertise) }); i >= 0 {
		// A member announces its client address when it first runs.
		if len(list.Members[i].ClientURLs) == 0 {
			return list.Members, nil
		}
		if _, err := client.MemberRemove(ctx, list.Members[i].ID); err != nil {
			return nil, err
		}
		c.Logger.Info("this member of etcd has lost its disk, and joins as a new one")
	}
	added, err := client.MemberAdd(ctx, []string{c.url(c.Advertise).String()})
	if err != nil {
		return nil, err
	}
	return added.Members, nil
}

func (c *Config) isAt(m *etcdserverpb.Member, peer string) bool {
	return slices.Contains(m.PeerURLs, c.url(peer).String())
}

// describe lists members as etcd's initial cluster. Only this one's name matters.
func (c *Config) describe(members []*etcdserverpb.Member) string {
	var all []string
	for _, m := range members {
		name := strconv.FormatUint(m.ID, 16)
		if c.isAt(m, c.Advertise) {
			name = c.Advertise
		}
		all = append(all, name+"="+m.PeerURLs[0])
	}
	return strings.Join(all, ",")
}
