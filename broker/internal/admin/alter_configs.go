package admin

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/internal/access"
	"github.com/tarn/tarn/internal/settings"
	"github.com/tarn/tarn/metadata"
)

type edit = kmsg.IncrementalAlterConfigsRequestResourceConfig

// alteration is what either API asks of one resource. It applies whole or not at all.
type alteration struct {
	resource
	// replace drops the settings that edits do not name.
	replace bool
	edits   []edit
}

// AlterConfigs replaces all the settings of each resource.
func (a *Admin) AlterConfigs(ctx context.Context, req *kmsg.AlterConfigsRequest) *kmsg.AlterConfigsResponse {
	all := make([]alteration, len(req.Resources))
	for i, r := range req.Resources {
		all[i] = alteration{resource: resource{r.ResourceType, r.ResourceName}, replace: true}
		for _, c := range r.Configs {
			all[i].edits = append(all[i].edits, edit{Name: c.Name, Op: kmsg.IncrementalAlterConfigOpSet, Value: c.Value})
		}
	}
	resp := req.ResponseKind().(*kmsg.AlterConfigsResponse)
	for i, err := range a.alterAll(ctx, all, req.ValidateOnly) {
		result := kmsg.AlterConfigsResponseResource{ResourceType: all[i].kind, ResourceName: all[i].name}
		result.ErrorCode, result.ErrorMessage = outcome(err)
		resp.Resources = append(resp.Resources, result)
	}
	return resp
}

// IncrementalAlterConfigs changes only the settings that it names.
func (a *Admin) IncrementalAlterConfigs(ctx context.Context, req *kmsg.IncrementalAlterConfigsRequest) *kmsg.IncrementalAlterConfigsResponse {
	all := make([]alteration, len(req.Resources))
	for i, r := range req.Resources {
		all[i] = alteration{resource: resource{r.ResourceType, r.ResourceName}, edits: r.Configs}
	}
	resp := req.ResponseKind().(*kmsg.IncrementalAlterConfigsResponse)
	for i, err := range a.alterAll(ctx, all, req.ValidateOnly) {
		result := kmsg.IncrementalAlterConfigsResponseResource{ResourceType: all[i].kind, ResourceName: all[i].name}
		result.ErrorCode, result.ErrorMessage = outcome(err)
		resp.Resources = append(resp.Resources, result)
	}
	return resp
}

func (a *Admin) alterAll(ctx context.Context, all []alteration, validateOnly bool) []error {
	ctx, cancel := within(ctx, untimedMillis)
	defer cancel()
	a.refresh(ctx)
	_, repeated := distinct(all, func(c alteration) resource { return c.resource })
	errs := make([]error, len(all))
	each(len(all), func(i int) {
		if repeated[all[i].resource] {
			errs[i] = refuse(kerr.InvalidRequest, "the request names the resource twice")
		} else {
			errs[i] = a.alter(ctx, &all[i], validateOnly)
		}
		if c := &all[i]; !validateOnly && c.kind != kmsg.ConfigResourceTypeBroker {
			audit(ctx, errs[i], c.guarded(), "%s", c)
		}
	})
	return errs
}

func (a *Admin) alter(ctx context.Context, c *alteration, validateOnly bool) error {
	if err := cmp.Or(c.checkEdits(), c.permitted(ctx, access.AlterConfigs)); err != nil {
		return err
	}
	switch {
	case c.kind == kmsg.ConfigResourceTypeBroker:
		return a.alterBroker(c)
	case c.name == "":
		return errUnnamed
	case c.kind == kmsg.ConfigResourceTypeTopic:
		return a.alterTopic(ctx, c, validateOnly)
	case c.kind == kmsg.ConfigResourceTypeGroupConfig:
		return a.alterGroup(ctx, c, validateOnly)
	default:
		return c.unsupported()
	}
}

