package limits

import (
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "rewrite docs/limits.md")

const (
	manual    = "../../docs/limits.md"
	generated = "<!-- The rest is generated: go test ./internal/limits -update -->\n"
)

var units = strings.NewReplacer(
	" * time.Millisecond", " ms", " * time.Second", " s", " * time.Minute", " min", " * 24 * time.Hour", " days", " * time.Hour", " h",
	"time.Second", "1 s", "time.Minute", "1 min", "time.Hour", "1 h", " * ", " ", "_", ",",
)

func spell(value ast.Expr) string {
	text := types.ExprString(value)
	if strings.HasSuffix(text, "iB") && len(text) == len("KiB") {
		text = "1 " + text
	}
	return units.Replace(text)
}

func oneLine(comment *ast.CommentGroup) string {
	return strings.Join(strings.Fields(comment.Text()), " ")
}

// A constant with no comment shares the row of the one before.
func section(t *testing.T, out *strings.Builder, block *ast.GenDecl) {
	fmt.Fprintf(out, "\n## %s\n\n| Limit | Meaning |\n|---|---|\n", strings.TrimSuffix(oneLine(block.Doc), "."))
	var values [][]string
	var meanings []string
	for _, spec := range block.Specs {
		c := spec.(*ast.ValueSpec)
		if c.Doc != nil {
			values, meanings = append(values, nil), append(meanings, oneLine(c.Doc))
		}
		require.NotEmpty(t, values, "%s has no comment", c.Names[0])
		values[len(values)-1] = append(values[len(values)-1], fmt.Sprintf("`%s` %s", c.Names[0], spell(c.Values[0])))
	}
	for i, meaning := range meanings {
		fmt.Fprintf(out, "| %s | %s |\n", strings.Join(values[i], "<br>"), meaning)
	}
}

func TestManualListsEveryLimit(t *testing.T) {
	have, err := os.ReadFile(manual)
	require.NoError(t, err)
	prose, _, found := strings.Cut(string(have), generated)
	require.True(t, found)
	source, err := parser.ParseFile(token.NewFileSet(), "limits.go", nil, parser.ParseComments)
	require.NoError(t, err)

	var want strings.Builder
	want.WriteString(prose + generated)
	for _, decl := range source.Decls[2:] { // after the imports and the units
		section(t, &want, decl.(*ast.GenDecl))
	}
	if *update {
		have = []byte(want.String())
		require.NoError(t, os.WriteFile(manual, have, 0o644))
	}
	require.Equal(t, want.String(), string(have), "run: go test ./internal/limits -update")
}
