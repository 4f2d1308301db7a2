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
)

var update = flag.Bool("update", false, "rewrite the table of APIs in docs/compatibility.md")

func TestTheManualListsTheAPIs(t *testing.T) {
	all := apis()
	slices.SortFunc(all, func(a, b api) int { return cmp.Compare(a.key, b.key) })
	var table strings.Builder
	table.WriteString("<!-- apis -->\n| Key | API | Versions |\n|---|---|---|\n")
	for _, a := range all {
		require.LessOrEqual(t, a.max, kmsg.RequestForKey(a.key.Int16()).MaxVersion(), a.key.Name())
		fmt.Fprintf(&table, "| %d | %s | %d to %d |\n", a.key, a.key.Name(), a.min, a.max)
	}
	table.WriteString("<!-- /apis -->")
	require.Len(t, apisByKey(), len(all), "an API is listed twice")

	const path = "../docs/compatibility.md"
	page, err := os.ReadFile(path)
	require.NoError(t, err)
	marked := regexp.MustCompile(`(?s)<!-- apis -->.*<!-- /apis -->`)
	if *update {
		page = marked.ReplaceAllLiteral(page, []byte(table.String()))
		require.NoError(t, os.WriteFile(path, page, 0o644))
	}
	require.Equal(t, table.String(), string(marked.Find(page)), "run: go test ./broker -update")
}
