package admin

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/metadata"
)

// brokers maps the node id of each running broker to its writer.
type brokers map[int32]metadata.WriterInfo

func (a *Admin) brokers() brokers {
	running := brokers{}
	for _, w := range a.Store.Writers() {
		if w.Role == metadata.RoleBroker && w.Active() {
			running[w.NodeID] = w
		}
	}
	return running
}

// owner checks a list of replicas, and returns the writer that is to own the partition.
func (running brokers) owner(replicas []int32) (ids.Writer, error) {
	if len(replicas) == 0 {
		return 0, refuse(kerr.InvalidReplicaAssignment, "the list of replicas is empty")
	}
	seen := map[int32]bool{}
	for _, node := range replicas {
		if _, ok := running[node]; !ok {
			return 0, refuse(kerr.InvalidReplicaAssignment, "broker %d is not running", node)
		}
		if seen[node] {
			return 0, refuse(kerr.InvalidReplicaAssignment, "the list of replicas names broker %d twice", node)
		}
		seen[node] = true
	}
	return running[replicas[0]].ID, nil
}

// owners is owner for the lists of several new partitions.
func (running brokers) owners(lists [][]int32) (owners []ids.Writer, err error) {
	owners = make([]ids.Writer, len(lists))
	for i, replicas := range lists {
		if owners[i], err = running.owner(replicas); err != nil {
			return nil, err
		}
		if len(replicas) != len(lists[0]) {
			return nil, refuse(kerr.InvalidReplicaAssignment, "the partitions have different numbers of replicas")
		}
	}
	return owners, nil
}

// pin places t's partitions from first on where the request asked.
func (a *Admin) pin(ctx context.Context, t *metadata.Topic, first int32, owners []ids.Writer) error {
	moves := make([]metadata.Move, len(owners))
	for i, owner := range owners {
		moves[i] = metadata.Move{Partition: t.Partition(first + int32(i)), To: owner, Pin: true}
	}
	return a.Writer.Place(ctx, moves)
}

// awaitOwners gives placement a moment, because clients expect a new partition
// to have a leader. The topics exist whether or not it is enough.
func (a *Admin) awaitOwners(ctx context.Context, timeoutMillis int32, topics []*metadata.Topic) {
	ctx, cancel := context.WithTimeout(ctx, min(time.Duration(timeoutMillis)*time.Millisecond/2, 5*time.Second))
	defer cancel()
	for _, t := range topics {
		for index := int32(0); t != nil && index < t.Partitions; {
			changed := a.Store.Changed()
			if a.Store.Ownership(t.Partition(index)).Owner != 0 {
				index++
				continue
			}
			select {
			case <-changed:
			case <-ctx.Done():
				return
			}
		}
	}
}

// nodeOf returns a writer's node id, unless it is gone or fenced.
func (a *Admin) nodeOf(id ids.Writer) (node int32, ok bool) {
	w, known := a.Store.WriterInfo(id)
	return w.NodeID, known && !w.Fenced
}
