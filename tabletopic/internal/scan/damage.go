package scan

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"

	"github.com/tarn/tarn/internal/api"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/objstore"
	"github.com/tarn/tarn/tabletopic/internal/anyfile"
)

// Missing reports whether the bucket answered, and has no such file.
func Missing(err error) bool { return errors.Is(err, objstore.ErrNotFound) }

// Damaged reports whether a file is missing, or not as it was written.
func Damaged(err error) bool { return Missing(err) || errors.Is(err, objstore.ErrCorrupt) }

// Fault is a damaged file, and the error that showed it.
type Fault struct {
	*File
	Err error
}

// Describe words the fault.
func (f Fault) Describe() api.DamagedFile {
	if Missing(f.Err) {
		return api.DamagedFile{URL: f.FilePath(), Problem: "missing"}
	}
	_, detail, _ := strings.Cut(f.Err.Error(), objstore.ErrCorrupt.Error())
	return api.DamagedFile{URL: f.FilePath(), Problem: "corrupt" + detail}
}

// Check reads every page of the files that wanted accepts, which tests the
// checksums that they have, and adds the damaged ones to Faults. Calls of done do not overlap.
func (t *Table) Check(ctx context.Context, wanted func(*File) bool, done func(*File)) error {
	var mu sync.Mutex
	faults := map[string]Fault{}
	defer func() { maps.Copy(t.Faults, faults) }()
	return t.eachAtOnce(ctx, wanted, func(ctx context.Context, f *File) error {
		err := t.check(ctx, f)
		if Damaged(err) {
			err = t.check(ctx, f) // it may have happened on the way
		}
		mu.Lock()
		defer mu.Unlock()
		if done(f); !Damaged(err) {
			return err
		}
		if faults[f.FilePath()] = (Fault{f, err}); len(faults) > limits.DamagedFiles {
			return fmt.Errorf("over %d files of %s are damaged, such as: %v", limits.DamagedFiles, t.Name, err)
		}
		return nil
	})
}

func (t *Table) check(ctx context.Context, f *File) error {
	file, err := anyfile.Open(ctx, t.Bucket, f.DataFile)
	if err != nil {
		return err
	}
	if file.Rows() != f.Count() {
		return fmt.Errorf("reading %s: %w: it has %d rows, and its manifest says %d", f.FilePath(), objstore.ErrCorrupt, file.Rows(), f.Count())
	}
	return file.Check()
}
