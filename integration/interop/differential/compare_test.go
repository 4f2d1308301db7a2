//go:build interop

package differential

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/integration/internal/harness"
)

// A difference is one field of one reply.
type difference struct {
	step        int
	api, label  string
	version     int16
	field       string
	kafka, tarn string
}

func compare(kafka, tarn []exchange) []difference {
	var found []difference
	for step, k := range kafka {
		d := difference{step: step, api: k.api.Name(), version: k.version, label: k.label}
		if step == len(tarn) || tarn[step].label != k.label || tarn[step].api != k.api {
			d.field, d.kafka, d.tarn = "scenario", "goes on", "takes another turn"
			return append(found, d)
		}
		diff("", k.reply, tarn[step].reply, func(field string, a, b *node) {
			d.field, d.kafka, d.tarn = field, a.String(), b.String()
			found = append(found, d)
		})
	}
	return found
}

func diff(path string, a, b *node, differ func(field string, a, b *node)) {
	if a == nil || b == nil || a.parts == nil || b.parts == nil {
		if a.String() != b.String() {
			differ(strings.TrimPrefix(path, "."), a, b)
		}
		return
	}
	names := slices.Concat(slices.Collect(maps.Keys(a.parts)), slices.Collect(maps.Keys(b.parts)))
	if a.parts["ErrorCode"].String() != b.parts["ErrorCode"].String() {
		names = []string{"ErrorCode"} // the rest follows from it
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		step := name
		if name[0] != '[' {
			step = "." + name
		}
		diff(path+step, a.parts[name], b.parts[name], differ)
	}
}

// history is the end of a walk, which explains a difference in its last step.
func history(steps []exchange) string {
	var b strings.Builder
	b.WriteString(", after Kafka's\n")
	for _, e := range steps[max(0, len(steps)-8):] {
		fmt.Fprintf(&b, "    %s %s\n      -> %s\n", e.api.Name(), e.request, e.reply)
	}
	return b.String()
}

// A report names each difference once, with all the versions that show it.
type report struct {
	lines    []string
	versions map[string][]int16
}

func (r *report) add(found []difference) {
	if r.versions == nil {
		r.versions = map[string][]int16{}
	}
	for _, d := range found {
		line := fmt.Sprintf("%s | %s | %s | Kafka %.400s | Tarn %.400s", d.api, d.label, d.field, d.kafka, d.tarn)
		if r.versions[line] == nil {
			r.lines = append(r.lines, line)
		}
		if !slices.Contains(r.versions[line], d.version) {
			r.versions[line] = append(r.versions[line], d.version)
		}
	}
}

func (r *report) String() string {
	var b strings.Builder
	for _, line := range r.lines {
		fmt.Fprintf(&b, "%s | versions %v\n", line, r.versions[line])
	}
	return b.String()
}

// A row of the manual explains differences. Its first five cells are the API,
// the scenario's label, the end of the field's path, and the two values. A cell
// allows what it has in backquotes, where * is any text; one with no backquotes
// allows everything.
type row struct {
	text  string
	cells [5][]*pattern
}

type pattern struct {
	*regexp.Regexp
	text string
	seen bool
}

type listed []*row

var quoted = regexp.MustCompile("`([^`]+)`")

func readListed(t *testing.T) listed {
	page, err := os.ReadFile(filepath.Join(harness.Root(t), "docs", "compatibility.md"))
	require.NoError(t, err)
	_, table, ok := strings.Cut(string(page), "<!-- differences -->")
	require.True(t, ok, "docs/compatibility.md has no table of differences")
	table, _, _ = strings.Cut(table, "<!-- /differences -->")

	var rows listed
	for line := range strings.Lines(table) {
		if !strings.HasPrefix(line, "| `") {
			continue
		}
		cells := strings.Split(line, "|")[1:]
		require.Len(t, cells, 7, "the cells of %s", line)
		require.NotEmpty(t, strings.TrimSpace(cells[5]), "the reason in %s", line)
		r := &row{text: strings.Join(cells[:3], "|")}
		for i := range r.cells {
			start := "^"
			if i == 2 {
				start = `(^|\.)`
			}
			for _, match := range quoted.FindAllStringSubmatch(cells[i], -1) {
				glob := strings.ReplaceAll(regexp.QuoteMeta(match[1]), `\*`, ".*")
				r.cells[i] = append(r.cells[i], &pattern{Regexp: regexp.MustCompile(start + glob + "$"), text: match[1]})
			}
		}
		rows = append(rows, r)
	}
	return rows
}

func (l listed) explains(d difference) bool {
	return slices.ContainsFunc(l, func(r *row) bool {
		var matched []*pattern
		for i, text := range []string{d.api, d.label, d.field, d.kafka, d.tarn} {
			at := slices.IndexFunc(r.cells[i], func(p *pattern) bool { return p.MatchString(text) })
			if at >= 0 {
				matched = append(matched, r.cells[i][at])
			} else if r.cells[i] != nil {
				return false
			}
		}
		for _, p := range matched {
			p.seen = true
		}
		return true
	})
}

// unseen is what the manual lists and no reply showed.
func (l listed) unseen() []string {
	var stale []string
	for _, r := range l {
		for _, p := range slices.Concat(r.cells[:]...) {
			if !p.seen {
				stale = append(stale, fmt.Sprintf("`%s` in the row%s", p.text, r.text))
			}
		}
	}
	return stale
}
