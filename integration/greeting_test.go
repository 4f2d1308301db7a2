package integration

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	h "github.com/tarn/tarn/integration/internal/harness"
)

func TestDevPrintsLinesToPaste(t *testing.T) {
	t.Parallel()
	dev := h.Dev(t, "--table-freshness=1s")
	dev.WaitFor("Query the table")
	lines := regexp.MustCompile(`(?m)^  .*tarn'? topic .*$`).FindAllString(dev.Log(), -1)
	require.Len(t, lines, 3)
	out := h.Run(t, h.Command{Path: "sh", Args: []string{"-ec", strings.Join(lines, "\n")}})
	require.True(t, strings.HasSuffix(out, `{"user": "ada", "clicks": 3}`+"\n"), out)
	h.WaitRows(t, dev, "tarn.events", 1)

	page, err := h.Get(regexp.MustCompile(`Console +(\S+)`).FindStringSubmatch(dev.Log())[1])
	require.NoError(t, err)
	require.Contains(t, string(page), "<title>Tarn</title>")
}
