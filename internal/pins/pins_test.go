package pins

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSpellingsOfOneListAreEqual(t *testing.T) {
	want := []Pin{
		{[]string{"ts"}, Type{Kind: "timestamptz"}},
		{[]string{"item", "unit price"}, Type{Kind: "decimal", Precision: 12, Scale: 2}},
		{[]string{"tags"}, Type{Kind: "map", Elem: &Type{Kind: "list", Elem: &Type{Kind: "long"}}}},
	}
	for _, text := range []string{
		`ts timestamptz,item."unit price" decimal(12,2),tags map<string,list<long>>`,
		"  ts\tTIMESTAMPTZ ,\r\n item.`unit price` : Numeric ( 12 , 2 ),\n tags MAP < STRING , ARRAY<BIGINT> > , ",
	} {
		got, err := Parse(text)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	got, err := Parse(" ")
	require.NoError(t, err)
	require.Empty(t, got)
}

func TestAMistakeIsNamed(t *testing.T) {
	for text, cause := range map[string]string{
		"ts":                               `column "ts": "" is not a type`,
		"ts datetime":                      `"datetime" is not a type`,
		"a int b int":                      `expected a comma before "b int"`,
		"p decimal":                        "write decimal(P, S)",
		"p decimal(39,2)":                  "at most 38",
		"a int, a.b int":                   `"a.b" overlaps "a"`,
		`"a int`:                           "no closing quote",
		",":                                "expected a column's name",
		"m map<int,int>":                   "map<string, TYPE>",
		"l list<int":                       "no closing >",
		"l " + strings.Repeat("list<", 99): "levels deep",
	} {
		_, err := Parse(text)
		require.ErrorContains(t, err, cause, text)
	}
}
