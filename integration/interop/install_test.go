//go:build interop

package interop

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/integration/internal/harness"
)

// These two compile, and so run alone: beside them, other tests would starve.

func TestGoInstallFromACloneWorksAnywhere(t *testing.T) {
	harness.Binary(t) // fills the build cache, which takes longer than a command may
	clone, bin := t.TempDir(), t.TempDir()
	harness.Run(t, harness.Command{Path: "git", Args: []string{"clone", "--quiet", "file://" + harness.Root(t), clone}})
	harness.Run(t, harness.Command{Path: "go", Args: []string{"install", "./cmd/tarn"}, Dir: clone, Env: []string{"GOBIN=" + bin}})
	require.NoError(t, os.RemoveAll(clone))
	requireWorkingBinary(t, filepath.Join(bin, "tarn"))
}

func TestReleaseArchiveWorksAnywhere(t *testing.T) {
	harness.Binary(t)
	dist := t.TempDir()
	harness.Run(t, harness.Command{
		Path: "make", Dir: harness.Root(t),
		Args: []string{"dist", "DIST=" + dist, "VERSION=v0.0.0", "PLATFORMS=" + runtime.GOOS + "/" + runtime.GOARCH},
	})
	name := fmt.Sprintf("tarn_v0.0.0_%s_%s", runtime.GOOS, runtime.GOARCH)
	archive, err := os.ReadFile(filepath.Join(dist, name+".tar.gz"))
	require.NoError(t, err)
	checksums, err := os.ReadFile(filepath.Join(dist, "checksums.txt"))
	require.NoError(t, err)
	require.Equal(t, fmt.Sprintf("%x  %s.tar.gz\n", sha256.Sum256(archive), name), string(checksums))

	harness.Run(t, harness.Command{Path: "tar", Args: []string{"-xzf", name + ".tar.gz"}, Dir: dist})
	binary := filepath.Join(dist, name, "tarn")
	require.Contains(t, harness.Run(t, harness.Command{Path: binary, Args: []string{"--version"}}), "v0.0.0")
	requireWorkingBinary(t, binary)
}

// requireWorkingBinary runs it in an empty folder, with a relative data folder.
func requireWorkingBinary(t *testing.T, binary string) {
	dev := harness.NewDev(t, nil, "--data-dir=my data")
	dev.Path = binary
	dev.Start()
	harness.CreateTopic(t, dev, "greetings", 1, harness.RawTable())
	franzDriver.produce(t, dev, "greetings", "hello\nworld\n")
	dev.Kill()
	dev.Start()
	require.Len(t, harness.ReadTopic(t, dev, "greetings")[0], 2)
	harness.Eventually(t, "a commit to the table", func() error {
		table, err := harness.LoadTable(dev, "tarn.greetings")
		if err == nil && table.CurrentSnapshot() == nil {
			err = os.ErrNotExist
		}
		return err
	})
	require.Equal(t, []string{"hello", "world"}, pyicebergValues(t, dev, "tarn.greetings"))
}
