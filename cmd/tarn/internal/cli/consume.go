package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/tarn/tarn/internal/api"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/internal/retry"
)

// followPause is the time between looks at a topic that has nothing new.
const followPause = 200 * time.Millisecond

// Consumer prints a topic's committed records.
type Consumer struct {
	Client   *api.Client
	Topic    string
	Patience Patience
	// From is as the API takes it, or a duration before now. Last replaces it.
	From string
	Last int
	// Partition is negative for all, and Count 0 for no bound.
	Partition, Count int
	// Group, if set, says where to start, and is told how far the output has come.
	Group       string
	Follow, Raw bool

	JSON, Keys bool
	// Escape is for a terminal, which must not obey what records hold.
	Escape    bool
	Out, Warn io.Writer

	warned bool
}

// Run prints until the topic's end, or with Follow until ctx ends.
func (c *Consumer) Run(ctx context.Context) error {
	query, err := c.firstQuery(ctx)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(c.Out)
	var committed api.Cursor
	for printed := 0; ; query.Del("last") {
		limit := limits.APIRecords
		if c.Count > 0 {
			limit = min(limit, c.Count-printed)
		}
		query.Set("limit", strconv.Itoa(limit))
		var page api.Records
		err := c.Patience.do(ctx, func() error {
			return c.Client.Get(ctx, api.Path("topics", c.Topic, "records")+"?"+query.Encode(), &page)
		})
		if err != nil {
			return c.unlessStopped(ctx, err)
		}
		for _, r := range page.Records[:min(len(page.Records), limit)] {
			c.print(out, r)
			printed++
		}
		if err := out.Flush(); err != nil {
			return err
		}
		if c.Group != "" && !maps.Equal(committed, page.Next) {
			if committed, err = page.Next, c.commit(ctx, page.Next); err != nil {
				return err
			}
		}
		if c.Last > 0 && query.Has("last") && !page.AtEnd {
			_, _ = fmt.Fprintln(c.Warn, "tarn: the topic is too wide to search whole, so newer records may be missing: choose a --partition")
		}
		if c.Count > 0 && printed >= c.Count || !c.Follow && (page.AtEnd || c.Last > 0) {
			return nil
		}
		if query.Set("from", page.Next.String()); page.AtEnd || len(page.Records) == 0 {
			if err := retry.Sleep(ctx, followPause); err != nil {
				return c.unlessStopped(ctx, err)
			}
		}
	}
}

// unlessStopped drops the error of an interruption, which is how following ends.
func (c *Consumer) unlessStopped(ctx context.Context, err error) error {
	if c.Follow && ctx.Err() != nil {
		return nil
	}
	return err
}

func (c *Consumer) firstQuery(ctx context.Context) (url.Values, error) {
	query := url.Values{"raw": {strconv.FormatBool(c.Raw)}}
	if c.Partition >= 0 {
		query.Set("partition", strconv.Itoa(c.Partition))
	}
	from := strings.TrimSpace(c.From)
	if ago, err := parseAge(from); err == nil && from != "0" {
		from = time.Now().Add(-ago.Abs()).UTC().Format(time.RFC3339Nano)
	}
	if c.Last > 0 {
		query.Set("last", strconv.Itoa(c.Last))
	} else {
		query.Set("from", from)
	}
	if c.Group == "" {
		return query, nil
	}
	var group api.GroupDetail
	err := c.Patience.do(ctx, func() error { return c.Client.Get(ctx, api.Path("groups", c.Group), &group) })
	if err != nil && api.StatusOf(err) != http.StatusNotFound {
		return nil, err
	}
	if group.Members > 0 {
		return nil, fmt.Errorf("group %q has %s, and this command cannot share a group: choose another --group", c.Group, Count(group.Members, "member"))
	}
	cursor := api.Cursor{}
	for _, o := range group.Offsets {
		if o.Topic == c.Topic && o.Committed != nil {
			cursor[o.Partition] = *o.Committed
		}
	}
	if len(cursor) > 0 {
		query.Set("from", cursor.String())
	}
	return query, nil
}

// parseAge reads a duration, or a number of days such as 7d.
func parseAge(text string) (time.Duration, error) {
	text = strings.ToLower(text)
	if days, ok := strings.CutSuffix(text, "d"); ok {
		n, err := strconv.ParseUint(days, 10, 16)
		return time.Duration(n) * 24 * time.Hour, err
	}
	return time.ParseDuration(text)
}

// commit outlasts an interruption, so that what was printed is not printed again.
func (c *Consumer) commit(ctx context.Context, next api.Cursor) error {
	return c.Patience.do(ctx, func() error {
		return c.Client.Do(context.WithoutCancel(ctx), http.MethodPut, api.Path("groups", c.Group, "offsets"), api.Commit{Topic: c.Topic, Offsets: next}, nil)
	})
}

// print leaves it to Flush to report a failure.
func (c *Consumer) print(out *bufio.Writer, r api.Record) {
	if c.JSON {
		encoder := json.NewEncoder(out)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(flatten(r))
		return
	}
	if r.Value != nil && r.Value.Error != "" && !c.warned {
		c.warned = true
		_, _ = fmt.Fprintf(c.Warn, "tarn: offset %d of partition %d is not decoded, nor any like it: %s\n", r.Offset, r.Partition, Text(r.Value.Error))
	}
	if c.Keys {
		_, _ = out.WriteString(c.text(r.Key) + "\t")
	}
	_, _ = out.WriteString(c.text(r.Value) + "\n")
}

func (c *Consumer) text(p *api.Payload) string {
	switch {
	case p == nil:
		return "null"
	case c.Escape:
		return Text(string(p.Bytes()))
	}
	return string(p.Bytes())
}

// line is a record as --json prints it. A key or a value is null, a string,
// base64 if its format is binary, or what its schema made of it.
type line struct {
	Partition   int32            `json:"partition"`
	Offset      int64            `json:"offset"`
	Timestamp   string           `json:"timestamp"`
	Key         any              `json:"key"`
	KeyFormat   string           `json:"keyFormat,omitempty"`
	Value       any              `json:"value"`
	ValueFormat string           `json:"valueFormat,omitempty"`
	SchemaID    int32            `json:"schemaId,omitempty"`
	Error       string           `json:"error,omitempty"`
	Headers     []map[string]any `json:"headers,omitempty"`
}

func flatten(r api.Record) line {
	l := line{Partition: r.Partition, Offset: r.Offset, Timestamp: time.UnixMilli(r.Timestamp).UTC().Format("2006-01-02T15:04:05.000Z")}
	l.Key, l.KeyFormat = plain(r.Key)
	if l.Value, l.ValueFormat = plain(r.Value); r.Value != nil {
		l.SchemaID, l.Error = r.Value.SchemaID, r.Value.Error
	}
	for _, h := range r.Headers {
		value, format := plain(h.Value)
		header := map[string]any{"key": h.Key, "value": value}
		if format == api.FormatBinary {
			header["format"] = format
		}
		l.Headers = append(l.Headers, header)
	}
	return l
}

func plain(p *api.Payload) (value any, format string) {
	switch {
	case p == nil:
		return nil, ""
	case p.Format == api.FormatBinary:
		return p.Base64, p.Format
	case p.Format == api.FormatText || !json.Valid([]byte(p.Text)):
		return p.Text, p.Format
	}
	return json.RawMessage(p.Text), p.Format
}
