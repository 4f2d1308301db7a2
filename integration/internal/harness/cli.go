package harness

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// CLI runs the binary's commands that end by themselves.
type CLI struct {
	t     testing.TB
	env   []string
	stdin io.Reader
}

// Outcome is how a command ended.
type Outcome struct {
	Status   int
	Out, Err string
}

// NewCLI returns a CLI that asks the broker at a URL.
func NewCLI(t testing.TB, server string) CLI {
	return CLI{t: t, env: []string{"TARN_SERVER=" + server}}
}

// Env adds variables, each written KEY=value.
func (c CLI) Env(variables ...string) CLI {
	c.env = slices.Concat(c.env, variables)
	return c
}

// Stdin gives the next command a text as its standard input.
func (c CLI) Stdin(text string) CLI {
	c.stdin = strings.NewReader(text)
	return c
}

// Command is for Spawn.
func (c CLI) Command(args ...string) Command {
	return Command{Path: Binary(c.t), Args: args, Env: c.env, Stdin: c.stdin}
}

// Try runs a command, however it ends.
func (c CLI) Try(args ...string) Outcome {
	c.t.Helper()
	var out, errs bytes.Buffer
	cmd := exec.CommandContext(Context(c.t), Binary(c.t), args...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = append(environment(), c.env...), c.stdin, &out, &errs
	if err := cmd.Run(); cmd.ProcessState == nil {
		require.NoError(c.t, err)
	}
	return Outcome{cmd.ProcessState.ExitCode(), out.String(), errs.String()}
}

// Run returns the output of a command that must succeed.
func (c CLI) Run(args ...string) string {
	c.t.Helper()
	outcome := c.Try(args...)
	require.Zero(c.t, outcome.Status, "tarn %q: %s%s", args, outcome.Out, outcome.Err)
	return outcome.Out
}

// JSON is Run with --json.
func (c CLI) JSON(into any, args ...string) {
	c.t.Helper()
	require.NoError(c.t, json.Unmarshal([]byte(c.Run(append(args, "--json")...)), into))
}

// Refuses runs a command that must end with a status, and one line that holds a text.
func (c CLI) Refuses(status int, text string, args ...string) {
	c.t.Helper()
	outcome := c.Try(args...)
	require.Equal(c.t, status, outcome.Status, "tarn %q: %s%s", args, outcome.Out, outcome.Err)
	require.Regexp(c.t, `^tarn: [^\n]+\n$`, outcome.Err)
	require.Contains(c.t, outcome.Err, text)
}

// Await repeats a command until it ends with a status, and its output holds some texts.
func (c CLI) Await(status int, args []string, texts ...string) string {
	c.t.Helper()
	var outcome Outcome
	Eventually(c.t, fmt.Sprintf("tarn %q to end with %d and print %q", args, status, texts), func() error {
		outcome = c.Try(args...)
		if outcome.Status != status || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(outcome.Out, text) }) {
			return fmt.Errorf("it ended with %d:\n%s%s", outcome.Status, outcome.Out, outcome.Err)
		}
		return nil
	})
	return outcome.Out
}
