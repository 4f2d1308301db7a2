// Package reload keeps a value in step with the files that it is made from.
//
// It reads the files again by name and compares their bytes, so it makes no
// difference how they are replaced: in place, by rename, or by swapping a
// symlink above them as Kubernetes does.
package reload

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/tarn/tarn/internal/limits"
)

// interval is the least time between two looks at the files.
const interval = time.Second

// Value is what some files last held that made sense.
type Value[T any] struct {
	paths   []string
	parse   func(contents [][]byte) (T, error)
	log     *zap.Logger
	current atomic.Pointer[T]

	mu       sync.Mutex
	looked   time.Time
	contents [][]byte
	trouble  string
}

// Open reads the files, which must be good now. parse gets their contents, in
// order. Its errors are logged, so they must not quote a secret.
func Open[T any](log *zap.Logger, parse func(contents [][]byte) (T, error), paths ...string) (*Value[T], error) {
	v := &Value[T]{paths: paths, parse: parse, log: log}
	_, err := v.look()
	return v, err
}

// Get returns the value. While the files are missing or bad, as between the
// replacement of a certificate and of its key, it stays what it was.
func (v *Value[T]) Get() T {
	// A slow disk holds up one caller, and not all.
	if v.mu.TryLock() {
		defer v.mu.Unlock()
		if time.Since(v.looked) >= interval {
			v.report(v.look())
		}
	}
	return *v.current.Load()
}

func (v *Value[T]) look() (changed bool, err error) {
	v.looked = time.Now()
	contents := make([][]byte, len(v.paths))
	for i, path := range v.paths {
		if contents[i], err = read(path); err != nil {
			return false, err
		}
	}
	if slices.EqualFunc(contents, v.contents, bytes.Equal) {
		return false, nil
	}
	value, err := v.parse(contents)
	if err != nil {
		return false, fmt.Errorf("%s: %w", strings.Join(v.paths, " and "), err)
	}
	v.contents = contents
	v.current.Store(&value)
	return true, nil
}

func (v *Value[T]) report(changed bool, err error) {
	switch {
	case err == nil:
		if v.trouble = ""; changed {
			v.log.Info("reloaded", zap.Strings("files", v.paths))
		}
	case err.Error() != v.trouble:
		v.trouble = err.Error()
		v.log.Warn("cannot reload; keeping what was last read", zap.Error(err))
	}
}

func read(path string) ([]byte, error) {
	// The system's error would quote it.
	if strings.Contains(path, "-----BEGIN") {
		return nil, errors.New("expected the name of a file, and got PEM text")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, limits.CredentialFileBytes+1))
	if len(data) > limits.CredentialFileBytes {
		return nil, fmt.Errorf("%s is larger than the limit of %d bytes", path, limits.CredentialFileBytes)
	}
	return data, err
}

// Secret returns a function that gives the one secret in a file, less the
// white space and the byte order mark that editors put around it.
func Secret(log *zap.Logger, path string) (func() string, error) {
	v, err := Open(log, func(contents [][]byte) (string, error) {
		secret := strings.TrimSpace(strings.TrimPrefix(string(contents[0]), "\ufeff"))
		if secret == "" {
			return "", errors.New("the file is empty")
		}
		return secret, nil
	}, path)
	if err != nil {
		return nil, err
	}
	return v.Get, nil
}
