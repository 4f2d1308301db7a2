package harness

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"
)

// EditTable changes a table as another engine would: iceberg-go writes the
// files, and commits through the REST catalog. The bucket must be a folder.
// edit is called again if Tarn commits in between.
func EditTable(t testing.TB, tarn Tarn, name string, edit func(*table.Transaction) error) {
	t.Helper()
	Eventually(t, "a commit to "+name, func() error {
		loaded, err := restCatalog{tarn}.LoadTable(t.Context(), strings.Split(name, "."))
		require.NoError(t, err)
		tx := loaded.NewTransaction()
		require.NoError(t, edit(tx))
		if _, err = tx.Commit(t.Context()); !errors.Is(err, errConflict) {
			require.NoError(t, err)
		}
		return err
	})
}

var errConflict = errors.New("the table has changed")

type restCatalog struct{ tarn Tarn }

func (c restCatalog) LoadTable(_ context.Context, id table.Identifier) (*table.Table, error) {
	loaded, err := LoadTable(c.tarn, strings.Join(id, "."))
	if err != nil {
		return nil, err
	}
	files := func(context.Context) (iceio.IO, error) { return iceio.LocalFS{}, nil }
	return table.New(id, loaded.Metadata(), loaded.MetadataLocation(), files, c), nil
}

func (c restCatalog) CommitTable(ctx context.Context, id table.Identifier, requirements []table.Requirement, updates []table.Update) (table.Metadata, string, error) {
	body, err := json.Marshal(map[string]any{"requirements": requirements, "updates": updates})
	if err != nil {
		return nil, "", err
	}
	resp, err := httpClient.Post(CatalogURL(c.tarn)+"/v1/namespaces/"+id[0]+"/tables/"+id[1], "application/json", bytes.NewReader(body))
	if err != nil {
		return nil, "", err
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusConflict {
		return nil, "", errConflict
	} else if resp.StatusCode != http.StatusOK {
		said, _ := io.ReadAll(resp.Body)
		return nil, "", fmt.Errorf("%s: %s", resp.Status, said)
	}
	now, err := c.LoadTable(ctx, id)
	if err != nil {
		return nil, "", err
	}
	return now.Metadata(), now.MetadataLocation(), nil
}
