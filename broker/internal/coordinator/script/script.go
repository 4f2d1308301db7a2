// Package script drives a coordinator's machine from a text file, for tests.
//
// A file is a list of cases in the datadriven format: the word run, lines of
// commands, a line of dashes, and what the commands print. A command is a verb,
// then words and key=value pairs. Four verbs are built in:
//
//	wait DURATION   moves the clock on, firing timers
//	move            loads a new machine from the log, as the next owner would
//	compact         keeps only the last record of each key
//	full [no]       says that the broker has no memory for more state, or has again
//
// `go test -rewrite` brings the expected output up to date.
package script

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarn/tarn/broker/internal/coordinator"
)

// Stage is a machine with a clock and a log that takes everything.
type Stage[M coordinator.Machine] struct {
	Machine M

	t       *testing.T
	blank   func() M
	log     []coordinator.Entry
	now     int64
	full    bool
	printed strings.Builder
}

// NewStage loads a blank machine.
func NewStage[M coordinator.Machine](t *testing.T, blank func() M) *Stage[M] {
	st := &Stage[M]{t: t, blank: blank, now: 1_000_000}
	st.Move()
	return st
}

// Step gives the machine one input.
func (st *Stage[M]) Step(input func(*coordinator.Step)) {
	s := coordinator.Step{Now: st.now, Full: st.full}
	input(&s)
	for i := range s.Records {
		s.Records[i].Time = st.now
	}
	if len(s.Records) > 0 {
		st.log = append(st.log, coordinator.Entry{Records: s.Records})
	}
	if s.Proposal != nil {
		st.log = append(st.log, *s.Proposal)
		require.NoError(st.t, st.Machine.Apply(*s.Proposal))
	}
	for _, effect := range s.Effects {
		effect()
	}
}

// Wait moves the clock on, and fires each timer at its own time.
func (st *Stage[M]) Wait(d time.Duration) {
	end := st.now + d.Milliseconds()
	for timers := st.Machine.Timers(); ; {
		at, ok := timers.Next()
		if !ok || at > end {
			break
		}
		st.now = max(st.now, at)
		st.Step(func(s *coordinator.Step) { timers.Fire(s) })
	}
	st.now = end
}

// Move replaces the machine by one loaded from the log.
func (st *Stage[M]) Move() {
	st.Machine = st.blank()
	for _, entry := range st.log {
		require.NoError(st.t, st.Machine.Apply(entry))
	}
	st.Step(st.Machine.Start)
}

// Compact drops tombstones, and records that a later one outside any
// transaction has replaced.
func (st *Stage[M]) Compact() {
	replaced := map[string]bool{}
	for i, entry := range slices.Backward(st.log) {
		var kept []coordinator.Record
		for _, r := range slices.Backward(entry.Records) {
			if !replaced[string(r.Key)] && r.Value != nil {
				kept = slices.Insert(kept, 0, r)
			}
			replaced[string(r.Key)] = replaced[string(r.Key)] || entry.Producer == nil
		}
		st.log[i].Records = kept
	}
}

// Printf adds a line to the output.
func (st *Stage[M]) Printf(format string, args ...any) {
	st.printed.WriteString(strings.Join(strings.Fields(fmt.Sprintf(format, args...)), " ") + "\n")
}

// PrintLog prints every record in hexadecimal, to pin its format.
func (st *Stage[M]) PrintLog() {
	for _, entry := range st.log {
		for _, r := range entry.Records {
			st.Printf("%x = %x", r.Key, r.Value)
		}
	}
}

// Play runs a file.
func (st *Stage[M]) Play(path string, verbs map[string]func(Command)) {
	datadriven.RunTest(st.t, path, func(t *testing.T, d *datadriven.TestData) string {
		st.printed.Reset()
		for line := range strings.Lines(d.Input) {
			words := strings.Fields(line)
			c := Command{t: t, words: words[1:]}
			switch verb := words[0]; verb {
			case "wait":
				st.Wait(c.duration(c.Word(0)))
			case "full":
				st.full = len(c.words) == 0
			case "move":
				st.Move()
			case "compact":
				st.Compact()
			default:
				require.Contains(t, verbs, verb, d.Pos)
				verbs[verb](c)
			}
		}
		return st.printed.String()
	})
}

// Command is what follows a verb.
type Command struct {
	t     *testing.T
	words []string
}

// Word returns a word by position.
func (c Command) Word(i int) string { return c.words[i] }

// Has reports whether a bare word is there.
func (c Command) Has(word string) bool { return slices.Contains(c.words, word) }

// Optional returns a key's value, or nil.
func (c Command) Optional(key string) *string {
	for _, word := range c.words {
		if value, ok := strings.CutPrefix(word, key+"="); ok {
			return &value
		}
	}
	return nil
}

// Text returns a key's value.
func (c Command) Text(key, otherwise string) string {
	if value := c.Optional(key); value != nil {
		return *value
	}
	return otherwise
}

// List splits a key's value at commas. It is nil only if the key is absent.
func (c Command) List(key string) []string {
	if c.Optional(key) == nil {
		return nil
	}
	return append([]string{}, strings.FieldsFunc(c.Text(key, ""), func(r rune) bool { return r == ',' })...)
}

// Int returns a key's value as a number.
func (c Command) Int(key string, otherwise int32) int32 {
	return c.Number(c.Text(key, strconv.Itoa(int(otherwise))))
}

// Number parses a number.
func (c Command) Number(text string) int32 {
	n, err := strconv.ParseInt(text, 10, 32)
	require.NoError(c.t, err)
	return int32(n)
}

// Millis returns a key's value, a duration, in milliseconds.
func (c Command) Millis(key, otherwise string) int32 {
	return int32(c.duration(c.Text(key, otherwise)).Milliseconds())
}

func (c Command) duration(text string) time.Duration {
	d, err := time.ParseDuration(text)
	require.NoError(c.t, err)
	return d
}

// CodeName is "ok", or Kafka's name for an error code.
func CodeName(code int16) string {
	if code == 0 {
		return "ok"
	}
	return kerr.TypedErrorForCode(code).Message
}

// Outcome is CodeName for an error.
func Outcome(err error) string { return CodeName(coordinator.Code(err)) }
