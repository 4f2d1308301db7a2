package kafkanet

import (
	"container/list"
	"context"
	"sync"
	"time"

	"github.com/tarn/tarn/internal/limits"
)

// lobby counts connections. Those of strangers have a small share, in which a
// new one takes the place of the oldest, so that they can lock nobody out.
type lobby struct {
	limit int

	mu        sync.Mutex
	admitted  int
	strangers list.List
}

// seat is one connection's place.
type seat struct {
	lobby    *lobby
	hangUp   context.CancelCauseFunc
	deadline *time.Timer
	stranger *list.Element
	admitted bool
}

func (l *lobby) enter(hangUp context.CancelCauseFunc) (*seat, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.admitted >= l.limit {
		return nil, pastLimit("Connections", l.limit, "it grows with --memory")
	}
	if room := min(max(l.limit/limits.StrangerShare, 1), l.limit-l.admitted); l.strangers.Len() >= room {
		oldest := l.strangers.Front().Value.(*seat)
		oldest.vacate()
		oldest.hangUp(pastLimit("StrangerShare", room, "newer connections are waiting to log in"))
	}
	s := &seat{lobby: l, hangUp: hangUp}
	s.stranger = l.strangers.PushBack(s)
	s.deadline = time.AfterFunc(limits.LoginWait, func() {
		hangUp(pastLimit("LoginWait", limits.LoginWait, "the client did not log in"))
	})
	return s, nil
}

func (l *lobby) count() float64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return float64(l.admitted + l.strangers.Len())
}

// admit ends the connection's time as a stranger.
func (s *seat) admit() {
	s.lobby.mu.Lock()
	defer s.lobby.mu.Unlock()
	if s.stranger != nil {
		s.vacate()
		s.admitted = true
		s.lobby.admitted++
	}
}

func (s *seat) leave() {
	s.lobby.mu.Lock()
	defer s.lobby.mu.Unlock()
	s.vacate()
}

func (s *seat) vacate() {
	s.deadline.Stop()
	if s.stranger != nil {
		s.lobby.strangers.Remove(s.stranger)
	}
	if s.admitted {
		s.lobby.admitted--
	}
	s.stranger, s.admitted = nil, false
}
