package kafkanet

import (
	"bufio"
	"crypto/tls"
	"encoding/binary"
	"net"
	"sync"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/internal/limits"
)

// frame returns what to send, or nil.
func (r *Reply) frame(correlationID int32) net.Buffers {
	if r.Token != nil {
		return net.Buffers{kbin.AppendBytes(nil, r.Token)}
	}
	if r.Body == nil {
		return nil
	}
	head := kbin.AppendInt32(make([]byte, 4, 256), correlationID)
	// A client must be able to read ApiVersions before it knows any version.
	if r.Body.IsFlexible() && r.Body.Key() != kmsg.ApiVersions.Int16() {
		head = append(head, 0)
	}
	if r.Encoded == nil {
		head = r.Body.AppendTo(head)
	}
	parts, size := append(net.Buffers{head}, r.Encoded...), -4
	for _, part := range parts {
		size += len(part)
	}
	binary.BigEndian.PutUint32(head, uint32(size))
	return parts
}

// gatherers hold one TLS record each.
var gatherers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 16*limits.KiB) }}

func send(socket net.Conn, parts net.Buffers) error {
	if _, secure := socket.(*tls.Conn); !secure || len(parts) == 1 {
		_, err := parts.WriteTo(socket)
		return err
	}
	// TLS would make a record and a system call of each part.
	out := gatherers.Get().(*bufio.Writer)
	out.Reset(socket)
	_, _ = parts.WriteTo(out) // Flush repeats the error
	err := out.Flush()
	out.Reset(nil)
	gatherers.Put(out)
	return err
}
