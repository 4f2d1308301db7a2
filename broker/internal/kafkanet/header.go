package kafkanet

import (
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// header is what precedes a request's body.
type header struct {
	correlationID int32
	clientID      string
	// request is empty but for its version, and rest is what to fill it from.
	// It is nil for an ApiVersions request newer than the server.
	request kmsg.Request
	rest    []byte
}

func readHeader(frame []byte, serves func(key, version int16) bool) (h header, err error) {
	r := kbin.Reader{Src: frame}
	key, version := r.Int16(), r.Int16()
	h.correlationID = r.Int32()
	if id := r.NullableString(); id != nil {
		h.clientID = *id
	}
	switch {
	case !r.Ok():
		return h, malformed("the request's header is cut short")
	case serves(key, version):
	case key == kmsg.ApiVersions.Int16():
		return h, nil
	default:
		return h, malformed("API %d (%s) version %d is not served", key, kmsg.NameForKey(key), version)
	}
	h.request = kmsg.RequestForKey(key)
	h.request.SetVersion(version)
	if h.request.IsFlexible() {
		skipTags(&r)
	}
	if !r.Ok() {
		return h, malformed("the request's header is cut short")
	}
	h.rest = r.Src
	return h, nil
}

// skipTags passes over tagged fields, and returns their number.
func skipTags(r *kbin.Reader) (n int) {
	for count := r.Uvarint(); count > 0 && r.Ok(); count, n = count-1, n+1 {
		r.Uvarint()
		r.Span(int(r.Uvarint()))
	}
	return n
}
