package rows

import (
	"context"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarn/tarn/internal/batch"
	"github.com/tarn/tarn/tabletopic/internal/codec"
)

// Validator tells which records would be dead letters, as far as that does not
// depend on the table. It is safe for concurrent use.
type Validator struct {
	raw      bool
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
	v := &Validator{raw: o.Mode == modeRaw}
	v.checkers.New = func() any {
		d, _ := newDecoder(o) // the same options have just passed
		return &checker{decoder: d}
	}
	return v, nil
}

// Validate returns a *batch.Error for the first record that cannot be a row. Any
// other error means that the registry cannot be read now.
func (v *Validator) Validate(ctx context.Context, b batch.Batch) error {
	if v.raw || b.Control() {
		return nil
	}
	c := v.checkers.Get().(*checker)
	defer v.checkers.Put(c)
	c.decoder.begin()
	index := int32(-1)
	return b.Each(func(r *batch.Record) error {
		if index++; r.Value == nil {
			return nil
		}
		c.arena.Reset()
		_, err := c.decoder.value(ctx, &c.arena, r.Value)
		if bad := asUnfit(err); bad != nil {
			return &batch.Error{Code: kerr.InvalidRecord.Code, Record: index, Reason: bad.cause}
		}
		return err
	})
}
