package rows

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/internal/batch"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/objstore"
)

func inputsOf(files []*File) (inputs []Input) {
	for _, stored := range storedOf(files) {
		inputs = append(inputs, Input{Stored: stored})
	}
	return inputs
}

// merge replaces the files of each table partition with one.
func (f *fixture) merge() {
	f.t.Helper()
	groups := map[string][]*File{}
	for _, file := range f.files {
		key := fmt.Sprint(file.DeadLetters, file.SpecID, file.Partition)
		groups[key] = append(groups[key], file)
	}
	f.files = nil
	for _, key := range slices.Sorted(maps.Keys(groups)) {
		file, schema := *groups[key][0], f.table.Schema
		if file.DeadLetters {
			schema = DeadLetterSchema()
		}
		file.Path += ".merged"
		merged, err := Merge(f.t.Context(), f.bucket, schema, inputsOf(groups[key]), file.Path, 16*limits.MiB)
		require.NoError(f.t, err)
		file.Summary = merged.Summary
		f.files = append(f.files, &file)
	}
}

func (f *fixture) positions(files ...Stored) (all []string) {
	require.NoError(f.t, NewReader(f.bucket, 0).Scan(f.t.Context(), files, func(partition int32, r *batch.Record) error {
		all = append(all, fmt.Sprint(partition, "/", r.Offset))
		return nil
	}))
	return all
}

func TestMergeLargerThanItsMemoryLeavesOutDeletedRowsAndSaysWhereTheRestWent(t *testing.T) {
	f, r := newFixture(t, Options{Mode: modeRaw}), seeded(1)
	for range 6 {
		var runs []Run
		for partition := range int32(3) {
			values := make([][]byte, 300)
			for i := range values {
				values[i] = randomBytes(r, 2000)
			}
			runs = append(runs, f.runOf(partition, recordsOf(values...)))
		}
		f.convert(runs...)
	}
	inputs := inputsOf(f.files)
	inputs[1].Deleted, inputs[4].Deleted = roaring.BitmapOf(0, 7, 8, 899, 5000), roaring.Flip(roaring.New(), 0, 900)
	merged, err := Merge(t.Context(), f.bucket, f.table.Schema, inputs, "merged", limits.MiB)
	require.NoError(t, err)
	require.EqualValues(t, 5*900-4, merged.Rows)
	require.Greater(t, len(merged.SplitOffsets), 3, "row groups")

	var pieced []string
	for _, p := range merged.Pieces {
		pieced = append(pieced, f.positions(inputs[p.Input].Stored)[p.FirstRow:][:p.Rows]...)
	}
	require.Equal(t, f.positions(Stored{"merged", merged.Size}), pieced)
	require.NotContains(t, pieced, "0/307")

	merged, err = Merge(t.Context(), f.bucket, f.table.Schema, inputs[4:5], "empty", limits.MiB)
	require.NoError(t, err)
	require.Zero(t, merged.Rows)
}

func TestMergedFileHasTheBoundsAndCountsOfOneWrittenWhole(t *testing.T) {
	documents := []string{`{"a":1.5,"s":"m"}`, `{"a":-7,"list":[1,2]}`, `{"s":"a","nested":{"b":true}}`, `{"s":"z","list":[]}`}
	whole, pieces := newFixture(t, Options{Mode: modeJSON}), newFixture(t, Options{Mode: modeJSON})
	for _, f := range []*fixture{whole, pieces} {
		f.produce(documents...) // so that both have the same columns
		f.files = nil
	}
	records := recordsOf(documents...)
	whole.convert(whole.runOf(0, records))
	for i := range records {
		pieces.convert(pieces.runOf(0, records[i:i+1]))
	}
	pieces.merge()
	want, got := whole.files[0].Summary, pieces.files[0].Summary
	want.ColumnSizes, want.Size = got.ColumnSizes, got.Size
	require.Equal(t, want, got)
}

func TestMergeRefusesWhatItCannotKeep(t *testing.T) {
	f := newFixture(t, Options{Mode: modeRaw})
	run := f.runOf(0, recordsOf("a"))
	f.convert(run)
	f.convert(run)
	_, err := Merge(t.Context(), f.bucket, f.table.Schema, inputsOf(f.files), "merged", limits.MiB)
	require.ErrorIs(t, err, ErrUnmergeable)
	require.ErrorContains(t, err, "offset 0 of partition 0 is in")
	f.produced[0] = f.produced[0][:1]
	f.requireExact() // a consumer gets it once

	narrower := iceberg.NewSchema(1, f.table.Schema.Fields()[1:]...)
	_, err = Merge(t.Context(), f.bucket, narrower, inputsOf(f.files[:1]), "merged", limits.MiB)
	require.ErrorIs(t, err, ErrUnmergeable)
	require.ErrorContains(t, err, `the column for "value" is missing`)
}

// spoiling stores other bytes than it was given.
type spoiling struct{ objstore.Bucket }

func (b spoiling) Upload(ctx context.Context, name string, body io.Reader) error {
	data, err := io.ReadAll(body)
	if err != nil {
		return err
	}
	data[len(data)/4] ^= 1
	return b.Put(ctx, name, data)
}

func TestMergeIsVerifiedAsTheBucketHasIt(t *testing.T) {
	f := newFixture(t, Options{Mode: modeRaw})
	for seed := range 8 {
		f.convert(f.runOf(0, recordsOf(randomBytes(seeded(seed), 50_000))))
	}
	_, err := Merge(t.Context(), spoiling{f.bucket}, f.table.Schema, inputsOf(f.files), "merged", limits.MiB)
	require.ErrorContains(t, err, "verifying a merge")
}
