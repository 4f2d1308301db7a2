//go:build interop

package interop

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	h "github.com/tarn/tarn/integration/internal/harness"
)

// browser is a tab of headless Chromium. testdata/browser.js lists its steps,
// and fails at any exception, breach of the page's policy, or request to elsewhere.
type browser struct {
	t      *testing.T
	driver *h.Process
	input  *os.File
	steps  int
}

// startBrowser saves screenshots in the folder TARN_SCREENSHOTS, if that is set.
func startBrowser(t *testing.T) *browser {
	chromium, err := exec.LookPath(cmp.Or(os.Getenv("TARN_CHROMIUM"), "chromium"))
	require.NoError(t, err, "install Debian's chromium, or name another in TARN_CHROMIUM")
	output, input, err := os.Pipe()
	require.NoError(t, err)
	// The driver gives up first, since it can say what the page shows.
	patience := fmt.Sprint(h.Patience.Milliseconds() * 3 / 4)
	b := &browser{t: t, input: input, driver: h.Spawn(t, "browser", h.Command{
		Path: "node", Args: []string{h.Script(t, "testdata/browser.js"), chromium, patience, os.Getenv("TARN_SCREENSHOTS")},
		Env: []string{"NODE_PATH=" + h.Peer(t, "browser", "node_modules")}, Stdin: output,
	})}
	t.Cleanup(func() {
		_, _ = output.Close(), input.Close()
		b.driver.Wait() // so that it closes Chromium
	})
	return b
}

func (b *browser) do(step ...string) {
	b.t.Helper()
	require.NoError(b.t, json.NewEncoder(b.input).Encode(step))
	b.steps++
	b.driver.WaitFor(fmt.Sprintf("step %d done", b.steps))
}

// see waits until the page shows all the texts.
func (b *browser) see(texts ...string) {
	b.t.Helper()
	b.do(append([]string{"see"}, texts...)...)
}

// look is see, and then checks the page in light and dark, wide and narrow.
func (b *browser) look(name string, texts ...string) {
	b.t.Helper()
	b.see(texts...)
	b.do("look", name)
}

// follow clicks a link by its text.
func (b *browser) follow(text string) {
	b.t.Helper()
	b.do("click", fmt.Sprintf("a:text-is(%q)", text))
}
