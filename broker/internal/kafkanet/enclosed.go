package kafkanet

import (
	"bytes"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/internal/limits"
)

// sizeBytes is the prefix that a frame has on a connection, and lacks in an Envelope.
const sizeBytes = 4

// Enclose encodes a request, with its header, as an Envelope carries it.
func Enclose(req kmsg.Request, clientID string) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID)).AppendRequest(nil, req, 0)[sizeBytes:]
}

// AnswerEnclosed has a handler's two methods answer what Enclose made, and
// returns the response with its header.
func AnswerEnclosed(frame []byte, serves func(key, version int16) bool, begin func(Request) func() Reply) ([]byte, error) {
	h, err := readHeader(frame, serves)
	if err != nil {
		return nil, err
	}
	if h.request == nil {
		return nil, malformed("the enclosed request is not served")
	}
	elements, whole := countElements(h.request, h.rest, limits.RequestElements)
	if elements > limits.RequestElements || !whole || h.request.ReadFrom(h.rest) != nil {
		return nil, malformed("the enclosed %s request is malformed, or too large", kmsg.NameForKey(h.request.Key()))
	}
	reply := begin(Request{Body: h.request, ClientID: h.clientID, Size: len(frame)})()
	if reply.Sent != nil {
		defer reply.Sent()
	}
	if reply.Body == nil {
		return nil, malformed("the enclosed %s request has no answer", kmsg.NameForKey(h.request.Key()))
	}
	return bytes.Join(reply.frame(h.correlationID), nil)[sizeBytes:], nil
}

// Disclose decodes what AnswerEnclosed returned for a request.
func Disclose(req kmsg.Request, frame []byte) (kmsg.Response, error) {
	resp, r := req.ResponseKind(), kbin.Reader{Src: frame}
	if r.Int32(); resp.IsFlexible() {
		skipTags(&r)
	}
	if !r.Ok() || resp.ReadFrom(r.Src) != nil {
		return nil, fmt.Errorf("malformed %s response", kmsg.NameForKey(req.Key()))
	}
	return resp, nil
}
