package broker

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/internal/access"
)

var update = flag.Bool("update", false, "rewrite the tables of APIs in docs/")

func TestTheManualListsTheAPIs(t *testing.T) {
	all := apis()
	slices.SortFunc(all, func(a, b api) int { return cmp.Compare(a.key, b.key) })
	var table strings.Builder
	table.WriteString("| Key | API | Versions |\n|---|---|---|\n")
	for _, a := range all {
		require.LessOrEqual(t, a.max, kmsg.RequestForKey(a.key.Int16()).MaxVersion(), a.key.Name())
		fmt.Fprintf(&table, "| %d | %s | %d to %d |\n", a.key, a.key.Name(), a.min, a.max)
	}
	require.Len(t, apisByKey(), len(all), "an API is listed twice")
	requireTable(t, "../docs/compatibility.md", "apis", table.String())
}

func TestTheManualSaysWhatEachAPINeeds(t *testing.T) {
	var order []string
	names := map[string][]string{}
	for _, a := range apis() {
		var rights []string
		for i, op := range []access.Operation{a.needs.Cluster, a.needs.Transaction, a.needs.Group, a.needs.Topic} {
			if op != 0 {
				rights = append(rights, fmt.Sprint(op, " on the ", []string{"cluster", "transactional id", "group", "topic"}[i]))
			}
		}
		needs := cmp.Or(strings.Join(rights, ", "), "nothing")
		if names[needs] == nil {
			order = append(order, needs)
		}
		names[needs] = append(names[needs], a.key.Name())
	}
	var table strings.Builder
	table.WriteString("| API | Needs |\n|---|---|\n")
	for _, needs := range order {
		fmt.Fprintf(&table, "| %s | %s |\n", strings.Join(names[needs], ", "), needs)
	}
	requireTable(t, "../docs/access.md", "needs", table.String())
}

// requireTable checks the part of a page between two marks.
func requireTable(t *testing.T, path, mark, table string) {
	page, err := os.ReadFile(path)
	require.NoError(t, err)
	table = fmt.Sprintf("<!-- %s -->\n%s<!-- /%[1]s -->", mark, table)
	marked := regexp.MustCompile(fmt.Sprintf(`(?s)<!-- %s -->.*<!-- /%[1]s -->`, mark))
	if *update {
		page = marked.ReplaceAllLiteral(page, []byte(table))
		require.NoError(t, os.WriteFile(path, page, 0o644))
	}
	require.Equal(t, table, string(marked.Find(page)), "run: go test ./broker -update")
}
