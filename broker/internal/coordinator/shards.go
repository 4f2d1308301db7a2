package coordinator

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"github.com/tarn/tarn/internal/limits"
)

// reloadPause keeps a shard whose log is failing from spinning.
const reloadPause = 500 * time.Millisecond

// loadPoll is how often a waiting request looks at a loading partition.
const loadPoll = 5 * time.Millisecond

// Shards is the machines of one internal topic that this broker runs.
//
// Its methods fail with NOT_COORDINATOR, COORDINATOR_LOAD_IN_PROGRESS or
// COORDINATOR_NOT_AVAILABLE, after which a step may or may not have taken
// effect, or with the log's reason for refusing a transactional proposal.
type Shards[M Machine] struct {
	logger     *zap.Logger
	assigned   func() []int32
	newMachine func(ctx context.Context, index, epoch int32) M
	// memory bounds used, which is what the machines hold, in bytes.
	memory int64
	used   atomic.Int64
	// warnedAt is when the operator was last told that it is reached, in Unix seconds.
	warnedAt atomic.Int64

	mu     sync.RWMutex
	shards map[int32]*shard[M]
}

// NewShards returns an empty set. assigned lists the partitions for which Run
// has been called or soon will be. newMachine makes a blank machine for each
// load of a partition; its context ends when that machine is discarded.
func NewShards[M Machine](logger *zap.Logger, memory int64, assigned func() []int32, newMachine func(ctx context.Context, index, epoch int32) M) *Shards[M] {
	return &Shards[M]{logger: logger, memory: memory, assigned: assigned, newMachine: newMachine, shards: map[int32]*shard[M]{}}
}

// Run serves a partition until its ownership ends.
func (ss *Shards[M]) Run(log Log) {
	owned, disown := context.WithCancel(context.Background())
	defer disown()
	go func() {
		<-log.Done()
		disown()
	}()
	for owned.Err() == nil {
		err := ss.runOnce(owned, log)
		select {
		case <-owned.Done():
		case <-time.After(reloadPause):
			ss.logger.Warn("loading a coordinator again", zap.Int32("partition", log.Index()), zap.Error(err))
		}
	}
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if sh := ss.shards[log.Index()]; sh != nil && sh.log.Epoch() == log.Epoch() {
		delete(ss.shards, log.Index())
	}
}

func (ss *Shards[M]) runOnce(owned context.Context, log Log) error {
	sh := &shard[M]{log: log, queued: make(chan struct{}, 1), full: ss.full, account: newAccount(&ss.used)}
	sh.ctx, sh.stop = context.WithCancelCause(owned)
	defer sh.close()
	sh.machine = ss.newMachine(sh.ctx, log.Index(), log.Epoch())

	ss.mu.Lock()
	// The Run of an earlier spell may be late to notice that it is over.
	if other := ss.shards[log.Index()]; other == nil || other.log.Epoch() <= log.Epoch() {
		ss.shards[log.Index()] = sh
	}
	ss.mu.Unlock()

	if err := sh.load(); err != nil {
		sh.stop(err)
	}
	sh.release(owned)
	return context.Cause(sh.ctx)
}

func (ss *Shards[M]) full() bool {
	if ss.used.Load() < ss.memory {
		return false
	}
	if now, last := time.Now().Unix(), ss.warnedAt.Load(); now-last >= 60 && ss.warnedAt.CompareAndSwap(last, now) {
		ss.logger.Warn("past the limit CoordinatorMemory: refusing new ids and offsets; delete unused groups, or add --memory or brokers", zap.Int64("limit", ss.memory))
	}
	return true
}

// Each gives every machine one input. A partition that leaves meanwhile is
// passed over, as it is then another broker's to report.
func (ss *Shards[M]) Each(ctx context.Context, input func(M, *Step)) error {
	for _, index := range ss.assigned() {
		if err := ss.Do(ctx, index, input); err != nil && !errors.Is(err, kerr.NotCoordinator) {
			return err
		}
	}
	return nil
}

// Peek touches a machine without waiting for the log, so nothing that it sees
// may reach a client.
func (ss *Shards[M]) Peek(ctx context.Context, index int32, look func(M)) error {
	sh, err := ss.find(ctx, index)
	if err == nil {
		_, err = sh.step(func(m M, _ *Step) { look(m) })
	}
	return err
}

// find waits a little for a load, as most are over before a client would retry.
func (ss *Shards[M]) find(ctx context.Context, index int32) (*shard[M], error) {
	for waited := time.Duration(0); ; waited += loadPoll {
		ss.mu.RLock()
		sh := ss.shards[index]
		ss.mu.RUnlock()
		switch {
		case sh != nil && sh.loaded.Load() && sh.ctx.Err() == nil:
			return sh, nil
		case !slices.Contains(ss.assigned(), index):
			return nil, kerr.NotCoordinator
		case waited >= limits.CoordinatorLoadWait || ctx.Err() != nil:
			return nil, kerr.CoordinatorLoadInProgress
		}
		time.Sleep(loadPoll)
	}
}

// Begin gives a machine one input. The function it returns waits until the
// outcome is durable, so a caller can order its inputs and overlap the waits.
func (ss *Shards[M]) Begin(ctx context.Context, index int32, input func(M, *Step)) (wait func(context.Context) error) {
	return ss.begin(ctx, index, false, input)
}

// Do gives a machine one input, and returns once the outcome is durable.
func (ss *Shards[M]) Do(ctx context.Context, index int32, input func(M, *Step)) error {
	return ss.begin(ctx, index, false, input)(ctx)
}

// DoConfirmed is Do for an answer that must not come from a deposed owner. A
// durable write proves ownership; a step with none asks the log for proof.
func (ss *Shards[M]) DoConfirmed(ctx context.Context, index int32, input func(M, *Step)) error {
	return ss.begin(ctx, index, true, input)(ctx)
}

func (ss *Shards[M]) begin(ctx context.Context, index int32, confirm bool, input func(M, *Step)) func(context.Context) error {
	var (
		done  = make(chan struct{})
		wrote bool
	)
	sh, err := ss.find(ctx, index)
	if err == nil {
		wrote, err = sh.step(func(m M, s *Step) {
			input(m, s)
			s.Then(func() { close(done) })
		})
	}
	return func(ctx context.Context) error {
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, limits.CoordinatorWriteWait)
		defer cancel()
		if confirm && !wrote {
			if err := sh.log.Confirm(ctx); err != nil {
				return refusal(err)
			}
		}
		_, err := receive(ctx, sh.ctx, done)
		return err
	}
}

// Ask gives a machine a request that it may answer in a later step. The
// function it returns waits for that answer.
func Ask[M Machine, T any](ctx context.Context, ss *Shards[M], index int32, input func(M, *Step, Reply[T])) func(context.Context) (T, error) {
	answer := make(chan T, 1)
	sh, err := ss.find(ctx, index)
	if err == nil {
		_, err = sh.step(func(m M, s *Step) { input(m, s, func(v T) { answer <- v }) })
	}
	return func(ctx context.Context) (none T, _ error) {
		if err != nil {
			return none, err
		}
		return receive(ctx, sh.ctx, answer)
	}
}

func receive[T any](request, shard context.Context, from <-chan T) (none T, err error) {
	select {
	case v := <-from:
		return v, nil
	case <-shard.Done():
		err = kerr.NotCoordinator
	case <-request.Done():
		err = kerr.CoordinatorNotAvailable
	}
	// An answer that was ready as well is still true.
	select {
	case v := <-from:
		return v, nil
	default:
		return none, err
	}
}
