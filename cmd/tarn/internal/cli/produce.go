package cli

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/tarn/tarn/internal/api"
	"github.com/tarn/tarn/internal/limits"
)

const (
	// requestBytes leaves room for JSON's escapes, which may take six bytes for one.
	requestBytes = limits.APIBodyBytes / 8
	// recordBytes is what a record may cost beside its text, with a schema's prefix.
	recordBytes = 32
)

// Producer writes values to a topic, each exactly once and in order.
type Producer struct {
	Client   *api.Client
	Topic    string
	Patience Patience
	// Template has the partition, the key and the headers of every record.
	Template api.NewRecord
	// Separator, if set, divides each input into a key and a value.
	Separator string
	Encode    *bool
	// Written is told where each record went.
	Written func(api.Position) error

	// Sent counts the records that were acknowledged.
	Sent  int
	state *api.Producer
}

// Input is a value to send, or the error that ended the values.
type Input struct {
	Data []byte
	Err  error
}

// Values returns arguments as inputs.
func Values(args []string) <-chan Input {
	inputs := make(chan Input, len(args))
	for _, arg := range args {
		inputs <- Input{Data: []byte(arg)}
	}
	close(inputs)
	return inputs
}

// Lines reads inputs as they come, without blank lines and line ends.
func Lines(in io.Reader) <-chan Input {
	const readAhead = 256
	inputs := make(chan Input, readAhead)
	go func() {
		defer close(inputs)
		lines := bufio.NewScanner(in)
		lines.Buffer(nil, limits.APIBodyBytes)
		number := 1
		for ; lines.Scan(); number++ {
			line := lines.Bytes()
			if number == 1 {
				// Windows PowerShell writes files so.
				if bytes.HasPrefix(line, []byte{0xff, 0xfe}) || bytes.HasPrefix(line, []byte{0xfe, 0xff}) {
					inputs <- Input{Err: errors.New("standard input is UTF-16: save it as UTF-8")}
					return
				}
				line = bytes.TrimPrefix(line, []byte("\uFEFF"))
			}
			if len(bytes.TrimSpace(line)) > 0 {
				inputs <- Input{Data: bytes.Clone(line)}
			}
		}
		if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
			inputs <- Input{Err: fmt.Errorf("line %d is longer than the limit of %d bytes", number, limits.APIBodyBytes)}
		} else if err != nil {
			inputs <- Input{Err: fmt.Errorf("standard input: %w", err)}
		}
	}()
	return inputs
}

// Open checks that the topic can be written to.
func (p *Producer) Open(ctx context.Context) error {
	return p.Patience.do(ctx, func() error {
		return p.Client.Do(ctx, http.MethodPost, api.Path("topics", p.Topic, "producers"), nil, &p.state)
	})
}

// Run sends the inputs. Those that arrive while a request is under way share the next.
func (p *Producer) Run(ctx context.Context, inputs <-chan Input) error {
	var records []api.NewRecord
	filled, room := 0, int(min(requestBytes, p.state.BatchBytes/2))
	flush := func() error {
		err := p.send(ctx, records)
		records, filled = records[:0], 0
		return err
	}
	for {
		if len(inputs) == 0 {
			if err := flush(); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return errors.New("interrupted")
		case input, more := <-inputs:
			if !more {
				return flush()
			}
			record, size, err := p.record(input, p.Sent+len(records)+1)
			if err != nil || filled+size > room || len(records) == limits.APIRecords {
				if err := errors.Join(flush(), err); err != nil {
					return err
				}
			}
			records, filled = append(records, record), filled+size
		}
	}
}

func (p *Producer) record(input Input, number int) (record api.NewRecord, size int, _ error) {
	record = p.Template
	size = recordBytes + len(input.Data) + len(record.Key.Bytes())
	for _, h := range record.Headers {
		size += recordBytes + len(h.Key) + len(h.Value.Bytes())
	}
	if record.Value = api.NewPayload(input.Data); input.Err != nil || p.Separator == "" {
		return record, size, input.Err
	}
	key, value, found := bytes.Cut(input.Data, []byte(p.Separator))
	if !found {
		return record, 0, fmt.Errorf("record %d has no %q between a key and a value", number, p.Separator)
	}
	if record.Key, record.Value = api.NewPayload(key), api.NewPayload(value); len(value) == 0 {
		record.Value = nil
	}
	return record, size, nil
}

func (p *Producer) send(ctx context.Context, records []api.NewRecord) error {
	if len(records) == 0 {
		return nil
	}
	var reply api.Produced
	err := p.Patience.do(ctx, func() error {
		request := api.Produce{Records: records, Encode: p.Encode, Producer: p.state}
		return p.Client.Do(ctx, http.MethodPost, api.Path("topics", p.Topic, "records"), request, &reply)
	})
	if err != nil {
		return err
	}
	p.state, p.Sent = reply.Producer, p.Sent+len(records)
	for _, position := range reply.Records {
		if err := p.Written(position); err != nil {
			return err
		}
	}
	return nil
}

// RegisterSchema makes a file the newest version of the topic's subject, unless it is that already.
func (p *Producer) RegisterSchema(ctx context.Context, path string) error {
	client, subject := p.Client, p.state.Subject
	format, known := map[string]string{".avsc": "AVRO", ".proto": "PROTOBUF", ".json": "JSON"}[strings.ToLower(filepath.Ext(path))]
	if !known {
		return Usagef("--schema must end in .avsc for Avro, .proto for Protobuf or .json for JSON Schema")
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return Usagef("--schema: %w", err)
	}
	var registered, latest struct{ ID int32 }
	versions := "/subjects/" + api.Segment(subject) + "/versions"
	err = client.Do(ctx, http.MethodPost, versions, map[string]string{"schema": strings.TrimPrefix(string(text), "\uFEFF"), "schemaType": format}, &registered)
	if err == nil {
		err = client.Get(ctx, versions+"/latest", &latest)
	}
	if err == nil && latest.ID != registered.ID {
		err = errors.New("the subject has a newer version, which is the one that values are written with")
	}
	if err != nil {
		return fmt.Errorf("registering %s as subject %s: %w", path, subject, err)
	}
	return nil
}
