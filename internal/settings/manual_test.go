package settings

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "rewrite the tables in docs/settings.md")

const (
	manual    = "../../docs/settings.md"
	generated = "<!-- The rest is generated: go test ./internal/settings -update -->\n"
)

func section[S any](out *strings.Builder, title, lastColumn string, schema Schema[S], belongs func(Definition[S]) bool) {
	fmt.Fprintf(out, "\n## %s\n\n| Key | Default | Values | %s |\n|---|---|---|---|\n", title, lastColumn)
	for _, d := range schema {
		if !belongs(d) {
			continue
		}
		value := "`" + d.Default + "`"
		switch d.Default {
		case "":
			value = ""
		case never:
			value = "2⁶³−1"
		}
		fmt.Fprintf(out, "| `%s` | %s | %s | %s |\n", d.Key, value, d.Allowed, d.Doc)
	}
}

func TestManualListsEverySetting(t *testing.T) {
	have, err := os.ReadFile(manual)
	require.NoError(t, err)
	prose, _, found := strings.Cut(string(have), generated)
	require.True(t, found)

	var want strings.Builder
	want.WriteString(prose + generated)
	tarns := func(d Definition[Topic]) bool { return strings.HasPrefix(d.Key, "tarn.") }
	section(&want, "Tarn's topic settings", "Meaning", Topics, tarns)
	section(&want, "Kafka's topic settings that apply", "Meaning", Topics, func(d Definition[Topic]) bool { return !tarns(d) && !d.Inert })
	section(&want, "Kafka's topic settings that have no effect", "Why", Topics, func(d Definition[Topic]) bool { return d.Inert })
	section(&want, "Group settings", "Meaning", Groups, func(d Definition[Group]) bool { return !d.Inert })
	section(&want, "Group settings that have no effect", "Why", Groups, func(d Definition[Group]) bool { return d.Inert })
	if *update {
		have = []byte(want.String())
		require.NoError(t, os.WriteFile(manual, have, 0o644))
	}
	require.Equal(t, want.String(), string(have), "run: go test ./internal/settings -update")
}
