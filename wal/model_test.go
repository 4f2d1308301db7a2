//go:build interop

package wal

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// checkModel has Spin search every state of wal.pml, and returns its report.
func checkModel(t *testing.T, model []byte, defines ...string) string {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "wal.pml"), model, 0o600))
	var out []byte
	for _, args := range [][]string{
		slices.Concat([]string{"spin"}, defines, []string{"-a", "wal.pml"}),
		{"cc", "-O1", "-w", "-DSAFETY", "-o", "pan", "pan.c"},
		{"./pan", "-n", "-w22"},
	} {
		cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
		cmd.Dir = dir
		var err error
		out, err = cmd.CombinedOutput()
		require.NoError(t, err, "%s (Debian's packages are spin and gcc)\n%s", args, out)
	}
	return string(out)
}

func TestModelLosesNoAcknowledgedEntry(t *testing.T) {
	model, err := os.ReadFile("wal.pml")
	require.NoError(t, err)
	report := checkModel(t, model)
	require.Contains(t, report, "errors: 0")
	require.NotContains(t, report, "Search not completed")
	require.NotContains(t, report, "depth too small")
	t.Log(regexp.MustCompile(`\d+ states, stored`).FindString(report))
}

func TestModelCatchesEachPlantedBug(t *testing.T) {
	model, err := os.ReadFile("wal.pml")
	require.NoError(t, err)
	bugs := regexp.MustCompile(`BUG_[A-Z_]+`).FindAllString(string(model), -1)
	slices.Sort(bugs)
	require.NotEmpty(t, bugs)
	for _, bug := range slices.Compact(bugs) {
		t.Run(bug, func(t *testing.T) {
			require.Regexp(t, `assertion violated.*acked<=kept`, checkModel(t, model, "-D"+bug))
		})
	}
}
