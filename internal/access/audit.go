package access

import (
	"encoding/json"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/tarn/tarn/internal/limits"
)

// event is a line of the audit log, less its time and count.
type event struct {
	Event     string `json:"event"`
	Principal string `json:"principal,omitempty"`
	Host      string `json:"host,omitempty"`
	Request   string `json:"request,omitempty"`
	Mechanism string `json:"mechanism,omitempty"`
	// Claimed is the name that a failed login gave.
	Claimed   string `json:"claimed,omitempty"`
	Operation string `json:"operation,omitempty"`
	Resource  string `json:"resource,omitempty"`
	Detail    string `json:"detail,omitempty"`
}

// LoggedIn audits a login. A repeated one costs little, so HTTP may report each request's.
func (c Caller) LoggedIn(mechanism string) {
	c.record(event{Event: "login", Mechanism: mechanism})
}

// LoginFailed audits a refused login. Neither claimed nor reason may hold a secret.
func (g *Guard) LoginFailed(host, mechanism, claimed, reason string) {
	g.audit.ration(event{Event: "login-failed", Host: host, Mechanism: mechanism, Claimed: claimed, Detail: reason}, strangers, host)
}

// Changed audits an administrative change that was made, or may have been. The detail must hold no secret.
func (c Caller) Changed(on Resource, detail string) {
	c.record(event{Event: "change", Resource: on.String(), Detail: detail})
}

func (c Caller) record(e event) {
	if c.guard == nil {
		return
	}
	e.Principal, e.Host, e.Request = c.principal, c.host, c.request
	switch log := c.guard.audit; {
	case c.User() == Anonymous:
		log.ration(e, strangers, c.host)
	case e.Event == "change":
		log.always(e)
	case e.Event == "login":
		log.ration(e, logins, c.principal)
	default:
		log.ration(e, refusals, c.principal)
	}
}

// class is a share of the log that the others cannot use up.
type class int

const (
	strangers class = iota
	logins
	refusals
)

var classNames = [...]string{strangers: "events of callers who have not logged in", logins: "logins", refusals: "refusals"}

// audit bounds the log by windows of time. Within one, an event is written the
// first time and counted after that; and a class, like each source in it, has
// only so many different events, past which all are counted as one. The counts
// are written when the window ends. Only a known user's changes have no bound.
type audit struct {
	out io.Writer

	mu sync.Mutex
	// timer is nil between windows.
	timer  *time.Timer
	shares [len(classNames)]share
}

type share struct {
	repeats  map[event]int
	bySource map[string]int
	dropped  int
}

func newAudit(out io.Writer) *audit { return &audit{out: out} }

func (a *audit) always(e event) {
	if a.out == nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.write(e.clipped(limits.AuditChangeBytes), 0)
}

func (a *audit) ration(e event, of class, source string) {
	if a.out == nil {
		return
	}
	e = e.clipped(limits.AuditFieldBytes)
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.timer == nil {
		a.timer = time.AfterFunc(limits.AuditWindow, a.endWindow)
	}
	s := &a.shares[of]
	if s.repeats == nil {
		s.repeats, s.bySource = map[event]int{}, map[string]int{}
	}
	switch _, seen := s.repeats[e]; {
	case seen:
		s.repeats[e]++
	case len(s.repeats) >= limits.AuditEvents || s.bySource[source] >= limits.AuditEventsPerSource:
		s.dropped++
	default:
		s.repeats[e] = 0
		s.bySource[source]++
		a.write(e, 0)
	}
}

func (a *audit) endWindow() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.timer == nil {
		return
	}
	a.timer.Stop()
	a.timer = nil
	for of, s := range a.shares {
		for e, n := range s.repeats {
			if n > 0 {
				a.write(e, n)
			}
		}
		if s.dropped > 0 {
			a.write(event{Event: "dropped", Detail: classNames[of]}, s.dropped)
		}
		a.shares[of] = share{}
	}
}

func (a *audit) write(e event, count int) {
	line, _ := json.Marshal(struct { // strings and numbers cannot fail
		Time string `json:"time"`
		event
		Count int `json:"count,omitempty"`
	}{time.Now().UTC().Format("2006-01-02T15:04:05.000Z"), e, count})
	_, _ = a.out.Write(append(line, '\n')) // the writer reports its own failures
}

// clipped bounds the fields that a caller chooses.
func (e event) clipped(detailBytes int) event {
	for _, field := range []*string{&e.Principal, &e.Request, &e.Mechanism, &e.Claimed, &e.Resource} {
		*field = clip(*field, limits.AuditFieldBytes)
	}
	e.Detail = clip(e.Detail, detailBytes)
	return e
}

func clip(text string, n int) string {
	if len(text) <= n {
		return text
	}
	return strings.ToValidUTF8(text[:n], "") + "…"
}
