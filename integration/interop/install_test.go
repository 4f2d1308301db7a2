//go:build interop

package interop

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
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
	files := []string{name + ".tar.gz", "tarn-0.0.0.tgz"}
	if runtime.GOOS == "linux" {
		image := "tarn-image_v0.0.0_" + runtime.GOARCH + ".tar"
		files = append(files, image)
		requireWorkingImage(t, filepath.Join(dist, image))
	}
	var sums []string
	for _, file := range files {
		data, err := os.ReadFile(filepath.Join(dist, file))
		require.NoError(t, err)
		sums = append(sums, fmt.Sprintf("%x  %s\n", sha256.Sum256(data), file))
	}
	checksums, err := os.ReadFile(filepath.Join(dist, "checksums.txt"))
	require.NoError(t, err)
	require.ElementsMatch(t, sums, slices.Collect(strings.Lines(string(checksums))))

	harness.Run(t, harness.Command{Path: "tar", Args: []string{"-xzf", name + ".tar.gz"}, Dir: dist})
	binary := filepath.Join(dist, name, "tarn")
	require.Contains(t, harness.Run(t, harness.Command{Path: binary, Args: []string{"--version"}}), "v0.0.0")
	requireWorkingBinary(t, binary)
}

// requireWorkingImage unpacks it as `docker load` would, and runs its entry point.
func requireWorkingImage(t *testing.T, archive string) {
	layout, root := t.TempDir(), t.TempDir()
	read := func(name string, value any) {
		text, err := os.ReadFile(filepath.Join(layout, name))
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(text, value))
	}
	harness.Run(t, harness.Command{Path: "tar", Args: []string{"-xf", archive}, Dir: layout})
	var images []struct {
		Config           string
		RepoTags, Layers []string
	}
	read("manifest.json", &images)
	require.Equal(t, []string{"tarn:v0.0.0"}, images[0].RepoTags)
	var image struct{ Config struct{ Entrypoint []string } }
	read(images[0].Config, &image)
	harness.Run(t, harness.Command{Path: "tar", Args: []string{"-xzf", filepath.Join(layout, images[0].Layers[0])}, Dir: root})

	require.Contains(t, harness.Run(t, harness.Command{Path: filepath.Join(root, image.Config.Entrypoint[0]), Args: []string{"--version"}}), "v0.0.0")
	roots, err := os.ReadFile(filepath.Join(root, "etc/ssl/certs/ca-certificates.crt"))
	require.NoError(t, err)
	var names []string
	for block, rest := pem.Decode(roots); block != nil; block, rest = pem.Decode(rest) {
		certificate, err := x509.ParseCertificate(block.Bytes)
		require.NoError(t, err)
		names = append(names, certificate.Subject.CommonName)
	}
	require.Contains(t, names, "Amazon Root CA 1")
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
