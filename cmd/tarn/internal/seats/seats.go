// Package seats bounds the connections of an HTTP server.
//
// At the bound, a new connection takes the seat of the one that has waited
// longest without a user's request in progress. So idle, slow and silent
// strangers keep out neither users nor probes.
package seats

import (
	"container/list"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
)

// Seats are those of one server.
type Seats struct {
	limit int
	full  func()

	mu sync.Mutex
	// seated holds each connection's place in waiting, which is nil while it is kept.
	seated  map[net.Conn]*list.Element
	waiting list.List
}

type connKey struct{}

// Bound hooks into a server that has not started. full is called whenever a connection is closed for the limit.
func Bound(server *http.Server, limit int, full func()) *Seats {
	s := &Seats{limit: limit, full: full, seated: map[net.Conn]*list.Element{}}
	server.ConnState = s.note
	server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, connKey{}, conn)
	}
	return s
}

// Keep holds the seat of a request's connection until it is answered.
func (s *Seats) Keep(r *http.Request) {
	conn, _ := r.Context().Value(connKey{}).(net.Conn)
	s.mu.Lock()
	defer s.mu.Unlock()
	if place := s.seated[conn]; place != nil {
		s.waiting.Remove(place)
		s.seated[conn] = nil
	}
}

func (s *Seats) note(conn net.Conn, state http.ConnState) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, seated := s.seated[conn]
	switch {
	case state == http.StateNew, state == http.StateIdle && seated:
		s.leave(conn)
		s.seated[conn] = s.waiting.PushBack(conn)
	case state == http.StateClosed, state == http.StateHijacked:
		s.leave(conn)
	}
	if len(s.seated) > s.limit {
		oldest := s.waiting.Front().Value.(net.Conn)
		s.leave(oldest)
		if secure, ok := oldest.(*tls.Conn); ok {
			oldest = secure.NetConn() // TLS would wait to say goodbye
		}
		_ = oldest.Close()
		s.full()
	}
}

func (s *Seats) leave(conn net.Conn) {
	if place := s.seated[conn]; place != nil {
		s.waiting.Remove(place)
	}
	delete(s.seated, conn)
}
