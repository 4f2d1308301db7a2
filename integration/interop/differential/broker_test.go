//go:build interop

package differential

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/integration/internal/harness"
)

type versionRange struct{ oldest, newest int16 }

// apiRanges are the versions that a broker serves and kmsg can speak.
type apiRanges map[kmsg.Key]versionRange

func (a apiRanges) intersect(b apiRanges) apiRanges {
	both := apiRanges{}
	for api, x := range a {
		y, ok := b[api]
		if r := (versionRange{max(x.oldest, y.oldest), min(x.newest, y.newest)}); ok && r.oldest <= r.newest {
			both[api] = r
		}
	}
	return both
}

// widest is the largest number of versions that any of the APIs has.
func (a apiRanges) widest(apis []kmsg.Key) int {
	n := 0
	for _, api := range apis {
		n = max(n, int(a[api].newest-a[api].oldest)+1)
	}
	return n
}

// back goes some versions back in the given APIs, and takes the newest of the rest.
func (a apiRanges) back(steps int, apis []kmsg.Key) map[kmsg.Key]int16 {
	versions := map[kmsg.Key]int16{}
	for api, r := range a {
		versions[api] = r.newest
	}
	for _, api := range apis {
		versions[api] = max(a[api].oldest, a[api].newest-int16(steps))
	}
	return versions
}

// A broker is one side of the comparison.
type broker struct {
	name, addr string
	versions   apiRanges

	mu       sync.Mutex // held through a barrier
	barriers int
}

// connect learns a broker's versions, and waits until its coordinators work.
func connect(t *testing.T, name, addr string) *broker {
	b := &broker{name: name, addr: addr, versions: apiRanges{}}
	c := dial(t, addr)
	req := &kmsg.ApiVersionsRequest{}
	c.write(req)
	resp, ok := c.read(req)
	require.True(t, ok, "%s closed the connection on ApiVersions", name)
	for _, k := range resp.(*kmsg.ApiVersionsResponse).ApiKeys {
		if known := kmsg.RequestForKey(k.ApiKey); known != nil {
			b.versions[kmsg.Key(k.ApiKey)] = versionRange{k.MinVersion, min(k.MaxVersion, known.MaxVersion())}
		}
	}
	b.play(t, func(s *session) {
		s.topic(barrierTopic, 1)
		for kind, topic := range []string{"__consumer_offsets", "__transaction_state"} {
			s.ask(&kmsg.FindCoordinatorRequest{CoordinatorType: int8(kind), CoordinatorKeys: []string{"any"}})
			s.serving(topic)
		}
	}, script{served: b.versions, versions: b.versions.back(0, nil)})
	return b
}

const barrierTopic = "barrier"

// settle waits until the broker has applied every administrative change made so
// far. Kafka answers once its controller has a change, and applies it later, in
// order: first to what it reports, then to its logs. So a second change that is
// reported proves that a first one is in force.
func (s *session) settle() {
	b := s.broker
	b.mu.Lock()
	defer b.mu.Unlock()
	for range 2 {
		b.barriers++
		value := strconv.Itoa(b.barriers)
		s.ask(changeConfig(topicResource, barrierTopic, set, "flush.ms", &value))
		s.until("a barrier", func() bool {
			r := s.ask(describeConfig(topicResource, barrierTopic, "flush.ms")).(*kmsg.DescribeConfigsResponse)
			return len(r.Resources[0].Configs) == 1 && *r.Resources[0].Configs[0].Value == value
		})
	}
}

// A conn sends requests exactly as they are given, which no client would.
type conn struct {
	t *testing.T
	net.Conn
}

func dial(t *testing.T, addr string) *conn {
	c, err := net.Dial("tcp", addr)
	require.NoError(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return &conn{t, c}
}

func (c *conn) write(req kmsg.Request) {
	require.NoError(c.t, c.SetDeadline(time.Now().Add(harness.Patience)))
	_, err := c.Write(kmsg.NewRequestFormatter(kmsg.FormatterClientID("differential")).AppendRequest(nil, req, 1))
	require.NoError(c.t, err)
}

// read gives the reply to req, or false if the broker hung up instead.
func (c *conn) read(req kmsg.Request) (kmsg.Response, bool) {
	what := fmt.Sprint("the reply to ", kmsg.NameForKey(req.Key()), " v", req.GetVersion())
	resp := req.ResponseKind()
	var size uint32
	if err := binary.Read(c, binary.BigEndian, &size); err != nil {
		var netErr net.Error
		require.False(c.t, errors.As(err, &netErr) && netErr.Timeout(), "%s never came", what)
		return resp, false
	}
	frame := make([]byte, size)
	_, err := io.ReadFull(c, frame)
	require.NoError(c.t, err, what)

	r := kbin.Reader{Src: frame}
	require.EqualValues(c.t, 1, r.Int32(), "the correlation id in %s", what)
	if req.Key() == kmsg.ApiVersions.Int16() {
		if binary.BigEndian.Uint16(r.Src) == uint16(kerr.UnsupportedVersion.Code) {
			resp.SetVersion(0)
		}
	} else if resp.IsFlexible() {
		kmsg.SkipTags(&r)
	}
	require.NoError(c.t, resp.ReadFrom(r.Src), what)
	return resp, true
}
