package txn

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/broker/internal/coordinator"
	"github.com/tarn/tarn/broker/internal/coordinator/script"
)

// world plays the files in testdata. A producer is written ID/EPOCH, and "old"
// marks a request from before KIP-890.
type world struct {
	*script.Stage[*Machine]
	nextID   int64
	starved  bool
	inFlight []Markers
}

func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		w := &world{}
		w.Stage = script.NewStage(t, func() *Machine {
			w.inFlight = nil
			return New(Config{NewProducerID: w.newProducerID, SendMarkers: w.sendMarkers})
		})
		w.Play(path, map[string]func(script.Command){
			"init": w.init, "add": w.add, "verify": w.verify, "end": w.end, "await": w.await,
			"deliver": w.deliver, "describe": w.describe, "list": w.list,
			"age":     func(c script.Command) { w.Machine.transactions[c.Word(0)].Epoch = int16(c.Int("epoch", 0)) },
			"ids":     func(c script.Command) { w.starved = c.Has("off") },
			"records": func(script.Command) { w.PrintLog() },
		})
	})
}

func (w *world) newProducerID() (int64, bool) {
	if !w.starved {
		w.nextID++
	}
	return w.nextID, !w.starved
}

func (w *world) sendMarkers(m Markers) {
	w.inFlight = append(w.inFlight, m)
	w.Printf("markers: %d/%d commit=%t %v", m.Producer.ID, m.Producer.Epoch, m.Commit, m.Partitions)
}

func producerOf(c script.Command, text string) producer {
	id, epoch, _ := strings.Cut(text, "/")
	return producer{ID: int64(c.Number(id)), Epoch: int16(c.Number(epoch))}
}

func partitionsOf(c script.Command) (partitions []Partition) {
	for _, text := range c.List("partitions") {
		topic, index, _ := strings.Cut(text, "-")
		partitions = append(partitions, Partition{Topic: topic, Index: c.Number(index)})
	}
	return partitions
}

func identity(p producer, err error) string {
	if errors.Is(err, ErrNeedProducerID) {
		return err.Error()
	} else if err != nil {
		return script.Outcome(err)
	}
	return fmt.Sprintf("%d/%d", p.ID, p.Epoch)
}

func (w *world) init(c script.Command) {
	var had *producer
	if text := c.Optional("had"); text != nil {
		had = new(producerOf(c, *text))
	}
	w.Step(func(s *step) {
		w.Printf("init: %s", identity(w.Machine.Init(s, c.Word(0), c.Millis("timeout", "1m"), had)))
	})
}

func (w *world) add(c script.Command) {
	w.Step(func(s *step) {
		w.Printf("add: %s", script.Outcome(w.Machine.Add(s, c.Word(0), producerOf(c, c.Word(1)), partitionsOf(c), !c.Has("old"))))
	})
}

func (w *world) verify(c script.Command) {
	found, err := w.Machine.Verify(c.Word(0), producerOf(c, c.Word(1)), partitionsOf(c))
	w.Printf("verify: %s %v", script.Outcome(err), found)
}

func (w *world) end(c script.Command) {
	w.Step(func(s *step) {
		id, p, commit := c.Word(0), producerOf(c, c.Word(1)), c.Has("commit")
		if c.Has("old") {
			w.Printf("end: %s", script.Outcome(w.Machine.End(s, id, p, commit)))
		} else {
			w.Printf("end: %s", identity(w.Machine.EndAndBump(s, id, p, commit)))
		}
	})
}

func (w *world) await(c script.Command) {
	w.Step(func(s *step) { w.Machine.WhenSettled(s, c.Word(0), func(struct{}) { w.Printf("settled") }) })
}

func (w *world) deliver(script.Command) {
	for _, markers := range w.inFlight {
		w.Step(func(s *step) { w.Machine.Complete(s, markers) })
	}
	w.inFlight = nil
}

func (w *world) describe(c script.Command) {
	d, err := w.Machine.Describe(c.Word(0))
	if err != nil {
		w.Printf("describe: %s", script.Outcome(err))
		return
	}
	var topics []string
	for _, t := range d.Topics {
		topics = append(topics, fmt.Sprint(t.Topic, t.Partitions))
	}
	w.Printf("describe: %s %d/%d %s", d.State, d.ProducerID, d.ProducerEpoch, strings.Join(topics, " "))
}

func (w *world) list(c script.Command) {
	req := &kmsg.ListTransactionsRequest{StateFilters: c.List("states"), DurationFilterMillis: int64(c.Millis("over", "-1ms")), TransactionalIDPattern: c.Optional("pattern")}
	for _, id := range c.List("producers") {
		req.ProducerIDFilters = append(req.ProducerIDFilters, int64(c.Number(id)))
	}
	filter, err := NewFilter(req)
	if err != nil {
		w.Printf("list: %s", script.Outcome(err))
		return
	}
	w.Step(func(s *step) {
		var listed []string
		for _, t := range w.Machine.List(s, filter) {
			listed = append(listed, t.TransactionalID)
		}
		w.Printf("list: %v unknown=%v", listed, filter.UnknownStates)
	})
}

func TestNewerRecordIsRefusedByName(t *testing.T) {
	err := New(Config{}).Apply(coordinator.Entry{Records: []coordinator.Record{{Key: key("x"), Value: []byte{0, 2}}}})
	require.ErrorContains(t, err, "transaction format 2 is newer than this binary")
}
