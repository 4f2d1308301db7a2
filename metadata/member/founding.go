package member

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"slices"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
)

const (
	// askWait is how long a peer has to say what it remembers.
	askWait = 2 * time.Second
	// membersPath is where etcd lists its members on the peer port, with or without a quorum.
	membersPath = "/members"
)

var errFounded = errors.New("the cluster has run before")

// mayFound is nil only if every other member answers, and none knows of a
// cluster that has run. Silence is not enough: etcd derives the ids of a new
// cluster from its addresses, so the member that comes back with the data would
// take a second cluster for its own, and Raft would overwrite one with the other.
func (c *Config) mayFound(ctx context.Context, client *http.Client) (err error) {
	for _, peer := range c.Peers {
		if peer == c.Advertise {
			continue
		}
		switch ran, silence := c.remembers(ctx, client, peer); {
		case ran:
			return errFounded
		case silence != nil:
			err = fmt.Errorf("%s may hold the cluster's data: %w", peer, silence)
		}
	}
	return err
}

// remembers says whether a peer knows of a member that has run.
func (c *Config) remembers(ctx context.Context, client *http.Client, peer string) (bool, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.url(peer).String()+membersPath, nil)
	if err != nil {
		return false, err
	}
	reply, err := client.Do(req)
	if err != nil {
		return false, err
	}
	defer reply.Body.Close()
	if reply.StatusCode == http.StatusNoContent {
		return false, nil
	}
	type entry struct{ ClientURLs []string }
	var members []entry
	if err := json.NewDecoder(reply.Body).Decode(&members); err != nil || len(members) == 0 {
		return false, fmt.Errorf("it answered %s, with no list of members", reply.Status)
	}
	return slices.ContainsFunc(members, func(m entry) bool { return len(m.ClientURLs) > 0 }), nil
}

func (c *Config) peerClient() (*http.Client, error) {
	conns, err := transport.NewTransport(c.tls(), askWait)
	if err != nil {
		return nil, err
	}
	conns.DisableKeepAlives = true
	return &http.Client{Transport: conns, Timeout: askWait}, nil
}

// sayEmpty tells peers that this member has no data, until stop frees the port for etcd.
func (c *Config) sayEmpty() (stop func(), _ error) {
	listener, err := transport.NewListener(c.PeerAddr, c.url(c.PeerAddr).Scheme, new(c.tls()))
	if err != nil {
		return nil, fmt.Errorf("--peer-addr: %w", err)
	}
	routes := http.NewServeMux()
	routes.HandleFunc("GET "+membersPath, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) })
	server := &http.Server{Handler: routes, ReadHeaderTimeout: askWait, ErrorLog: log.New(io.Discard, "", 0)}
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = server.Serve(listener) // peers that get no answer say so, and wait
	}()
	return func() {
		_ = server.Close()
		<-done
	}, nil
}
