package batch

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/tarn/tarn/internal/limits"
)

// Codec is a batch's compression.
type Codec int8

// The codecs, with Kafka's numbers.
const (
	None Codec = iota
	Gzip
	Snappy
	LZ4
	Zstd
)

func (c Codec) String() string {
	if c < None || c > Zstd {
		return fmt.Sprintf("codec %d", int8(c))
	}
	return [...]string{"none", "gzip", "snappy", "lz4", "zstd"}[c]
}

var errTooLarge = errors.New("too large")

// inflater and deflater hold the state of the streaming codecs between batches.
type (
	inflater struct {
		src  bytes.Reader
		gzip gzip.Reader
		lz4  *lz4.Reader
	}
	deflater struct {
		gzip *gzip.Writer
		lz4  *lz4.Writer
	}
)

var (
	inflaters = sync.Pool{New: func() any { return &inflater{lz4: lz4.NewReader(nil)} }}
	deflaters = sync.Pool{New: func() any {
		d := &deflater{gzip: gzip.NewWriter(nil), lz4: lz4.NewWriter(nil)}
		// Consumers allocate a block for each batch, and the library's default is 4 MiB.
		must(d.lz4.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false)))
		return d
	}}

	// zstdDecoders has one for each limit.
	zstdDecoders = map[int]func() *zstd.Decoder{
		usualBytes:               zstdDecoder(usualBytes),
		limits.DecompressedBatch: zstdDecoder(limits.DecompressedBatch),
	}
	zstdEncoder = sync.OnceValue(func() *zstd.Encoder {
		e, err := zstd.NewWriter(nil, zstd.WithEncoderCRC(false), zstd.WithWindowSize(limits.MiB))
		must(err)
		return e
	})
)

func zstdDecoder(limit uint64) func() *zstd.Decoder {
	return sync.OnceValue(func() *zstd.Decoder {
		d, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecoderMaxMemory(limit))
		must(err)
		return d
	})
}

// must is for calls whose only faults are wrong constants or a failing write to memory.
func must(err error) {
	if err != nil {
		panic(err)
	}
}

// decompress decodes src into buf, which is empty, growing it as needed. Past
// limit, the error is errTooLarge.
func (c Codec) decompress(buf, src []byte, limit int) (plain []byte, err error) {
	switch c {
	case Gzip, LZ4:
		plain, err = inflate(c, buf, src, limit)
	case Snappy:
		plain, err = unsnappy(buf, src, limit)
	case Zstd:
		plain, err = zstdDecoders[limit]().DecodeAll(src, buf)
	default:
		return nil, refuse(unsupportedCompression, "the record batch is compressed with unknown %s", c)
	}
	if errors.Is(err, errTooLarge) || errors.Is(err, zstd.ErrDecoderSizeExceeded) || errors.Is(err, zstd.ErrWindowSizeExceeded) {
		return nil, errTooLarge
	}
	if err != nil {
		// The CRC was right, so sending it again cannot help, and CORRUPT_MESSAGE would ask for that.
		return nil, refuse(invalidRecord, "the record batch is not valid %s: %v", c, err)
	}
	return plain, nil
}

// inflateRoom is kept free in a buffer: with room for a whole block, lz4
// decodes in place and saves a copy.
const inflateRoom = 64 * limits.KiB

func (in *inflater) open(c Codec, src []byte) (io.Reader, error) {
	in.src.Reset(src)
	if c == LZ4 {
		in.lz4.Reset(&in.src)
		return in.lz4, nil
	}
	return &in.gzip, in.gzip.Reset(&in.src)
}

// measure returns what src decompresses to, without keeping it. It stops soon
// after limit, and at any fault, which is left for decompress to report.
func (c Codec) measure(src []byte, limit int) (size int) {
	var r io.Reader
	var err error
	switch c {
	case Snappy:
		_ = eachSnappyBlock(src, func(block []byte) error {
			n, err := snappy.DecodedLen(block)
			size = min(size+n, limit+1)
			return err
		})
		return size
	case Zstd:
		d, err := zstd.NewReader(bytes.NewReader(src), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(uint64(limit)))
		must(err)
		defer d.Close()
		r = d
	default:
		if r, err = (&inflater{lz4: lz4.NewReader(nil)}).open(c, src); err != nil {
			return 0
		}
	}
	n, _ := io.CopyN(io.Discard, r, int64(limit)+1)
	return int(n)
}

func inflate(c Codec, buf, src []byte, limit int) ([]byte, error) {
	in := inflaters.Get().(*inflater)
	defer func() {
		in.src.Reset(nil)
		inflaters.Put(in)
	}()
	r, err := in.open(c, src)
	if err != nil {
		return nil, err
	}
	for {
		if cap(buf)-len(buf) < inflateRoom {
			buf = slices.Grow(buf, max(inflateRoom, min(len(buf), limit-len(buf))))
		}
		n, err := r.Read(buf[len(buf):cap(buf)])
		buf = buf[:len(buf)+n]
		switch {
		case len(buf) > limit:
			return nil, errTooLarge
		case errors.Is(err, io.EOF):
			return buf, nil
		case err != nil:
			return nil, err
		}
	}
}

// Java frames snappy blocks as its xerial library does: this magic and two
// versions, then each block after its length. Other clients send one bare block.
const (
	xerialMagic      = "\x82SNAPPY\x00"
	xerialHeaderSize = 16
)

func eachSnappyBlock(src []byte, fn func([]byte) error) (err error) {
	if len(src) < xerialHeaderSize || string(src[:len(xerialMagic)]) != xerialMagic {
		return fn(src)
	}
	for src = src[xerialHeaderSize:]; len(src) > 0 && err == nil; {
		if len(src) < 4 || int64(be.Uint32(src)) > int64(len(src)-4) {
			return io.ErrUnexpectedEOF
		}
		end := 4 + int(be.Uint32(src))
		err, src = fn(src[4:end]), src[end:]
	}
	return err
}

func unsnappy(buf, src []byte, limit int) ([]byte, error) {
	err := eachSnappyBlock(src, func(block []byte) (err error) {
		buf, err = appendSnappyBlock(buf, block, limit)
		return err
	})
	return buf, err
}

func appendSnappyBlock(buf, block []byte, limit int) ([]byte, error) {
	n, err := snappy.DecodedLen(block)
	if err != nil {
		return nil, err
	}
	if n > limit-len(buf) {
		return nil, errTooLarge
	}
	buf = slices.Grow(buf, n)
	// The lax decoder also takes S2's extensions, which consumers could not read.
	_, err = snappy.DecodeStrict(buf[len(buf):len(buf)+n], block)
	return buf[:len(buf)+n], err
}

// compress appends src, encoded, to dst.
func (c Codec) compress(dst, src []byte) []byte {
	switch c {
	case Gzip, LZ4:
		d := deflaters.Get().(*deflater)
		defer deflaters.Put(d)
		var w interface {
			io.WriteCloser
			Reset(io.Writer)
		} = d.lz4
		if c == Gzip {
			w = d.gzip
		}
		out := bytes.NewBuffer(dst)
		w.Reset(out)
		_, err := w.Write(src)
		must(errors.Join(err, w.Close()))
		return out.Bytes()
	case Snappy:
		return append(dst, xerial.Encode(nil, src)...)
	case Zstd:
		return zstdEncoder().EncodeAll(src, dst)
	default:
		return append(dst, src...)
	}
}
