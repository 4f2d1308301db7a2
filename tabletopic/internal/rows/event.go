package rows

import (
	"context"
	"errors"
	"slices"

	"github.com/tarn/tarn/internal/batch"
	"github.com/tarn/tarn/tabletopic/internal/codec"
	"github.com/tarn/tarn/tabletopic/internal/debezium"
	"github.com/tarn/tarn/tabletopic/internal/keys"
	"github.com/tarn/tarn/tabletopic/internal/registry/schema"
)

// event is a decoded record of a debezium table's topic. A tombstone is a delete.
type event struct {
	debezium.Event
	// decoded is the row after the change, unless that is a delete.
	decoded
	// unchanged are the row's fields that keep their earlier values.
	unchanged []int
}

// changePlan maps the rows in the events of one schema. row has no codec.
type changePlan struct {
	row     *plan
	mapping *debezium.Row
	avro    *debezium.Avro
	err     error
}

// events is a decoder's state for events in JSON.
type events struct {
	opener debezium.JSONOpener
	// plans are by the text of the schema.
	plans map[string]*changePlan
}

func compileChange(s *schema.Schema, envelope *plan) (*changePlan, error) {
	if s.Format != schema.Avro {
		return nil, errors.New("tarn.table.write=debezium reads Avro in this mode, and the JSON converter's records in mode json")
	}
	avro, err := debezium.CompileAvro(s.Avro, envelope.typ)
	if err != nil {
		return nil, err
	}
	return &changePlan{row: &plan{format: envelope.format, schemaID: envelope.schemaID, typ: avro.Type()}, mapping: &avro.Row, avro: avro}, nil
}

func (d *decoder) event(ctx context.Context, a *codec.Arena, r *batch.Record) (e event, err error) {
	switch err = checkSize(r.Value); {
	case err != nil:
	case r.Value == nil:
		e.Op = debezium.Delete
	case d.options.Mode == modeJSON:
		e, err = d.jsonEvent(a, r.Value)
	default:
		e, err = d.avroEvent(ctx, a, r.Value)
	}
	if err == nil && r.Key == nil { // last, because a TRUNCATE has no key either
		err = unfitf("%v: give the source table a primary key, or set the connector's message.key.columns", errNoKey)
	}
	return e, err
}

func (d *decoder) avroEvent(ctx context.Context, a *codec.Arena, data []byte) (e event, err error) {
	envelope, err := d.value(ctx, a, data)
	if err != nil {
		return e, err
	}
	p := envelope.plan.change
	e.plan = p.row
	if e.Event, e.row, err = p.avro.Open(&envelope.row); err == nil && e.Op != debezium.Delete {
		e.unchanged, err = p.mapping.Map(a, e.Op, &e.row)
	}
	if err != nil {
		return e, p.row.unfit(err)
	}
	return e, nil
}

func (d *decoder) jsonEvent(a *codec.Arena, data []byte) (e event, err error) {
	opened, err := d.events.opener.Open(a, data)
	switch e.Event = opened.Event; {
	case err != nil || e.Op == debezium.Delete:
	case opened.Schema == nil:
		if e.decoded, err = d.fixed.plan.decode(a, debezium.Respell(a, opened.After, d.pins)); err == nil {
			e.unchanged = debezium.Unchanged(e.Op, e.plan.typ, &e.row)
		}
	default:
		p := d.events.plan(opened.Schema)
		if e.plan, err = p.row, p.err; err == nil {
			e.row, err = p.mapping.DecodeJSON(a, opened.After)
		}
		if err == nil {
			e.unchanged, err = p.mapping.Map(a, e.Op, &e.row)
		}
	}
	if err != nil {
		return e, d.fixed.plan.unfit(err)
	}
	return e, nil
}

func (s *events) plan(text []byte) *changePlan {
	p := s.plans[string(text)]
	if p == nil {
		if s.plans == nil || len(s.plans) >= cachedPlans {
			s.plans = map[string]*changePlan{}
		}
		p = new(changePlan)
		if p.mapping, p.err = debezium.CompileJSON(text); p.err == nil {
			p.row = &plan{format: string(schema.JSON), typ: p.mapping.Type()}
		}
		s.plans[string(text)] = p
	}
	return p
}

// addEvent writes nothing if it fails.
func (x *conversion) addEvent(r *record) error {
	e, err := x.decoder.event(x.ctx, &x.arena, &r.Record)
	if err != nil {
		return err
	}
	k, key := x.keyed, x.decoder.hasher.Of(r.Key)
	if e.Op == debezium.Delete {
		k.departed.note(r, &e, key, k.rowOf(key))
		k.latest[key] = noRow
		return nil
	}
	if x.inference.wanted(e.plan) {
		return errSurvey
	}
	at, err := x.place(e.plan)
	if err != nil {
		return err
	}
	if err := x.fillUnchanged(r, &e, key, at); err != nil {
		return err
	}
	decodedKey, err := x.decodeKey(r)
	if err != nil {
		return err
	}
	if err := x.main.buffer.WriteLimited(at.binding, &e.row); err != nil {
		return e.plan.unfit(err)
	}
	x.writeKey(decodedKey)
	kept := *r
	kept.Value = []byte{}
	x.main.endRow(&x.arena, &kept, e.plan.schemaID, nil, &recipe{flags: flagCopy, middle: kept.Value})
	x.main.overflows += e.plan.overflows()
	k.latest[key], k.departed = int32(x.main.last), departure{}
	return nil
}

// departure is a delete that may turn out to be half of a change of key.
type departure struct {
	set       bool
	partition int32
	source    uint64
	key       keys.ID
	// row is where the key's row was.
	row int32
}

func (d *departure) note(r *record, e *event, key keys.ID, row int32) {
	if e.Source != 0 { // not the tombstone that follows
		*d = departure{set: true, partition: r.partition, source: e.Source, key: key, row: row}
	}
}

// leadsTo reports whether an event creates the deleted row under its new key.
func (d *departure) leadsTo(r *record, e *event) bool {
	return d.set && e.Op == debezium.Create && d.partition == r.partition && d.source == e.Source
}

// KeepKeyChangeWhole shortens a run that ends in the middle of a change of key,
// whose second half may need values of the row that the first half deletes. It
// always leaves the run something, so no record waits for more than one round.
func (run *Run) KeepKeyChangeWhole() error {
	end := run.End
	// The delete and its tombstone are in the last two batches at most.
	for _, b := range run.Batches[max(0, len(run.Batches)-2):] {
		err := b.Each(func(r *batch.Record) error {
			switch {
			case r.Value == nil || r.Offset >= run.End:
			case r.Offset > run.Base && slices.ContainsFunc(r.Headers, func(h batch.Header) bool { return string(h.Key) == debezium.NewKeyHeader }):
				end = r.Offset
			default:
				end = run.End
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	run.End = end
	return nil
}
