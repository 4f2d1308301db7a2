package metadata

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tarn/tarn/internal/extent"
	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/internal/wire"
)

// A checkpoint stays small by moving runs of its extents into pages in the
// bucket, and runs of pages into further pages. An extent weighs its encoded
// size, but at least minWeight, so one bound holds both bytes and count.
const (
	minWeight = 256
	maxWeight = 32 * minWeight
	// hotExtents are the newest, which merging and conversion are about to replace.
	hotExtents = 12
	// pageExtents is the most that one page holds.
	pageExtents = 256
	// inlineProducers is how many producers a checkpoint holds itself.
	inlineProducers = 24
)

func readPage[T any](ctx context.Context, objects Objects, span extent.Span, decode func(*T, *wire.Reader)) ([]T, error) {
	page, err := objects.ReadPage(ctx, span)
	if err != nil {
		return nil, err
	}
	items, err := decodePage(page, decode)
	if err != nil {
		return nil, fmt.Errorf("index page in %s: %w", span.Object, err)
	}
	return items, nil
}

// openPage returns the extents that a Page extent stands for. They inherit the
// aborts that it was given after they were written.
func openPage(ctx context.Context, objects Objects, page *extent.Extent) ([]extent.Extent, error) {
	children, err := readPage(ctx, objects, page.Span, (*extent.Extent).Decode)
	for i := range children {
		children[i].Aborts = children[i].WithAborts(children[i].Aborts, page.Aborts)
	}
	return children, err
}

// overflow picks the run [i, j) to move into a page, which is empty if the list
// is small enough. Taking the heaviest run of one level keeps the tree shallow.
func overflow(list []extent.Extent) (i, j int) {
	var w wire.Writer
	var total, heaviest, run, start int
	for k := range list {
		w.Buf = w.Buf[:0]
		list[k].Encode(&w)
		if k > 0 && list[k].Level != list[k-1].Level {
			run, start = 0, k
		}
		weight := max(len(w.Buf), minWeight)
		total += weight
		if run += weight; run > heaviest {
			heaviest, i, j = run, start, k+1
		}
	}
	switch {
	case total <= maxWeight:
		return 0, 0
	case heaviest == minWeight: // no two neighbours share a level
		return 0, len(list) / 2
	case j == len(list) && j-i >= 2*hotExtents:
		j -= hotExtents
	}
	return i, min(j, i+pageExtents)
}

// pageOver returns the Page extent that stands for children.
func pageOver(children []extent.Extent, span extent.Span) extent.Extent {
	page := extent.Join(children)
	page.Kind, page.Span, page.Aborts = extent.Page, span, nil
	for i := range children {
		page.Level = max(page.Level, children[i].Level+1)
	}
	return page
}

// shrink moves to the bucket what makes the logs' checkpoints too large. Pages
// of all the logs share an object. It returns the objects that it wrote, also
// with an error, for the caller to settle.
func (w *Writer) shrink(ctx context.Context, logs []*Log) (objects []ids.Object, err error) {
	for _, l := range logs {
		if l.olderProducers == nil {
			l.producers = extent.Forget(slices.Clone(l.producers), limits.PartitionProducers, time.Now())
		}
	}
	for {
		var pages [][]byte
		var placed []func(extent.Span)
		for _, l := range logs {
			if i, j := overflow(l.extents); i < j {
				pages = append(pages, encodePage(l.extents[i:j], (*extent.Extent).Encode))
				placed = append(placed, func(span extent.Span) {
					l.extents = slices.Replace(slices.Clone(l.extents), i, j, pageOver(l.extents[i:j], span))
				})
			}
			if len(l.producers) > inlineProducers {
				all, err := l.Producers(ctx)
				if err != nil {
					return objects, err
				}
				pages = append(pages, encodePage(all, (*extent.Producer).Encode))
				placed = append(placed, func(span extent.Span) { l.producers, l.olderProducers = nil, &span })
			}
		}
		if len(pages) == 0 {
			return objects, nil
		}
		id := w.NewObject()
		objects = append(objects, id)
		spans, err := w.store.objects.WritePages(ctx, id, pages)
		if err != nil {
			return objects, err
		}
		for i, place := range placed {
			place(spans[i])
		}
	}
}
