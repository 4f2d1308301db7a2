package metadata_test

import (
	"context"
	"fmt"
	"sync"

	"github.com/tarn/tarn/internal/extent"
	"github.com/tarn/tarn/internal/ids"
)

// memoryObjects holds footers and pages, since this package may not import the bucket.
type memoryObjects struct{ stored sync.Map }

func newMemoryObjects() *memoryObjects { return new(memoryObjects) }

func (m *memoryObjects) put(span extent.Span, value any) { m.stored.Store(span, value) }

func load[T any](m *memoryObjects, span extent.Span) (value T, err error) {
	found, ok := m.stored.Load(span)
	if !ok {
		return value, fmt.Errorf("nothing at %+v", span)
	}
	return found.(T), nil
}

func (m *memoryObjects) ReadFooter(_ context.Context, span extent.Span) (*extent.Footer, error) {
	return load[*extent.Footer](m, span)
}

func (m *memoryObjects) ReadPage(_ context.Context, span extent.Span) ([]byte, error) {
	return load[[]byte](m, span)
}

func (m *memoryObjects) WritePages(_ context.Context, id ids.Object, pages [][]byte) (spans []extent.Span, err error) {
	for i, page := range pages {
		spans = append(spans, extent.Span{Object: id, Pos: int64(i), Len: int64(len(page))})
		m.put(spans[i], page)
	}
	return spans, nil
}