func (c *alteration) checkEdits() error {
	key := func(e edit) string { return settings.TidyKey(e.Name) }
	_, repeated := distinct(c.edits, key)
	for _, e := range c.edits {
		switch {
		case repeated[key(e)]:
			return refuse(kerr.InvalidRequest, "the request names setting %.200q twice", e.Name)
		case e.Op < kmsg.IncrementalAlterConfigOpSet || e.Op > kmsg.IncrementalAlterConfigOpSubtract:
			return refuse(kerr.InvalidRequest, "unknown operation %d on setting %.200q", e.Op, e.Name)
		case e.Value == nil && e.Op != kmsg.IncrementalAlterConfigOpDelete:
			return refuse(kerr.InvalidRequest, "setting %.200q has no value", e.Name)
		}
	}
	return nil
}

// alterBroker lets deletions through, since nothing is set: Kafka's
// reassignment tool ends by clearing throttles.
func (a *Admin) alterBroker(c *alteration) error {
	for _, e := range c.edits {
		if e.Op != kmsg.IncrementalAlterConfigOpDelete {
			return refuse(kerr.InvalidRequest, "cannot set %.200q: a Tarn broker is configured by its flags only", e.Name)
		}
	}
	return a.checkBrokerName(c.name)
}

func (a *Admin) alterTopic(ctx context.Context, c *alteration, validateOnly bool) error {
	if err := metadata.CheckTopicName(c.name); err != nil {
		return err
	}
	if err := rehearse(settings.Topics, c); err != nil {
		return err
	}
	topic := a.Store.Topic(c.name)
	if topic == nil {
		return noTopic(c.name)
	}
	return a.updateTopic(ctx, topic, validateOnly, func(t *metadata.Topic) error {
		apply(settings.Topics, c, t.Configs)
		return checkReach(ctx, t.Name, t.Settings.Table, t.Configs)
	})
}

func (a *Admin) alterGroup(ctx context.Context, c *alteration, validateOnly bool) error {
	if err := rehearse(settings.Groups, c); err != nil || validateOnly {
		return err
	}
	return a.Store.UpdateGroupConfigs(ctx, c.name, func(configs map[string]string) { apply(settings.Groups, c, configs) })
}

// rehearse finds the faults that do not depend on what is set now.
func rehearse[S any](schema settings.Schema[S], c *alteration) error {
	for _, e := range c.edits {
		lists := e.Op == kmsg.IncrementalAlterConfigOpAppend || e.Op == kmsg.IncrementalAlterConfigOpSubtract
		if d := schema.Find(e.Name); lists && (d == nil || d.Type != settings.List) {
			return refuse(kerr.InvalidConfig, "cannot %s: %.200q is not a list setting", strings.ToLower(e.Op.String()), e.Name)
		}
	}
	configs := map[string]string{}
	apply(schema, c, configs)
	if _, err := schema.Tidy(configs); err != nil {
		return refusal{kerr.InvalidConfig, err.Error()}
	}
	return nil
}

// apply makes rehearsed edits to configs.
func apply[S any](schema settings.Schema[S], c *alteration, configs map[string]string) {
	if c.replace {
		clear(configs)
	}
	for _, e := range c.edits {
		key := settings.TidyKey(e.Name)
		switch e.Op {
		case kmsg.IncrementalAlterConfigOpSet:
			configs[key] = *e.Value
		case kmsg.IncrementalAlterConfigOpDelete:
			delete(configs, key)
		default:
			old, set := configs[key]
			if !set {
				old = schema.Find(key).Default
			}
			items, given := settings.SplitList(old), settings.SplitList(*e.Value)
			if e.Op == kmsg.IncrementalAlterConfigOpAppend {
				items = append(items, given...) // tidying drops repeats
			} else {
				items = slices.DeleteFunc(items, func(item string) bool { return slices.Contains(given, item) })
			}
			configs[key] = strings.Join(items, ",")
		}
	}
}
