package rows

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"unicode/utf16"
)

// avroType is a random schema, and a writer of random values for it. Exotic
// values are legal, but not as a library would write them.
type avroType struct {
	text  string
	write func(dst []byte, exotic bool) []byte
}

type avroMaker struct {
	*rand.Rand
	names int
}

func (m *avroMaker) long(dst []byte, n int64, exotic bool) []byte {
	start := len(dst)
	if dst = binary.AppendVarint(dst, n); exotic && len(dst)-start < 5 && m.IntN(8) == 0 {
		dst[len(dst)-1] |= 0x80
		dst = append(dst, 0)
	}
	return dst
}

func (m *avroMaker) bytes(dst, b []byte, exotic bool) []byte {
	return append(m.long(dst, int64(len(b)), exotic), b...)
}

func (m *avroMaker) name() string {
	m.names++
	return fmt.Sprint("T", m.names)
}

func (m *avroMaker) primitive() avroType {
	number := func(text string, draw func() int64) avroType {
		return avroType{text, func(dst []byte, exotic bool) []byte { return m.long(dst, draw(), exotic) }}
	}
	fixed := func(text string, draw func() []byte) avroType {
		return avroType{text, func(dst []byte, _ bool) []byte { return append(dst, draw()...) }}
	}
	sized := func(text string, draw func() []byte) avroType {
		return avroType{text, func(dst []byte, exotic bool) []byte { return m.bytes(dst, draw(), exotic) }}
	}
	le := binary.LittleEndian
	return pick(m.Rand,
		number(`"int"`, func() int64 { return int64(int32(m.Uint32()) >> m.IntN(32)) }),
		number(`"long"`, func() int64 { return int64(m.Uint64()) >> m.IntN(64) }),
		number(`{"type":"long","logicalType":"timestamp-millis"}`, func() int64 { return m.Int64N(1<<42) - 1<<41 }),
		number(`{"type":"int","logicalType":"date"}`, func() int64 { return m.Int64N(40000) - 9000 }),
		number(`{"type":"int","logicalType":"time-millis"}`, func() int64 { return m.Int64N(86_400_000) }),
		number(`{"type":"enum","name":"`+m.name()+`","symbols":["A","B","C"]}`, func() int64 { return m.Int64N(3) }),
		fixed(`"boolean"`, func() []byte { return []byte{byte(m.IntN(2))} }),
		fixed(`"float"`, func() []byte { return le.AppendUint32(nil, math.Float32bits(float32(randomFloat(m.Rand)))) }),
		fixed(`"double"`, func() []byte { return le.AppendUint64(nil, math.Float64bits(randomFloat(m.Rand))) }),
		fixed(`{"type":"fixed","name":"`+m.name()+`","size":4}`, func() []byte { return le.AppendUint32(nil, m.Uint32()) }),
		sized(`"string"`, func() []byte { return []byte(randomText(m.Rand)) }),
		sized(`"bytes"`, func() []byte { return randomBytes(m.Rand, 30) }),
		sized(fmt.Sprintf(`{"type":"bytes","logicalType":"decimal","precision":%d,"scale":2}`, pick(m.Rand, 9, 15, 30, 50)), func() []byte {
			return []byte{pick[byte](m.Rand, 1, 0x7f, 0x80, 0xfe), byte(m.Uint32())}
		}),
	)
}

func (m *avroMaker) any(depth int) avroType {
	if depth == 0 {
		return m.primitive()
	}
	switch m.IntN(8) {
	case 0:
		return m.record(depth - 1)
	case 1, 2:
		return m.collection(pick(m.Rand, "array", "map"), m.any(depth-1))
	case 3:
		null := avroType{`"null"`, func(dst []byte, _ bool) []byte { return dst }}
		branches := []avroType{null, m.primitive(), m.record(depth - 1), m.collection("array", m.any(depth-1))}
		m.Shuffle(len(branches), func(i, j int) { branches[i], branches[j] = branches[j], branches[i] })
		branches = branches[:1+m.IntN(len(branches))]
		var texts []string
		for _, b := range branches {
			texts = append(texts, b.text)
		}
		return avroType{"[" + strings.Join(texts, ",") + "]", func(dst []byte, exotic bool) []byte {
			i := m.IntN(len(branches))
			return branches[i].write(m.long(dst, int64(i), exotic), exotic)
		}}
	default:
		return m.primitive()
	}
}

// record draws its field names from few, so that two schemas overlap and disagree.
func (m *avroMaker) record(depth int) avroType {
	names := []string{"a", "A", "b", "c", "d", "e", "_kafka"}
	var fields []avroType
	var texts []string
	for _, i := range m.Perm(len(names))[:m.IntN(len(names))] {
		fields = append(fields, m.any(depth))
		texts = append(texts, fmt.Sprintf(`{"name":%q,"type":%s}`, names[i], fields[len(fields)-1].text))
	}
	return avroType{fmt.Sprintf(`{"type":"record","name":%q,"fields":[%s]}`, m.name(), strings.Join(texts, ",")), func(dst []byte, exotic bool) []byte {
		for _, f := range fields {
			dst = f.write(dst, exotic)
		}
		return dst
	}}
}

