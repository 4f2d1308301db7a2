package owner

import (
	"encoding/binary"
	"fmt"

	"github.com/tarn/tarn/internal/batch"
	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/internal/wire"
)

// A WAL entry is one batch, with its offsets and leader epoch set. The WAL
// checksums it.
//
//	version:u8 | topic:16 | partition:u32 | batch
const (
	entryFormat     = 1
	entryHeaderSize = 1 + len(ids.Topic{}) + 4
)

func entryHeader(p ids.Partition) []byte {
	header := append(make([]byte, 0, entryHeaderSize), entryFormat)
	return binary.BigEndian.AppendUint32(append(header, p.Topic[:]...), uint32(p.Index))
}

func decodeEntry(entry []byte) (ids.Partition, batch.Batch, error) {
	header := entry[:min(len(entry), entryHeaderSize)]
	r := wire.NewReader(header)
	r.Version("WAL entry", entryFormat)
	p := ids.Partition{Topic: ids.Topic(r.Raw(len(ids.Topic{}))), Index: int32(r.Fixed32())}
	if err := r.Close(); err != nil {
		return p, nil, err
	}
	b, rest, err := batch.Next(entry[len(header):])
	if err == nil && len(rest) > 0 {
		err = fmt.Errorf("%d bytes follow the batch: %w", len(rest), wire.ErrMalformed)
	}
	return p, b, err
}
