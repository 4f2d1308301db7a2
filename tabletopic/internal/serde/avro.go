package serde

import (
	"bytes"
	"encoding/json"
	"math/big"

	"github.com/twmb/avro"

	tableavro "github.com/tarn/tarn/tabletopic/internal/codec/avro"
	"github.com/tarn/tarn/tabletopic/internal/registry/schema"
)

// avroFormat uses Avro's JSON encoding, but with bare unions, and decimals as numbers.
func avroFormat(s *schema.Schema) (*format, error) {
	c, err := tableavro.Compile(s.Avro)
	if err != nil {
		return nil, err
	}
	// Without their tags, a union's branches could be taken for one another on the way through.
	tagged := avro.TaggedUnions()
	return &format{
		toJSON: bounded(c, func(data []byte) ([]byte, error) {
			var exact, bare any
			if _, err := s.Avro.Decode(data, &exact, tagged); err != nil {
				return nil, err
			}
			text, err := s.Avro.EncodeJSON(exact)
			if err == nil {
				_, err = s.Avro.Decode(data, &bare)
			}
			if err != nil {
				return nil, err
			}
			return appendDecimals(nil, json.NewDecoder(bytes.NewReader(text)), bare)
		}),
		fromJSON: func(text []byte) ([]byte, error) {
			var value any
			if err := s.Avro.DecodeJSON(text, &value, tagged); err != nil {
				return nil, err
			}
			return s.Avro.Encode(value)
		},
	}, nil
}

// appendDecimals copies the JSON of a value, in which a decimal is a string of its bytes.
func appendDecimals(out []byte, in *json.Decoder, value any) (_ []byte, err error) {
	fields, isObject := value.(map[string]any)
	items, isArray := value.([]any)
	if !isObject && !isArray {
		var text json.RawMessage
		err := in.Decode(&text)
		if decimal, ok := value.(*big.Rat); ok {
			digits, _ := decimal.FloatPrec()
			text = []byte(decimal.FloatString(digits))
		}
		return append(out, text...), err
	}
	brackets := "[]"
	if isObject {
		brackets = "{}"
	}
	_, _ = in.Token() // a failure repeats at the next value, or at the last bracket
	out = append(out, brackets[0])
	for i := 0; in.More(); i++ {
		if i > 0 {
			out = append(out, ',')
		}
		var member any
		if isObject {
			token, _ := in.Token()
			name, _ := token.(string)
			quoted, _ := json.Marshal(name)
			out, member = append(append(out, quoted...), ':'), fields[name]
		} else if i < len(items) {
			member = items[i]
		}
		if out, err = appendDecimals(out, in, member); err != nil {
			return nil, err
		}
	}
	_, err = in.Token()
	return append(out, brackets[1]), err
}
