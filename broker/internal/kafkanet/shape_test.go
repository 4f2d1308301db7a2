package kafkanet

import (
	"math"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// clientAPI leaves out what only Kafka's brokers and controllers send to each other.
func clientAPI(key, version int16) bool {
	between := key >= 4 && key <= 7 || key >= 52 && key <= 56 || key >= 58 && key <= 59 || key >= 62 && key <= 63 || key == 70 || key >= 80 && key <= 88
	req := kmsg.RequestForKey(key)
	return req != nil && !between && version >= 0 && version <= req.MaxVersion()
}

func fill(r *rand.Rand, v reflect.Value) {
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			if v.Field(i).CanSet() {
				fill(r, v.Field(i))
			}
		}
	case reflect.Slice:
		n := r.IntN(4)
		v.Set(reflect.MakeSlice(v.Type(), n, n))
		for i := range n {
			fill(r, v.Index(i))
		}
	case reflect.Pointer:
		if r.IntN(3) > 0 {
			v.Set(reflect.New(v.Type().Elem()))
			fill(r, v.Elem())
		}
	case reflect.String:
		v.SetString(strings.Repeat("s", r.IntN(200)))
	default:
		if r.IntN(2) == 0 {
			disturb(v)
		}
	}
}

// allocated counts the elements of the arrays in a decoded value.
func allocated(v reflect.Value) (n int) {
	switch {
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			n += allocated(v.Field(i))
		}
	case v.Kind() == reflect.Pointer && !v.IsNil():
		return allocated(v.Elem())
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() != reflect.Uint8:
		for i := range v.Len() {
			n += 1 + allocated(v.Index(i))
		}
	}
	return n
}

func eachRandomRequest(rounds int, fn func(kmsg.Request)) {
	r := rand.New(rand.NewPCG(1, 2))
	for key := range int16(kmsg.MaxKey + 1) {
		for version := int16(0); clientAPI(key, version); version++ {
			for range rounds {
				req := kmsg.RequestForKey(key)
				fill(r, reflect.ValueOf(req).Elem())
				req.SetVersion(version)
				fn(req)
			}
		}
	}
}

func TestShapesFollowEveryRequestToItsEnd(t *testing.T) {
	eachRandomRequest(20, func(req kmsg.Request) {
		name, version, body := kmsg.NameForKey(req.Key()), req.GetVersion(), req.AppendTo(nil)
		w := walker{Reader: kbin.Reader{Src: body}, flexible: req.IsFlexible(), limit: math.MaxInt}
		w.walk(shapeOf(req.Key(), version))
		require.True(t, w.Ok() && len(w.Src) == 0, "%s v%d", name, version)

		decoded := kmsg.RequestForKey(req.Key())
		decoded.SetVersion(version)
		require.NoError(t, decoded.ReadFrom(body))
		require.GreaterOrEqual(t, w.elements, allocated(reflect.ValueOf(decoded).Elem()), "%s v%d", name, version)
	})
}

// FuzzFrame holds that kmsg allocates no element that was not counted first.
func FuzzFrame(f *testing.F) {
	eachRandomRequest(1, func(req kmsg.Request) {
		f.Add(kmsg.NewRequestFormatter(kmsg.FormatterClientID("fuzz")).AppendRequest(nil, req, 7)[4:])
	})
	f.Fuzz(func(t *testing.T, frame []byte) {
		h, err := readHeader(frame, clientAPI)
		if err != nil || h.request == nil {
			return
		}
		const limit = 1000
		if counted, whole := countElements(h.request, h.rest, limit); whole && counted <= limit {
			_ = h.request.ReadFrom(h.rest)
			require.LessOrEqual(t, allocated(reflect.ValueOf(h.request).Elem()), counted)
		}
	})
}
