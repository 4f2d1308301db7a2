package anyfile

import (
	"errors"
	"fmt"
	"io"

	"github.com/parquet-go/parquet-go"
)

// Check decodes every page of every column, and tests those that have a checksum.
func (f *File) Check() error {
	return f.remote.guard(func() error {
		for _, group := range f.parquet.RowGroups() {
			for _, chunk := range group.ColumnChunks() {
				if err := checkChunk(chunk); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

func checkChunk(chunk parquet.ColumnChunk) error {
	pages := chunk.Pages()
	defer func() { _ = pages.Close() }() // it only returns buffers
	for left := chunk.NumValues(); left > 0; {
		page, err := pages.ReadPage()
		if errors.Is(err, io.EOF) {
			return fmt.Errorf("column %d ends %d values early", chunk.Column(), left)
		} else if err != nil {
			return err
		}
		left -= page.NumValues()
		parquet.Release(page)
	}
	return nil
}
