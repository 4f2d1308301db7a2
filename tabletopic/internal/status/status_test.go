package status

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/metadata"
)

func TestReasonKeepsTheCauseAndNoSecret(t *testing.T) {
	for text, want := range map[string]string{
		`Get "https://ada:hunter2@catalog:8181/v1/config?warehouse=w&sig=hunter2": refused`: `Get "https://***@catalog:8181/v1/config?***": refused`,
		"401: bad header Bearer hunter2.x-y":                                                "401: bad header Bearer ***",
		"sent client_secret=hunter2&scope=catalog":                                          "sent client_secret=***&scope=catalog",
		`answered {"access_token": "hunter2", "type": "bearer"}`:                            `answered {"access_token": "***", "type": "bearer"}`,
		`answered "{\"s3.secret-access-key\":\"hunter2\"}"`:                                 `answered "{\"s3.secret-access-key\":\"***\"}"`,
		"eyJhbGciOiJIUzI1NiJ9.aHVudGVyMg.c2ln has expired":                                  "*** has expired",
		"the token has expired: get a new one":                                              "the token has expired: get a new one",
		"503:\r\n\tout to \x1b[31mlunch":                                                    "503: out to [31mlunch",
		"read s3://data/tables/tarn/t-0a/data/1-2.parquet: gone?":                           "read s3://data/tables/tarn/t-0a/data/1-2.parquet: gone?",
	} {
		require.Equal(t, want, Reason(errors.New(text)))
	}
	require.Equal(t, "a"+strings.Repeat("é", limits.StallReasonBytes/2-1)+"…", Reason(errors.New("a"+strings.Repeat("é", limits.MiB))))
}

func TestVersionTellsEditsByOthers(t *testing.T) {
	ours := func(id, parent int64) ancestor { return ancestor{id: id, parent: parent, sequence: id} }
	theirs := func(id, parent int64) ancestor { return ancestor{id: id, parent: parent, sequence: id, removes: true} }
	old := metadata.TableSummary{Updated: 1, Snapshot: 3, Sequence: 3}
	for name, c := range map[string]struct {
		line   []ancestor
		edited bool
	}{
		"no change":                     {[]ancestor{theirs(3, 2)}, false},
		"commits of Tarn's":             {[]ancestor{ours(5, 4), ours(4, 3), theirs(3, 2)}, false},
		"a delete":                      {[]ancestor{ours(5, 4), theirs(4, 3)}, true},
		"a rollback":                    {[]ancestor{ours(2, 1), ours(1, 0)}, true},
		"a commit after a rollback":     {[]ancestor{ours(4, 2), ours(2, 1)}, true},
		"history that has been expired": {[]ancestor{ours(6, 5)}, false},
	} {
		head := c.line[0]
		v := Version{TableSummary: metadata.TableSummary{Updated: 2, Snapshot: head.id, Sequence: head.sequence}, line: c.line}
		next := v.After(old, time.UnixMilli(77))
		require.Equal(t, head.id, next.Snapshot, name)
		require.Equal(t, c.edited, next.Edited == 77, name)
	}

	late := Version{TableSummary: metadata.TableSummary{Snapshot: 2, Sequence: 2}, line: []ancestor{ours(2, 1)}}
	require.Equal(t, old, late.After(old, time.Now()), "a version that arrives late is no rollback")
}
