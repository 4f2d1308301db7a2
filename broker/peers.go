package broker

import (
	"context"
	"errors"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/semaphore"

	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/internal/login"
	"github.com/tarn/tarn/metadata"
)

// callBroker sends a request to another run, once, or serves it here if that is this one.
func callBroker[Req kmsg.Request, Resp kmsg.Response](ctx context.Context, r *run, to ids.Writer, req Req, serve func(context.Context, Req) Resp) (none Resp, _ error) {
	if to == r.writer.ID() {
		return serve(ctx, req), nil
	}
	// A paused broker neither answers nor hangs up, so its fencing ends the call.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	layout := r.store.Layout()
	peer, _ := r.store.WriterInfo(to)
	go func() {
		defer cancel()
		for now, ok := r.store.WriterInfo(to); ok && !now.Fenced && r.store.AwaitLayout(ctx, layout) == nil; now, ok = r.store.WriterInfo(to) {
			layout = r.store.Layout()
		}
	}()
	resp, err := r.peers.request(ctx, peer.Identity, req)
	if err != nil {
		return none, err
	}
	return resp.(Resp), nil
}

// peers sends requests to other brokers, over the port that clients use. A
// connection answers in order, so each request has one to itself. Each API has
// its own supply, or markers could queue behind requests that wait for them.
type peers struct {
	logins *login.Service

	mu sync.Mutex
	// lanes is nil once closed.
	lanes map[laneKey]*lane
}

type laneKey struct {
	addr string
	tls  bool
	api  int16
}

type lane struct {
	turns *semaphore.Weighted
	idle  []*kgo.Client
}

func newPeers(logins *login.Service) *peers {
	return &peers{logins: logins, lanes: map[laneKey]*lane{}}
}

func (p *peers) request(ctx context.Context, to metadata.Identity, req kmsg.Request) (kmsg.Response, error) {
	l, err := p.lane(laneKey{to.Addr(), to.PeerTLS, req.Key()})
	if err == nil {
		err = l.turns.Acquire(ctx, 1)
	}
	if err != nil {
		return nil, err
	}
	defer l.turns.Release(1)

	client := p.borrow(l)
	if client == nil {
		if client, err = p.newClient(to); err != nil {
			return nil, err
		}
	}
	resp, err := client.SeedBrokers()[0].Request(ctx, req)
	// After a failure the broker may be gone for good.
	if err != nil || !p.giveBack(l, client) {
		client.Close()
	}
	return resp, err
}

func (p *peers) newClient(to metadata.Identity) (*kgo.Client, error) {
	opts := []kgo.Opt{
		kgo.SeedBrokers(to.Addr()), kgo.ClientID("tarn"), kgo.DisableClientMetrics(),
		kgo.RequestTimeoutOverhead(limits.CoordinatorWriteWait + limits.TransactionSettleWait),
	}
	if to.PeerTLS {
		opts = append(opts, kgo.Dialer(p.logins.DialPeer))
	}
	return kgo.NewClient(opts...)
}

func (p *peers) lane(key laneKey) (*lane, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lanes == nil {
		return nil, errors.New("the broker is stopping")
	}
	if p.lanes[key] == nil {
		p.lanes[key] = &lane{turns: semaphore.NewWeighted(limits.PeerConnections)}
	}
	return p.lanes[key], nil
}

func (p *peers) borrow(l *lane) (client *kgo.Client) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if n := len(l.idle); n > 0 {
		client, l.idle = l.idle[n-1], l.idle[:n-1]
	}
	return client
}

func (p *peers) giveBack(l *lane, client *kgo.Client) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lanes != nil {
		l.idle = append(l.idle, client)
	}
	return p.lanes != nil
}

func (p *peers) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range p.lanes {
		for _, client := range l.idle {
			client.Close()
		}
		l.idle = nil
	}
	p.lanes = nil
}
