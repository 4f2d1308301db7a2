package scan

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/tarn/tarn/internal/api"
	"github.com/tarn/tarn/objstore"
	"github.com/tarn/tarn/tabletopic/internal/anyfile"
)

// Missing reports whether the bucket answered, and has no such file.
func Missing(err error) bool { return errors.Is(err, objstore.ErrNotFound) }

// Damaged reports whether a file is missing, or not as it was written.
func Damaged(err error) bool { return Missing(err) || errors.Is(err, objstore.ErrCorrupt) }

// Describe words the error that showed the file to be damaged.
func (f *File) Describe(fault error) api.DamagedFile {
	if Missing(fault) {
		return api.DamagedFile{URL: f.FilePath(), Problem: "missing"}
	}
	_, detail, _ := strings.Cut(fault.Error(), objstore.ErrCorrupt.Error())
	return api.DamagedFile{URL: f.FilePath(), Problem: "corrupt" + detail}
}

// SetAside reads every page of every file, which tests the checksums that they
// have. It takes the damaged files out of t.Files, and returns their faults.
// Calls of done do not overlap.
func (t *Table) SetAside(ctx context.Context, done func(*File)) (map[*File]error, error) {
	var mu sync.Mutex
	faults := map[*File]error{}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(openings)
	for _, f := range t.Files {
		group.Go(func() error {
			err := t.check(ctx, f)
			if Damaged(err) {
				err = t.check(ctx, f) // it may have happened on the way
			}
			mu.Lock()
			defer mu.Unlock()
			if done(f); Damaged(err) {
				faults[f], err = err, nil
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	t.Files = slices.DeleteFunc(t.Files, func(f *File) bool { return faults[f] != nil })
	return faults, nil
}

func (t *Table) check(ctx context.Context, f *File) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	file, err := anyfile.Open(ctx, t.Bucket, f.DataFile)
	if err != nil {
		return err
	}
	if file.Rows() != f.Count() {
		return fmt.Errorf("reading %s: %w: it has %d rows, and its manifest says %d", f.FilePath(), objstore.ErrCorrupt, file.Rows(), f.Count())
	}
	return file.Check()
}
