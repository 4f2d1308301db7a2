package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	demoTopic = "orders"
	demoPace  = 100 * time.Millisecond
)

// runDemo feeds a sample table topic, and prints the table's row count as it
// grows, until ctx ends. It uses only what any user could: Kafka's protocol and
// the Iceberg catalog.
func runDemo(ctx context.Context, out io.Writer, kafka []kgo.Opt, web *http.Client, baseURL string) error {
	client, err := kgo.NewClient(append(kafka, kgo.DefaultProduceTopic(demoTopic))...)
	if err != nil {
		return fmt.Errorf("demo: %w", err)
	}
	defer client.Close()

	_, err = kadm.NewClient(client).CreateTopic(ctx, 3, -1, map[string]*string{
		"tarn.table.mode":         new("json"),
		"tarn.table.columns":      new("placed_at timestamptz, customer.id long, quantity int, total decimal(10,2)"),
		"tarn.table.partition.by": new("day(placed_at)"),
	}, demoTopic)
	if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) && ctx.Err() == nil {
		return fmt.Errorf("demo: create topic %s: %w", demoTopic, err)
	}

	produce, count := time.NewTicker(demoPace), time.NewTicker(time.Second)
	defer produce.Stop()
	defer count.Stop()
	for shown := ""; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-produce.C:
			if err := client.ProduceSync(ctx, demoOrder()).FirstErr(); err != nil && ctx.Err() == nil {
				return fmt.Errorf("demo: produce to %s: %w", demoTopic, err)
			}
		case <-count.C:
			if rows := demoRows(ctx, web, baseURL); rows != "" && rows != shown {
				shown = rows
				_, _ = fmt.Fprintf(out, "table tarn.%s has %s rows\n", demoTopic, rows)
			}
		}
	}
}

func demoOrder() *kgo.Record {
	products := []struct {
		name  string
		cents int
	}{{"map", 1250}, {"compass", 2999}, {"flask", 1800}, {"boots", 14950}, {"tent", 32900}}
	countries := []string{"BR", "DE", "GB", "IN", "JP", "NO", "US"}

	product, quantity, customer := products[rand.IntN(len(products))], 1+rand.IntN(3), rand.IntN(500)
	total := product.cents * quantity
	return &kgo.Record{
		Key: fmt.Appendf(nil, "customer-%d", customer),
		Value: fmt.Appendf(nil, `{"id":%q,"placed_at":%q,"customer":{"id":%d,"country":%q},"product":%q,"quantity":%d,"total":%d.%02d}`,
			uuid.NewString(), time.Now().UTC().Format("2006-01-02T15:04:05.000Z"),
			customer, countries[customer%len(countries)], product.name, quantity, total/100, total%100),
	}
}

// demoRows asks the catalog for the table's row count. It returns "" while
// there is none to be had.
func demoRows(ctx context.Context, web *http.Client, baseURL string) string {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, baseURL+"/iceberg/v1/namespaces/tarn/tables/"+demoTopic, nil)
	if err != nil {
		return ""
	}
	response, err := web.Do(request)
	if err != nil {
		return ""
	}
	defer func() { _ = response.Body.Close() }()

	var table struct {
		Metadata struct {
			Current   int64 `json:"current-snapshot-id"`
			Snapshots []struct {
				ID      int64             `json:"snapshot-id"`
				Summary map[string]string `json:"summary"`
			} `json:"snapshots"`
		} `json:"metadata"`
	}
	if json.NewDecoder(response.Body).Decode(&table) != nil {
		return ""
	}
	for _, snapshot := range table.Metadata.Snapshots {
		if snapshot.ID == table.Metadata.Current {
			return snapshot.Summary["total-records"]
		}
	}
	return ""
}
