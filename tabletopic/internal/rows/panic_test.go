package rows

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/tabletopic/internal/codec"
	"github.com/tarn/tarn/tabletopic/internal/registry/schema"
)

// treacherous is a codec with faults that some values of its first field bring out.
type treacherous struct{ codec.Codec }

func (c treacherous) Decode(a *codec.Arena, data []byte) (codec.Value, []byte, error) {
	v, shape, err := c.Codec.Decode(a, data)
	switch string(v.Items[0].Bytes) {
	case "in decoding":
		panic("oops")
	case "in the middle of a row":
		v.Items = v.Items[:2]
	}
	return v, shape, err
}

func TestAPanicMakesADeadLetterOfItsRecord(t *testing.T) {
	topic := newAvroTopic(t)
	v := topic.record(`"fault", "type": "string"`, `"list", "type": {"type": "array", "items": "int"}`, `"n", "type": "int"`)
	value := func(fault string, n int) string { return v.encode(object{"fault": fault, "list": []int{n, n}, "n": n}) }
	topic.produce(value("", 1))
	for _, o := range topic.converter.decoder.plans {
		o.plan.codec = treacherous{o.plan.codec}
	}
	topic.registry.IDs[7] = &schema.Schema{Definition: schema.Definition{Format: schema.Avro}} // which no codec can compile
	const uncompilable = "\x00\x00\x00\x00\x07"

	topic.produce(value("in decoding", 2), value("", 3), value("in the middle of a row", 4), uncompilable, value("", 5))
	require.Equal(t, []string{`{"fault":"","list":[1,1],"n":1}`, `{"fault":"","list":[3,3],"n":3}`, `{"fault":"","list":[5,5],"n":5}`}, topic.rows())
	require.Len(t, topic.causes(), 3)
	require.Contains(t, topic.causes()[0], "oops, in rows.treacherous.Decode")
	topic.requireExact()

	validator, err := NewValidator(topic.converter.options)
	require.NoError(t, err)
	require.ErrorContains(t, validator.Validate(t.Context(), topic.runOf(0, recordsOf(uncompilable)).Batches[0]), "a fault in Tarn")
}

type panickingTarget struct{ *fixture }

func (panickingTarget) Put(context.Context, *File, []byte) error { panic("oops") }

func TestAPanicThatNoRecordCausedFailsOnlyTheConversion(t *testing.T) {
	f := newFixture(t, Options{Mode: modeRaw})
	run := f.runOf(0, recordsOf("a"))
	_, err := f.converter.Convert(t.Context(), panickingTarget{f}, []Run{run})
	require.ErrorContains(t, err, "oops")
	f.convert(run)
	f.requireExact()
}
