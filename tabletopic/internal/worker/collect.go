package worker

import (
	"context"
	"errors"
	"time"

	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/metadata"
	"github.com/tarn/tarn/objstore"
	"github.com/tarn/tarn/tabletopic/internal/catalog"
	"github.com/tarn/tarn/tabletopic/internal/layout"
	"github.com/tarn/tarn/tabletopic/internal/snapshot"
)

// collector is the step that deletes files of a table and its dead letters: those
// of rounds and commits that came to nothing, of expired snapshots, and the
// records of rounds that have been swapped. A file goes when all this holds:
//
//   - Tarn made its name, in a bucket that bears this cluster's id.
//   - etcd would refuse a round or a commit that names it.
//   - No round in etcd needs it, and no snapshot of the table reaches it.
//   - That was also so in an earlier pass, at least the grace period ago.
//
// A pass reads in the order in which a file moves: writer, round, table. So it
// cannot miss one that moves meanwhile. The log needs no look, since it points
// only at committed files, and Tarn takes none of those out of a table.
type collector struct {
	*job
	// unneeded holds when each file was first found so.
	unneeded map[string]time.Time
	// clean is the view at the start of the last pass, if that left nothing to come back for.
	clean *view
	due   time.Time
}

const (
	// A pass reads all of a table's manifests, so passes rest this many times as long as they take.
	collectRest = 10
	// idleCollect is how often an idle table is searched for what a dead worker left.
	idleCollect = 6 * time.Hour
)

func (c *collector) collect(ctx context.Context) (time.Duration, error) {
	v, started := c.view.Load(), time.Now()
	due := c.due
	if c.clean != nil && c.clean.same(v) {
		due = due.Add(idleCollect)
	}
	if started.Before(due) {
		return due.Sub(started), nil
	}
	c.clean = nil
	clean, err := c.pass(ctx)
	c.due = time.Now().Add(max(c.Grace/2, time.Second/4, collectRest*time.Since(started)))
	if clean {
		c.clean = v
	}
	return time.Until(c.due), err
}

func (c *collector) pass(ctx context.Context) (clean bool, err error) {
	owner, err := objstore.Owner(ctx, c.bucket)
	if err != nil {
		return false, err
	} else if owner != c.store.Cluster().ID {
		return false, errors.New("the bucket does not bear this cluster's id, so nothing in it is deleted")
	}
	cluster, err := c.store.Snapshot(ctx)
	if err != nil {
		return false, err
	}
	state, err := c.store.TableState(ctx, c.key)
	if err != nil {
		return false, err
	}
	inRounds, err := c.objectsOf(ctx, state)
	if err != nil {
		return false, err
	}

	clean = true
	unneeded, now := map[string]time.Time{}, time.Now()
	for _, s := range c.sides() {
		reached, err := c.reached(ctx, s)
		if errors.Is(err, catalog.ErrNoTable) || errors.Is(err, errForeign) {
			continue // not made yet, or dropped: what a drop leaves is the user's
		} else if err != nil {
			return false, err
		}
		err = c.bucket.List(ctx, s.dir.Prefix(), func(file objstore.Info) error {
			id, ours := s.dir.Parse(file.Name)
			if !ours || reached[layout.URL(c.bucket, file.Name)] || inRounds[id] {
				return nil
			}
			clean = false
			if !cluster.Settled(id) {
				return nil
			}
			if since, again := c.unneeded[file.Name]; !again {
				unneeded[file.Name] = now
				return nil
			} else if now.Sub(since) < c.Grace {
				unneeded[file.Name] = since
				return nil
			}
			c.metrics.collected.WithLabelValues(s.name).Inc()
			return c.bucket.Delete(ctx, file.Name)
		})
		if err == nil {
			err = c.bucket.AbortUploads(ctx, s.dir.Prefix(), func(name string) bool {
				id, ours := s.dir.Parse(name)
				return ours && cluster.Settled(id)
			})
		}
		if err != nil {
			return false, err
		}
	}
	c.unneeded = unneeded
	if clean && len(inRounds) == 0 && c.view.Load().orphaned {
		return true, c.writer.RetireTable(ctx, c.key, state)
	}
	return clean, nil
}

// objectsOf returns the objects that the state refers to.
func (c *collector) objectsOf(ctx context.Context, state *metadata.TableState) (map[ids.Object]bool, error) {
	hot, err := c.hotRounds(ctx, state)
	if err != nil {
		return nil, err
	}
	objects := map[ids.Object]bool{}
	for _, refs := range [][]metadata.Round{state.Pending, hot} {
		for _, ref := range refs {
			objects[ref.Object] = true
		}
	}
	if state.Shelf != nil {
		objects[*state.Shelf] = true
	}
	return objects, nil
}

// reached returns the URLs of the files that a table's readers may open.
func (c *collector) reached(ctx context.Context, s side) (map[string]bool, error) {
	t, err := c.load(ctx, s)
	if err != nil {
		return nil, err
	}
	urls := map[string]bool{}
	return urls, snapshot.Reach(ctx, t, func(url string) { urls[url] = true })
}
