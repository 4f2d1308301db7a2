package quota

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/internal/limits"
)

func TestPrecedenceIsKafkas(t *testing.T) {
	// In order, each with who then shares the rate.
	order := [][2]string{
		{"=ann/=app", "=ann/=app"}, {"=ann/default", "=ann/=app"}, {"=ann/", "=ann/"},
		{"default/=app", "=ann/=app"}, {"default/default", "=ann/=app"}, {"default/", "=ann/"},
		{"/=app", "/=app"}, {"/default", "/=app"},
	}
	table, entities := Table{}, make([]Entity, len(order))
	for i, o := range order {
		var err error
		entities[i], err = ParseEntity(o[0])
		require.NoError(t, err)
		table[entities[i]] = Rates{Produce: int64(i + 1)}
	}
	require.Zero(t, table.Find(Fetch, "ann", "app"))
	for i, o := range order {
		share := table.Find(Produce, "ann", "app")
		require.EqualValues(t, i+1, share.Rate)
		require.Equal(t, o[1], share.between.String())
		table[entities[i]] = Rates{Fetch: 1}
	}
	require.Zero(t, table.Find(Produce, "ann", "app"))
}

func FuzzAnEntityKeepsItsNames(f *testing.F) {
	f.Add("default", "a/b")
	f.Add("CN=ann, O=shop", "=%+\xff")
	f.Fuzz(func(t *testing.T, user, client string) {
		want := Entity{Part{Named, user}, Part{Named, client}}
		got, err := ParseEntity(want.String())
		require.NoError(t, err)
		require.Equal(t, want, got)
	})
}

func TestClientsThatWaitAsToldGetTheirRate(t *testing.T) {
	table, meters, start := Table{{User: Part{Scope: Default}}: {Produce: 1000}}, NewMeters(), time.Unix(1e9, 0)
	sent, next := 0, []time.Time{start, start, start}
	for end := start.Add(100 * time.Second); next[0].Before(end); slices.SortFunc(next, time.Time.Compare) {
		sent += 300
		next[0] = next[0].Add(time.Millisecond + meters.Charge(table.Find(Produce, "ann", fmt.Sprint("app", sent)), 300, next[0]))
	}
	require.InEpsilon(t, 100_000, sent, 0.03)
	require.Zero(t, meters.Charge(table.Find(Produce, "bob", "app"), 1000, next[0]), "another user has a meter of his own")
}

func TestDebtAndMetersAreBounded(t *testing.T) {
	meters, now := NewMeters(), time.Unix(1e9, 0)
	require.Equal(t, limits.Throttle, meters.Charge(Share{Rate: 1}, 100*limits.MiB, now))
	require.Zero(t, meters.Charge(Share{Rate: 1000}, 0, now), "a higher rate applies at once")
	for i := range limits.QuotaMeters + 10 {
		meters.Charge(Share{Rate: 1, between: Entity{Client: Part{Named, fmt.Sprint(i)}}}, 1, now)
	}
	require.Equal(t, limits.QuotaMeters, meters.meters.Len())
}
