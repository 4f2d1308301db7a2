package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/require"
)

var (
	moduleRoot = sync.OnceValues(func() (string, error) {
		out, err := exec.Command("go", "env", "GOMOD").Output()
		return filepath.Dir(strings.TrimSpace(string(out))), err
	})
	tarnBinary = sync.OnceValues(func() (string, error) { return build("./cmd/tarn") })
	etcdBinary = sync.OnceValues(func() (string, error) { return build("./integration/internal/etcd") })
)

// Root is the repository's top folder.
func Root(t testing.TB) string { return must(t, moduleRoot) }

// Binary is the path of tarn, built from the working tree.
func Binary(t testing.TB) string { return must(t, tarnBinary) }

func must(t testing.TB, get func() (string, error)) string {
	t.Helper()
	value, err := get()
	require.NoError(t, err)
	return value
}

// build compiles a command to a fixed path, where the go tool finds it up to
// date the next time and skips the link. The lock is against the test
// processes of other packages.
func build(pkg string) (string, error) {
	root, err := moduleRoot()
	if err != nil {
		return "", err
	}
	binary := filepath.Join(root, "bin", "test", path.Base(pkg))
	if err := os.MkdirAll(filepath.Dir(binary), 0o755); err != nil {
		return "", err
	}
	lock := flock.New(binary + ".lock")
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()

	cmd := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-w", "-o", binary, pkg)
	cmd.Dir = root
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", pkg, err, out)
	}
	return binary, nil
}
