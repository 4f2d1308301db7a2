package rows

import (
	"context"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarn/tarn/internal/batch"
	"github.com/tarn/tarn/internal/settings"
	"github.com/tarn/tarn/tabletopic/internal/codec"
	"github.com/tarn/tarn/tabletopic/internal/debezium"
	"github.com/tarn/tarn/tabletopic/internal/keys"
)

// Validator tells which records would be dead letters, as far as that does not
// depend on the table. It is safe for concurrent use.
type Validator struct {
	takesAll bool
	checkers sync.Pool
}

type checker struct {
	decoder *decoder
	arena   codec.Arena
}

// NewValidator returns a validator, or says what is wrong with the options.
func NewValidator(o Options) (*Validator, error) {
	if _, err := newDecoder(o); err != nil {
		return nil, err
	}
	v := &Validator{takesAll: o.Mode == modeRaw && !o.keyed()}
	v.checkers.New = func() any {
		d, _ := newDecoder(o) // the same options have just passed
		return &checker{decoder: d}
	}
	return v, nil
}

// Validate returns a *batch.Error for the first record that cannot be a row. Any
// other error means that the registry cannot be read now.
func (v *Validator) Validate(ctx context.Context, b batch.Batch) error {
	if v.takesAll {
		return nil
	}
	index := int32(-1)
	return v.each(ctx, b, func(_ *checker, _ *batch.Record, _ Effect, bad *unfit) error {
		if index++; bad != nil {
			return &batch.Error{Code: kerr.InvalidRecord.Code, Record: index, Reason: bad.cause}
		}
		return nil
	})
}

// Effect is what a record does to a keyed table.
type Effect int

// The effects.
const (
	// Refused records are dead letters, and change nothing.
	Refused Effect = iota
	// Puts replaces the key's row, unless the record turns out not to fit the table.
	Puts
	Deletes
)

// Effects calls fn with each record of a keyed table's topic, its key and its effect.
func (v *Validator) Effects(ctx context.Context, b batch.Batch, fn func(*batch.Record, keys.ID, Effect) error) error {
	return v.each(ctx, b, func(c *checker, r *batch.Record, e Effect, _ *unfit) error {
		return fn(r, c.decoder.hasher.Of(r.Key), e)
	})
}

func (v *Validator) each(ctx context.Context, b batch.Batch, fn func(*checker, *batch.Record, Effect, *unfit) error) error {
	if b.Control() {
		return nil
	}
	c := v.checkers.Get().(*checker)
	defer v.checkers.Put(c)
	c.decoder.begin()
	return b.Each(func(r *batch.Record) error {
		effect, err := c.check(ctx, r)
		if bad := asUnfit(err); bad != nil {
			return fn(c, r, Refused, bad)
		} else if err != nil {
			return err
		}
		return fn(c, r, effect, nil)
	})
}

func (c *checker) check(ctx context.Context, r *batch.Record) (effect Effect, err error) {
	defer survive(&err)
	c.arena.Reset()
	switch o := &c.decoder.options; {
	case o.Write == settings.WriteDebezium:
		e, err := c.decoder.event(ctx, &c.arena, r)
		if e.Op == debezium.Delete {
			return Deletes, err
		}
		return Puts, err
	case o.keyed() && r.Key == nil:
		return Refused, errNoKey
	case r.Value == nil:
		return Deletes, nil
	case o.Mode != modeRaw:
		_, err = c.decoder.value(ctx, &c.arena, r.Value)
	}
	return Puts, err
}