func (m *avroMaker) collection(kind string, item avroType) avroType {
	key := map[string]string{"array": "items", "map": "values"}[kind]
	return avroType{fmt.Sprintf(`{"type":%q,%q:%s}`, kind, key, item.text), func(dst []byte, exotic bool) []byte {
		for left := m.IntN(4); left > 0; {
			count := left
			if exotic {
				count = 1 + m.IntN(left)
			}
			var block []byte
			for range count {
				if left--; kind == "map" {
					block = m.bytes(block, []byte(strconv.Itoa(left)), exotic)
				}
				block = item.write(block, exotic)
			}
			if exotic && m.IntN(2) == 0 {
				dst = m.bytes(m.long(dst, -int64(count), exotic), block, exotic)
			} else {
				dst = append(m.long(dst, int64(count), exotic), block...)
			}
		}
		return append(dst, 0)
	}}
}

func randomFloat(r *rand.Rand) float64 {
	return pick(r, 0, math.Copysign(0, -1), math.NaN(), math.Inf(-1), r.NormFloat64(), float64(r.IntN(9999))/100, r.NormFloat64()*math.Pow10(r.IntN(60)-30))
}

func randomText(r *rand.Rand) string {
	var text []rune
	for range pick(r, 0, 1, 5, 30) {
		text = append(text, pick(r, []rune("abc xyz09/<&'=+\"\\\n\b\x00\x7fé€\u2028😀\U0010FFFF\uD7FF")...))
	}
	return string(text)
}

// jsonType is a random JSON Schema, and a maker of values that mostly keep to it.
type jsonType struct {
	text string
	make func(w *jsonWriter)
}

// jsonWriter spells one document in one random way.
type jsonWriter struct {
	*rand.Rand
	strings.Builder
	gap   string
	ascii bool
}

func (w *jsonWriter) token(text string) { w.WriteString(text + pick(w.Rand, w.gap, w.gap, "")) }

func (w *jsonWriter) text(s string) {
	quoted, _ := json.Marshal(s)
	var out []byte
	for _, r := range string(quoted) {
		if r < 0x80 || !w.ascii {
			out = append(out, string(r)...)
			continue
		}
		for _, unit := range utf16.Encode([]rune{r}) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	w.token(string(out))
}

func (w *jsonWriter) list(brackets string, n int, item func(i int)) {
	w.token(brackets[:1])
	for i := range n {
		if i > 0 {
			w.token(",")
		}
		item(i)
	}
	w.token(brackets[1:])
}

func randomJSONType(r *rand.Rand, depth int) jsonType {
	switch choice := r.IntN(7); {
	case choice == 0 && depth > 0:
		return randomJSONObject(r, depth-1)
	case choice == 1 && depth > 0:
		item := randomJSONType(r, depth-1)
		return jsonType{`{"type":"array","items":` + item.text + `}`, func(w *jsonWriter) { w.list("[]", w.IntN(5), func(int) { w.value(item) }) }}
	}
	return pick(r,
		jsonType{`{"type":"boolean"}`, func(w *jsonWriter) { w.token(pick(w.Rand, "true", "false")) }},
		jsonType{`{"type":"string"}`, func(w *jsonWriter) { w.text(randomText(w.Rand)) }},
		jsonType{`{"type":"integer"}`, func(w *jsonWriter) {
			w.token(fmt.Sprint(int64(w.Uint64())>>w.IntN(64)) + pick(w.Rand, "", "", ".0", "e0", "E+2", "e-2"))
		}},
		jsonType{`{"type":"number"}`, func(w *jsonWriter) {
			text := fmt.Sprintf(pick(w.Rand, "%v", "%v", "%.2f", "%e", "%.17g", "%G"), randomFloat(w.Rand))
			w.token(strings.NewReplacer("Inf", "Infinity").Replace(text))
		}},
		jsonType{`{"type":"string","format":"date-time"}`, func(w *jsonWriter) {
			w.text(fmt.Sprintf("%04d-02-%02d%s23:59:%02d%s%s", w.IntN(3000), 1+w.IntN(29), pick(w.Rand, "T", " "), w.IntN(61),
				pick(w.Rand, "", ".5", ".120", ".123456789"), pick(w.Rand, "", "Z", "+00:00", "-0830", "+02")))
		}},
	)
}

func (w *jsonWriter) value(t jsonType) {
	switch w.IntN(20) {
	case 0:
		w.token("null")
	case 1:
		randomJSONType(w.Rand, 1).make(w)
	default:
		t.make(w)
	}
}

func randomJSONObject(r *rand.Rand, depth int) jsonType {
	names := []string{"a", "A", "b", "c.d", "é", "", "_kafka_overflow"}
	r.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	var types []jsonType
	var texts []string
	for _, name := range names[:2+r.IntN(5)] {
		types = append(types, randomJSONType(r, depth))
		texts = append(texts, fmt.Sprintf("%q:%s", name, types[len(types)-1].text))
	}
	return jsonType{`{"type":"object","properties":{` + strings.Join(texts, ",") + `}}`, func(w *jsonWriter) {
		order := w.Perm(len(types))
		w.list("{}", len(order)-w.IntN(2), func(i int) {
			w.text(names[order[i]])
			w.token(":")
			w.value(types[order[i]])
		})
	}}
}

func (t jsonType) document(r *rand.Rand) []byte {
	w := &jsonWriter{Rand: r, gap: pick(r, "", "", " ", "\r\n\t"), ascii: r.IntN(2) == 0}
	w.token(pick(r, "", "", "", "\uFEFF"))
	t.make(w)
	return []byte(w.String())
}
