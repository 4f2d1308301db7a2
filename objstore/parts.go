package objstore

import (
	"errors"
	"io"
	"sync"
)

// partsReader reads byte slices end to end, and can start again for a retry.
type partsReader struct {
	// mu is needed because an HTTP transport may still read for one attempt when the next rewinds.
	mu       sync.Mutex
	parts    [][]byte
	part, at int
}

func (r *partsReader) Read(p []byte) (n int, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for n < len(p) && r.part < len(r.parts) {
		copied := copy(p[n:], r.parts[r.part][r.at:])
		n += copied
		if r.at += copied; r.at == len(r.parts[r.part]) {
			r.part, r.at = r.part+1, 0
		}
	}
	if n == 0 && len(p) > 0 {
		return 0, io.EOF
	}
	return n, nil
}

func (r *partsReader) Seek(offset int64, whence int) (int64, error) {
	if offset != 0 || whence != io.SeekStart {
		return 0, errors.New("an upload can only be rewound to its start")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.part, r.at = 0, 0
	return 0, nil
}
