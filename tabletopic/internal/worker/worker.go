// Package worker turns topics into Iceberg tables.
//
// Every worker runs a job for every table. A job has six steps, each in a
// loop of its own, so that a slow one holds up no other:
//
//	convert  reads this worker's partitions, writes Parquet, records a round in etcd
//	commit   adds recorded rounds to the table and its dead letters
//	swap     tells the log what the table has, and later points it at the table's files
//	merge    makes large files of small ones, and records that as a round
//	tidy     applies the table's retention, and expires an idle table's snapshots
//	collect  deletes files that nothing needs
//
// All workers convert. The other steps fall to one of them, the table's
// committer. Work is divided by hashing over the workers that look alive, and
// that only saves effort: when two do the same work, etcd's compare or the
// catalog's requirement refuses one.
package worker

import (
	"context"
	"encoding/binary"
	"hash/fnv"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/tarn/tarn/internal/budget"
	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/metadata"
	"github.com/tarn/tarn/objstore"
	"github.com/tarn/tarn/tabletopic/internal/catalog"
	"github.com/tarn/tarn/tabletopic/internal/keyindex"
	"github.com/tarn/tarn/tabletopic/internal/registry/schema"
	"github.com/tarn/tarn/tabletopic/internal/rows"
)

// Config is what a worker needs beside its writer and its catalog.
type Config struct {
	Store   *metadata.Store
	Objects *objstore.Store
	// Rows reads extents that an earlier table of the topic serves.
	Rows    *rows.Reader
	Schemas schema.Source
	// Memory bounds all conversions and merges together, in bytes.
	Memory int64
	// Freshness holds for topics that set none.
	Freshness time.Duration
	// Grace is how long a file outlives the last reference to it.
	Grace   time.Duration
	Logger  *zap.Logger
	Metrics *Metrics
}

type worker struct {
	Config
	store   *metadata.Store
	bucket  objstore.Bucket
	metrics *Metrics
	writer  *metadata.Writer
	catalog catalog.Catalog
	// memory is the conversions'. One merge runs at a time, with a share of its own so that it holds up none of them.
	memory      *budget.Pool
	mergeMemory int64
	mergeTurn   *budget.Pool
	keys        *keyindex.Cache
}

func newWorker(cfg Config, writer *metadata.Writer, cat catalog.Catalog) *worker {
	forKeys, forMerges := cfg.Memory/5, cfg.Memory/5
	cfg.Memory -= forKeys + forMerges
	return &worker{
		Config: cfg, store: cfg.Store, bucket: cfg.Objects.Bucket(), metrics: cfg.Metrics,
		writer: writer, catalog: cat, memory: budget.NewPool(cfg.Memory), keys: keyindex.NewCache(forKeys),
		mergeMemory: forMerges, mergeTurn: budget.NewPool(forMerges),
	}
}

// Run works as the writer until ctx ends or the writer is fenced.
func Run(ctx context.Context, cfg Config, writer *metadata.Writer, cat catalog.Catalog) {
	w := newWorker(cfg, writer, cat)
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	states := make(chan map[metadata.TableKey]int64)
	running.Go(func() { w.release(ctx) })
	running.Go(func() {
		w.store.WatchTables(ctx, func(versions map[metadata.TableKey]int64) {
			select {
			case states <- versions:
			case <-ctx.Done():
			}
		})
	})

	jobs := map[metadata.TableKey]*job{}
	var versions map[metadata.TableKey]int64
	for surveyed, stale := uint64(0), true; ; {
		changed := w.store.Changed()
		if layout := w.store.Layout(); stale || layout != surveyed {
			surveyed, stale = layout, false
			views := w.survey(versions)
			for key, j := range jobs {
				if views[key] == nil {
					j.stop()
					delete(jobs, key)
				}
			}
			for key, v := range views {
				if j := jobs[key]; j != nil {
					j.see(v)
				} else {
					jobs[key] = w.start(ctx, &running, key, v)
				}
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-writer.Done():
			return
		case <-changed:
		case versions = <-states:
			stale = true
		}
	}
}

// survey finds the tables that may have work: those that topics ask for, and
// those that have state in etcd, where rounds or files may be left to finish.
func (w *worker) survey(versions map[metadata.TableKey]int64) map[metadata.TableKey]*view {
	var workers []ids.Writer
	for _, other := range w.store.Writers() {
		if other.Role == metadata.RoleTable && other.Active() {
			workers = append(workers, other.ID)
		}
	}
	views := map[metadata.TableKey]*view{}
	for key, version := range versions {
		views[key] = &view{version: version, workers: workers, orphaned: w.store.TopicByID(key.Topic) == nil}
	}
	for _, topic := range w.store.Topics() {
		if topic.Settings.Table.On() {
			key := metadata.TableKey{Topic: topic.ID, Name: topic.Settings.Table.Name}
			views[key] = &view{topic: topic, version: versions[key], workers: workers}
		}
	}
	return views
}

// release lets collectors take the files that this worker has given up.
func (w *worker) release(ctx context.Context) {
	ticker := time.NewTicker(min(max(w.Grace/4, time.Second/4), 10*time.Second))
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if err := w.writer.RaiseFloor(ctx); err != nil {
			w.Logger.Debug("could not release settled files; will try again", zap.Error(err))
		}
	}
}

// committerSlot stands for a table's committer where a partition's index would be.
const committerSlot = -1

// assign picks the worker for a partition. This is rendezvous hashing: when a
// worker comes or goes, only its own share moves.
func assign(workers []ids.Writer, topic ids.Topic, slot int32) ids.Writer {
	h := fnv.New64a()
	_, _ = h.Write(binary.BigEndian.AppendUint32(topic[:], uint32(slot)))
	var chosen ids.Writer
	var best uint64
	for _, id := range workers {
		if score := mix(mix(h.Sum64()) + uint64(id)); score >= best {
			chosen, best = id, score
		}
	}
	return chosen
}

// mix is SplitMix64's finalizer, which spreads neighbouring numbers evenly.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
