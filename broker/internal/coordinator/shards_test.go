package coordinator

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"github.com/tarn/tarn/internal/batch"
)

// faultyLog is a log in memory that can stall, refuse and be deposed.
type faultyLog struct {
	done chan struct{}

	mu      sync.Mutex
	durable []batch.Batch
	gate    chan struct{} // batches become durable once it is closed
	refusal error
	loads   int
}

func (l *faultyLog) Index() int32          { return 0 }
func (l *faultyLog) Epoch() int32          { return 1 }
func (l *faultyLog) Done() <-chan struct{} { return l.done }

func (l *faultyLog) assigned() []int32 {
	select {
	case <-l.done:
		return nil
	default:
		return []int32{0}
	}
}

func (l *faultyLog) Confirm(context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.refusal
}

func (l *faultyLog) Replay(_ context.Context, fn func(batch.Batch) error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.loads++
	for _, b := range l.durable {
		if err := fn(b); err != nil {
			return err
		}
	}
	return nil
}

func (l *faultyLog) Append(b batch.Batch) (int64, func(context.Context) error, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	gate := l.gate
	return 0, func(ctx context.Context) error {
		if gate != nil {
			select {
			case <-gate:
			case <-ctx.Done():
				return kerr.NotLeaderForPartition
			}
		}
		l.set(func() { l.durable = append(l.durable, b) })
		return nil
	}, l.refusal
}

func (l *faultyLog) set(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
}

// diary remembers the keys of its records.
type diary struct {
	keys   []string
	timers Timers
	alarm  Timer
}

func (d *diary) Start(*Step)     {}
func (d *diary) Timers() *Timers { return &d.timers }

func (d *diary) Apply(e Entry) error {
	for _, r := range e.Records {
		d.keys = append(d.keys, string(r.Key))
	}
	return nil
}

func write(key string) func(*diary, *Step) {
	return func(d *diary, s *Step) {
		d.keys = append(d.keys, key)
		s.Write(Record{Key: []byte(key)})
	}
}

func propose(key string) func(*diary, *Step) {
	return func(_ *diary, s *Step) { s.Proposal = &Entry{Records: []Record{{Key: []byte(key)}}} }
}

type rig struct {
	*Shards[*diary]
	t      *testing.T
	log    *faultyLog
	depose func()
}

func withRig(t *testing.T, test func(*testing.T, rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := rig{t: t, log: &faultyLog{done: make(chan struct{})}}
		r.Shards = NewShards(zap.NewNop(), 1<<20, r.log.assigned, func(context.Context, int32, int32) *diary { return &diary{} })
		r.depose = sync.OnceFunc(func() { close(r.log.done) })
		defer r.depose()
		go r.Run(r.log)
		synctest.Wait()
		test(t, r)
	})
}

func (r rig) keys() (keys []string) {
	require.NoError(r.t, r.Do(r.t.Context(), 0, func(d *diary, _ *Step) { keys = slices.Clone(d.keys) }))
	return keys
}

func TestEvenAReadWaitsForEarlierWrites(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		r.log.set(func() { r.log.gate = make(chan struct{}) })
		written := r.Begin(t.Context(), 0, write("a"))
		read := make(chan []string, 1)
		go func() { read <- r.keys() }()
		synctest.Wait()
		require.Empty(t, read)

		close(r.log.gate)
		require.NoError(t, written(t.Context()))
		require.Equal(t, []string{"a"}, <-read)
	})
}

func TestRefusedRecordsAreUndoneByALoadThatSeesEarlierOnes(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		r.log.set(func() { r.log.gate = make(chan struct{}) })
		r.Begin(t.Context(), 0, write("in flight"))
		r.log.set(func() { r.log.refusal = kerr.NotEnoughReplicas })
		require.ErrorIs(t, r.Do(t.Context(), 0, write("refused")), kerr.CoordinatorNotAvailable)

		time.Sleep(time.Minute)
		require.ErrorIs(t, r.Do(t.Context(), 0, func(*diary, *Step) {}), kerr.CoordinatorLoadInProgress)
		close(r.log.gate)
		time.Sleep(time.Minute)
		require.Equal(t, []string{"in flight"}, r.keys())
	})
}

func TestRefusedProposalChangesNothing(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		require.NoError(t, r.Do(t.Context(), 0, propose("a")))
		r.log.set(func() { r.log.refusal = kerr.InvalidProducerEpoch })
		require.ErrorIs(t, r.Do(t.Context(), 0, propose("b")), kerr.InvalidProducerEpoch)
		time.Sleep(time.Minute)
		require.Equal(t, []string{"a"}, r.keys())
		require.Equal(t, 1, r.log.loads)
	})
}

func TestDeposedOwnerCannotConfirm(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		r.log.set(func() { r.log.refusal = kerr.NotLeaderForPartition })
		require.ErrorIs(t, r.DoConfirmed(t.Context(), 0, func(*diary, *Step) {}), kerr.NotCoordinator)
	})
}

func TestLosingThePartitionFailsWaitingRequests(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		r.log.set(func() { r.log.gate = make(chan struct{}) })
		written := r.Begin(t.Context(), 0, write("a"))
		asked := Ask(t.Context(), r.Shards, 0, func(*diary, *Step, Reply[int]) {})
		r.depose()
		require.ErrorIs(t, written(t.Context()), kerr.NotCoordinator)
		_, err := asked(t.Context())
		require.ErrorIs(t, err, kerr.NotCoordinator)
		synctest.Wait()
		require.NoError(t, r.Each(t.Context(), func(*diary, *Step) { t.Error("the machine is still there") }))
	})
}

func TestPostponedTimerAnswersAtItsNewTime(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		start := time.Now().UnixMilli()
		Ask(t.Context(), r.Shards, 0, func(d *diary, s *Step, _ Reply[int64]) { d.timers.Set(&d.alarm, s.Now+1000, nil) })
		at, err := Ask(t.Context(), r.Shards, 0, func(d *diary, s *Step, reply Reply[int64]) {
			d.timers.Set(&d.alarm, s.Now+5000, func(s *Step) { reply.Send(s, s.Now) })
		})(t.Context())
		require.NoError(t, err)
		require.Equal(t, start+5000, at)
	})
}

func TestIndexHashesAsJavaDoes(t *testing.T) {
	const all = 1<<31 - 1
	require.EqualValues(t, 99162322, Index("hello", all))
	require.EqualValues(t, 0xD83D*31+0xDE00, Index("😀", all))
	require.EqualValues(t, 862545276, Index("Hello World", all), "a negative hash")
	require.EqualValues(t, 0, Index("polygenelubricants", 50), "the most negative hash")
}
