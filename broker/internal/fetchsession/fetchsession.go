// Package fetchsession keeps Kafka's fetch sessions (KIP-227), with which a
// consumer of many partitions sends, and is sent, only what has changed.
// Sessions are only a cache: a client that loses one starts another.
package fetchsession

import (
	"cmp"
	"container/list"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/internal/limits"
)

const (
	// A request's epoch opens a session, goes on with one, or wants none.
	openingEpoch = 0
	closingEpoch = -1
	// protection is how long after its last use a session cannot be evicted.
	protection = 2 * time.Minute
)

// Key names a partition as the request did: by topic name or by id.
type Key struct {
	Topic     string
	TopicID   ids.Topic
	Partition int32
}

// Target is what a client wants of a partition.
type Target struct {
	Key
	Offset      int64
	MaxBytes    int32
	LeaderEpoch int32
}

type member struct {
	Target
	// turn orders the partitions. One that was given records goes last, so that none starves.
	turn uint64
	// told is the high watermark, stable offset and start that the client has.
	told  [3]int64
	known bool
}

// Session is one client's session. A nil one stands for a fetch without.
type Session struct {
	id      int32
	byID    bool
	element *list.Element
	epoch   int32
	used    time.Time

	mu      sync.Mutex
	members map[Key]*member
	turns   uint64
}

// Cache holds a broker's sessions.
type Cache struct {
	mu       sync.Mutex
	sessions map[int32]*Session
	// recent has the least recently used in front.
	recent list.List
	// size counts each session and each of its partitions.
	size int
}

// NewCache returns an empty cache.
func NewCache() *Cache { return &Cache{sessions: map[int32]*Session{}} }

// Begin returns a request's session, and all that it asks for, in the order to read in.
func (c *Cache) Begin(req *kmsg.FetchRequest, now time.Time) (*Session, []Target, error) {
	listed := targets(req)
	if req.Version < 7 {
		return nil, listed, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.sessions[req.SessionID]
	// The cache counts partitions, not bytes, so it keeps no name that is too long for a topic.
	overlong := slices.ContainsFunc(req.Topics, func(t kmsg.FetchRequestTopic) bool { return len(t.Topic) > limits.TopicName })
	if req.SessionEpoch == openingEpoch || req.SessionEpoch == closingEpoch {
		if s != nil {
			c.remove(s)
		}
		if req.SessionEpoch == closingEpoch || overlong || len(listed) == 0 || !c.makeRoom(len(listed)+1, now) {
			return nil, listed, nil
		}
		s = c.open(req.Version >= 13)
	} else {
		switch {
		case s == nil || overlong: // its client then asks in full, with no session
			return nil, nil, kerr.FetchSessionIDNotFound
		case s.epoch != req.SessionEpoch:
			return nil, nil, kerr.InvalidFetchSessionEpoch
		case s.byID != (req.Version >= 13):
			return nil, nil, kerr.FetchSessionTopicIDError
		}
	}
	s.epoch, s.used = s.epoch%math.MaxInt32+1, now
	c.recent.MoveToBack(s.element)
	c.size -= len(s.members)
	all := s.update(listed, req.ForgottenTopics)
	c.size += len(all)
	if len(all) == 0 || !c.makeRoom(0, now) {
		c.remove(s)
		return nil, all, nil
	}
	return s, all, nil
}

// targets lists a request's partitions, each once.
func targets(req *kmsg.FetchRequest) (listed []Target) {
	at := map[Key]int{}
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			target := Target{Key{t.Topic, t.TopicID, p.Partition}, p.FetchOffset, p.PartitionMaxBytes, p.CurrentLeaderEpoch}
			if i, again := at[target.Key]; again {
				listed[i] = target
			} else {
				at[target.Key], listed = len(listed), append(listed, target)
			}
		}
	}
	return listed
}

func (c *Cache) open(byID bool) *Session {
	s := &Session{byID: byID, members: map[Key]*member{}}
	for s.id == 0 || c.sessions[s.id] != nil {
		s.id = rand.Int32()
	}
	c.sessions[s.id], s.element = s, c.recent.PushBack(s)
	c.size++
	return s
}

func (c *Cache) remove(s *Session) {
	delete(c.sessions, s.id)
	c.recent.Remove(s.element)
	c.size -= len(s.members) + 1
}

func (c *Cache) makeRoom(n int, now time.Time) bool {
	for c.size+n > limits.FetchSessionPartitions {
		oldest := c.recent.Front()
		if oldest == nil || now.Sub(oldest.Value.(*Session).used) < protection {
			return false
		}
		c.remove(oldest.Value.(*Session))
	}
	return true
}

func (s *Session) update(listed []Target, forgotten []kmsg.FetchRequestForgottenTopic) []Target {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range listed {
		if m := s.members[t.Key]; m != nil {
			m.Target = t
		} else {
			s.turns++
			s.members[t.Key] = &member{Target: t, turn: s.turns}
		}
	}
	for _, t := range forgotten {
		for _, partition := range t.Partitions {
			delete(s.members, Key{t.Topic, t.TopicID, partition})
		}
	}
	members := make([]*member, 0, len(s.members))
	for _, m := range s.members {
		members = append(members, m)
	}
	slices.SortFunc(members, func(a, b *member) int { return cmp.Compare(a.turn, b.turn) })
	all := make([]Target, len(members))
	for i, m := range members {
		all[i] = m.Target
	}
	return all
}

// ID returns the id to put in the reply.
func (s *Session) ID() int32 {
	if s == nil {
		return 0
	}
	return s.id
}

// Report says whether the reply must mention a partition, and notes that it will.
func (s *Session) Report(key Key, p *kmsg.FetchResponseTopicPartition, hasRecords bool) bool {
	if s == nil {
		return true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.members[key]
	if m == nil {
		return false
	}
	if hasRecords {
		s.turns++
		m.turn = s.turns
	}
	now := [3]int64{p.HighWatermark, p.LastStableOffset, p.LogStartOffset}
	news := hasRecords || p.ErrorCode != 0 || !m.known || m.told != now
	m.told, m.known = now, p.ErrorCode == 0
	return news
}
