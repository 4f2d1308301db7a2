package rows

import (
	"errors"

	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/internal/settings"
	"github.com/tarn/tarn/tabletopic/internal/codec/jsondoc"
	"github.com/tarn/tarn/tabletopic/internal/debezium"
	"github.com/tarn/tarn/tabletopic/internal/registry/schema"
)

// errSurvey stops the filling of a buffer in json mode.
var errSurvey = errors.New("a record has a new field")

// inference finds the columns of json mode. At the first new field it surveys
// all of the conversion's records, so that the table changes once, and each
// type is chosen from as many values as there are.
type inference struct {
	survey jsondoc.Survey
	// done says that a survey has been made; room that one could add a column.
	done, room bool
}

// wanted reports whether the value that p decoded last calls for a survey.
func (i *inference) wanted(p *plan) bool {
	c, ok := p.codec.(*jsondoc.Codec)
	return ok && i.room && !i.done && c.SawNewField()
}

// overflows returns how many values of the last record went to _kafka_overflow.
func (p *plan) overflows() int {
	if c, ok := p.codec.(*jsondoc.Codec); ok {
		return c.Overflows()
	}
	return 0
}

func (x *conversion) survey(from mark) error {
	x.inference.done = true
	_, err := x.each(from, func(r *record) error {
		_ = x.surveyRecord(r) // a verdict waits for the record's turn
		return nil
	})
	if err != nil {
		return err
	}
	return x.use(x.main.table)
}

func (x *conversion) surveyRecord(r *record) (err error) {
	defer survive(&err)
	document := r.Value
	if document == nil || len(document) > limits.RowBytes || x.keyed != nil && r.Key == nil {
		return nil
	}
	if x.options.Write == settings.WriteDebezium {
		x.arena.Reset()
		e, err := x.decoder.events.opener.Open(&x.arena, document)
		if err != nil || e.Op == debezium.Delete || e.Schema != nil {
			return err
		}
		document = debezium.Respell(&x.arena, e.After, x.decoder.pins)
	}
	x.inference.survey.Add(document)
	return nil
}

// planJSON makes the plan of json mode from the table's columns, the pins and the survey.
func (x *conversion) planJSON() {
	if x.options.Mode == modeJSON {
		t, room := x.inference.survey.Extend(x.draft.Fields(), x.decoder.pins)
		x.decoder.fixed, x.inference.room = &outcome{plan: newPlan(string(schema.JSON), jsondoc.New(t), nil, false)}, room
	}
}
