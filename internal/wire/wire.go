// Package wire reads and writes the fields of Tarn's binary formats: varints,
// big-endian checksums, and strings and lists with a varint length in front.
package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// ErrMalformed reports bytes that no Writer produced.
var ErrMalformed = errors.New("malformed encoding")

// Writer appends fields to Buf.
type Writer struct{ Buf []byte }

// Byte writes one byte.
func (w *Writer) Byte(v byte) { w.Buf = append(w.Buf, v) }

// Bool writes 0 or 1.
func (w *Writer) Bool(v bool) {
	if v {
		w.Byte(1)
	} else {
		w.Byte(0)
	}
}

// Int writes a zigzag varint.
func (w *Writer) Int(v int64) { w.Buf = binary.AppendVarint(w.Buf, v) }

// Uint writes a varint.
func (w *Writer) Uint(v uint64) { w.Buf = binary.AppendUvarint(w.Buf, v) }

// Fixed32 writes four big-endian bytes.
func (w *Writer) Fixed32(v uint32) { w.Buf = binary.BigEndian.AppendUint32(w.Buf, v) }

// Raw writes v with no length.
func (w *Writer) Raw(v []byte) { w.Buf = append(w.Buf, v...) }

// Text writes a length and the string.
func (w *Writer) Text(v string) {
	w.Uint(uint64(len(v)))
	w.Buf = append(w.Buf, v...)
}

// WriteList writes a count and each item.
func WriteList[T any](w *Writer, items []T, write func(*T, *Writer)) {
	w.Uint(uint64(len(items)))
	for i := range items {
		write(&items[i], w)
	}
}

// Reader consumes fields. After the first fault every read returns zero, so a
// decoder checks Close once at the end.
type Reader struct {
	buf []byte
	err error
}

// NewReader reads from buf, which it does not copy.
func NewReader(buf []byte) *Reader { return &Reader{buf: buf} }

// Fail records a fault that the decoder found, unless there is an earlier one.
func (r *Reader) Fail(err error) {
	if r.err == nil {
		r.err, r.buf = err, nil
	}
}

// Len returns how many bytes are left.
func (r *Reader) Len() int { return len(r.buf) }

// Close reports the first fault, or bytes left over.
func (r *Reader) Close() error {
	if len(r.buf) > 0 {
		r.Fail(ErrMalformed)
	}
	return r.err
}

// Version reads the byte that opens a format, and refuses one newer than known.
func (r *Reader) Version(format string, known byte) {
	if v := r.Byte(); v > known {
		r.Fail(fmt.Errorf("%s format %d is newer than this binary, which reads up to %d: upgrade Tarn", format, v, known))
	} else if v == 0 {
		r.Fail(ErrMalformed)
	}
}

// Raw returns the next n bytes, or n zeros after a fault. n must not come from the input.
func (r *Reader) Raw(n int) []byte {
	if n > len(r.buf) {
		r.Fail(ErrMalformed)
		return make([]byte, n)
	}
	v := r.buf[:n:n]
	r.buf = r.buf[n:]
	return v
}

// Byte reads one byte.
func (r *Reader) Byte() byte { return r.Raw(1)[0] }

// Bool reads what Writer.Bool wrote.
func (r *Reader) Bool() bool { return r.Byte() != 0 }

// Fixed32 reads four big-endian bytes.
func (r *Reader) Fixed32() uint32 { return binary.BigEndian.Uint32(r.Raw(4)) }

// Uint reads a varint.
func (r *Reader) Uint() uint64 {
	v, n := binary.Uvarint(r.buf)
	if n <= 0 {
		r.Fail(ErrMalformed)
		return 0
	}
	r.buf = r.buf[n:]
	return v
}

// Int reads a zigzag varint.
func (r *Reader) Int() int64 {
	v := r.Uint()
	return int64(v>>1) ^ -int64(v&1)
}

// Count reads a length, and refuses one that the remaining bytes cannot hold.
func (r *Reader) Count() int {
	n := r.Uint()
	if n > uint64(len(r.buf)) {
		r.Fail(ErrMalformed)
		return 0
	}
	return int(n)
}

// Text reads what Writer.Text wrote.
func (r *Reader) Text() string { return string(r.Raw(r.Count())) }

// ReadList reads what WriteList wrote. An empty list is nil.
func ReadList[T any](r *Reader, read func(*T, *Reader)) []T {
	n := r.Count()
	if n == 0 {
		return nil
	}
	// The count is only a claim, so the list grows with what is really there.
	items := make([]T, 0, min(n, 1024))
	for i := 0; i < n && r.err == nil; i++ {
		var zero T
		items = append(items, zero)
		read(&items[i], r)
	}
	return items
}
