package access

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/internal/limits"
)

type line struct {
	event
	Count int
}

// audited returns the log of what play does, up to the end of its window.
func audited(t *testing.T, play func(*Guard)) (lines []line) {
	var out bytes.Buffer
	synctest.Test(t, func(*testing.T) {
		play(NewGuard(Config{Enforce: true, Audit: &out}))
		time.Sleep(limits.AuditWindow)
		synctest.Wait()
	})
	for text := range bytes.Lines(out.Bytes()) {
		var l line
		require.NoError(t, json.Unmarshal(text, &l))
		lines = append(lines, l)
	}
	return lines
}

func TestRepeatsAreCounted(t *testing.T) {
	lines := audited(t, func(g *Guard) {
		for range 5 {
			require.Error(t, g.Caller("ann", "10.0.0.1").Requesting("Fetch").Check(Read, Topic("a\nb")))
		}
	})
	refusal := event{Event: "refusal", Principal: "User:ann", Host: "10.0.0.1", Request: "Fetch", Operation: "Read", Resource: "Topic:a\nb"}
	require.Equal(t, []line{{refusal, 0}, {refusal, 4}}, lines)
}

func TestStrangersCannotCrowdOutUsers(t *testing.T) {
	const attempts, changes = 20 * limits.AuditEvents, 2 * limits.AuditEvents
	lines := audited(t, func(g *Guard) {
		for i := range attempts {
			g.LoginFailed(fmt.Sprint("10.0.0.", i%50), "PLAIN", fmt.Sprint(i, strings.Repeat("é", 1000)), "wrong password")
		}
		ann := g.Caller("ann", "10.0.0.1")
		ann.LoggedIn("PLAIN")
		_ = ann.Check(Read, Topic("a"))
		for range changes {
			ann.Changed(Topic("a"), "delete")
		}
	})
	written := map[string]int{}
	for _, l := range lines {
		written[l.Event] += max(l.Count, 1)
		require.LessOrEqual(t, len(l.Claimed), limits.AuditFieldBytes+len("…"))
	}
	require.Equal(t, map[string]int{"login-failed": limits.AuditEvents, "dropped": attempts - limits.AuditEvents, "login": 1, "refusal": 1, "change": changes}, written)
}

func TestOneSourceCannotCrowdOutOthers(t *testing.T) {
	lines := audited(t, func(g *Guard) {
		for i := range 2 * limits.AuditEvents {
			_ = g.Caller("ann", "10.0.0.1").Check(Read, Topic(fmt.Sprint(i)))
		}
		_ = g.Caller("bob", "10.0.0.1").Check(Read, Topic("a"))
		time.Sleep(limits.AuditWindow + time.Second)
		_ = g.Caller("ann", "10.0.0.1").Check(Read, Topic("later"))
	})
	require.Len(t, lines, limits.AuditEventsPerSource+3)
	last := lines[limits.AuditEventsPerSource:]
	require.Equal(t, []string{"User:bob", "dropped", "Topic:later"}, []string{last[0].Principal, last[1].Event, last[2].Resource})
}

func TestARouteMustSayWhatItNeeds(t *testing.T) {
	require.PanicsWithValue(t, "the route GET /x does not say what it needs", func() {
		Unguarded(API{Routes: []Route{{Pattern: "GET /x", Handler: http.NotFoundHandler()}}})
	})
}
