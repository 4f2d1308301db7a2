package admin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/broker/internal/permit"
	"github.com/tarn/tarn/internal/access"
	"github.com/tarn/tarn/internal/settings"
)

// permitted checks op, DescribeConfigs or AlterConfigs, on what has the settings.
func (r resource) permitted(ctx context.Context, op access.Operation) error {
	return permit.Check(ctx, op, r.guarded())
}

func (r resource) guarded() access.Resource {
	switch r.kind {
	case kmsg.ConfigResourceTypeTopic:
		return access.Topic(r.name)
	case kmsg.ConfigResourceTypeGroupConfig:
		return access.Group(r.name)
	}
	return access.Cluster
}

// checkReach checks the settings that reach past their topic, unless they keep
// their default or what they were before. A subject's schema becomes the table's
// columns. A table's name is taken for good, from any topic or team that would want it.
func checkReach(ctx context.Context, topic string, before settings.Table, configs map[string]string) error {
	after, err := settings.Parse(topic, configs)
	if err != nil {
		return refusal{kerr.InvalidConfig, err.Error()}
	}
	standard, _ := settings.Parse(topic, nil) // defaults are valid
	if subject := after.Table.Subject; subject != before.Subject && subject != standard.Table.Subject {
		if err := permit.Check(ctx, access.Describe, access.Subject(subject)); err != nil {
			return fmt.Errorf("tarn.table.subject: %w", err)
		}
	}
	if name := after.Table.Name; name != before.Name && name != standard.Table.Name {
		if err := permit.Creation(ctx, name); err != nil {
			return fmt.Errorf("tarn.table.name: %w", err)
		}
	}
	return nil
}

// audit logs a change that was made, or that may yet be since etcd did not answer.
func audit(ctx context.Context, err error, on access.Resource, format string, args ...any) {
	switch code, _ := outcome(err); code {
	case 0:
		access.From(ctx).Changed(on, fmt.Sprintf(format, args...))
	case kerr.RequestTimedOut.Code:
		access.From(ctx).Changed(on, "outcome unknown: "+fmt.Sprintf(format, args...))
	}
}

func spell(configs map[string]string) (text string) {
	for _, key := range slices.Sorted(maps.Keys(configs)) {
		text += "; " + key + "=" + configs[key]
	}
	return text
}

// String lists the edits for the audit log. No setting holds a secret.
func (c *alteration) String() string {
	var words []string
	if c.replace {
		words = append(words, "reset all")
	}
	for _, e := range c.edits {
		word := strings.ToLower(e.Op.String()) + " " + settings.TidyKey(e.Name)
		if e.Op != kmsg.IncrementalAlterConfigOpDelete {
			word += "=" + *e.Value
		}
		words = append(words, word)
	}
	return strings.Join(words, "; ")
}
