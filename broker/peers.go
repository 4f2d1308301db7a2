package broker

import (
	"context"
	"errors"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// peers sends requests to other brokers, over the port that clients use.
type peers struct {
	mu sync.Mutex
	// clients is by address, and nil once closed.
	clients map[string]*kgo.Client
}

func newPeers() *peers { return &peers{clients: map[string]*kgo.Client{}} }

// request makes one attempt.
func (p *peers) request(ctx context.Context, addr string, req kmsg.Request) (kmsg.Response, error) {
	client, err := p.client(addr)
	if err != nil {
		return nil, err
	}
	return client.SeedBrokers()[0].Request(ctx, req)
}

func (p *peers) client(addr string) (*kgo.Client, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.clients == nil {
		return nil, errors.New("the broker is stopping")
	}
	if client := p.clients[addr]; client != nil {
		return client, nil
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(addr), kgo.ClientID("tarn"), kgo.DisableClientMetrics())
	if err == nil {
		p.clients[addr] = client
	}
	return client, err
}

func (p *peers) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, client := range p.clients {
		client.Close()
	}
	p.clients = nil
}
