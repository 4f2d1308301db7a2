package admin

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/internal/access"
	"github.com/tarn/tarn/internal/settings"
	"github.com/tarn/tarn/metadata"
)

type (
	config  = kmsg.DescribeConfigsResponseResourceConfig
	synonym = kmsg.DescribeConfigsResponseResourceConfigConfigSynonym
)

// DescribeConfigs reports the settings in force for topics, groups and this broker.
func (a *Admin) DescribeConfigs(ctx context.Context, req *kmsg.DescribeConfigsRequest) *kmsg.DescribeConfigsResponse {
	a.refresh(ctx)
	resp := req.ResponseKind().(*kmsg.DescribeConfigsResponse)
	// A few bytes of request give kilobytes of reply, so repeats are answered once.
	wanted, _ := distinct(req.Resources, func(r kmsg.DescribeConfigsRequestResource) resource { return resource{r.ResourceType, r.ResourceName} })
	for _, r := range wanted {
		result := kmsg.DescribeConfigsResponseResource{ResourceType: r.ResourceType, ResourceName: r.ResourceName}
		all, err := a.configsOf(ctx, resource{r.ResourceType, r.ResourceName})
		if result.ErrorCode, result.ErrorMessage = outcome(err); err == nil {
			result.ErrorMessage = new("") // as Kafka sends it
		}
		for _, c := range all {
			if len(r.ConfigNames) > 0 && !slices.ContainsFunc(r.ConfigNames, func(name string) bool { return settings.TidyKey(name) == c.Name }) {
				continue
			}
			if !req.IncludeSynonyms {
				c.ConfigSynonyms = nil
			}
			if !req.IncludeDocumentation {
				c.Documentation = nil
			}
			result.Configs = append(result.Configs, c)
		}
		resp.Resources = append(resp.Resources, result)
	}
	return resp
}

// resource is something that has settings.
type resource struct {
	kind kmsg.ConfigResourceType
	name string
}

func (r resource) unsupported() error {
	return refuse(kerr.InvalidRequest, "Tarn has no settings for resources of type %d (%s)", r.kind, r.kind)
}

var errUnnamed = refuse(kerr.InvalidRequest, "the resource has no name")

func (a *Admin) configsOf(ctx context.Context, r resource) ([]config, error) {
	if err := r.permitted(ctx, access.DescribeConfigs); err != nil {
		return nil, err
	}
	switch r.kind {
	case kmsg.ConfigResourceTypeTopic:
		if err := metadata.CheckTopicName(r.name); err != nil {
			return nil, err
		}
		if t := a.Store.Topic(r.name); t != nil {
			return a.topicConfigs(t), nil
		}
		return nil, noTopic(r.name)
	case kmsg.ConfigResourceTypeGroupConfig:
		if r.name == "" {
			return nil, errUnnamed
		}
		return describe(settings.Groups, new(a.Store.GroupSettings(r.name)), a.Store.GroupConfigs(r.name), kmsg.ConfigSourceGroupConfig), nil
	case kmsg.ConfigResourceTypeBroker:
		// The empty name asks for defaults that were set at run time, and there are none.
		if err := a.checkBrokerName(r.name); err != nil || r.name == "" {
			return nil, err
		}
		return a.brokerConfigs(), nil
	default:
		return nil, r.unsupported()
	}
}

func (a *Admin) topicConfigs(t *metadata.Topic) []config {
	inForce := t.Settings
	inForce.Table.FreshnessMs = cmp.Or(inForce.Table.FreshnessMs, a.TableFreshness.Milliseconds())
	return describe(settings.Topics, &inForce, t.Configs, kmsg.ConfigSourceDynamicTopicConfig)
}

// describe reports every key of a schema. Those in configs come from source.
func describe[S any](schema settings.Schema[S], parsed *S, configs map[string]string, source kmsg.ConfigSource) []config {
	all := make([]config, len(schema))
	for i := range schema {
		d := &schema[i]
		c := config{
			Name: d.Key, Value: new(d.Reported(parsed, configs)), Source: kmsg.ConfigSourceDefaultConfig,
			ConfigType: kmsg.ConfigType(d.Type), Documentation: documentation(d),
		}
		if value, set := configs[d.Key]; set {
			c.Source = source
			c.ConfigSynonyms = []synonym{{Name: d.Key, Value: &value, Source: source}}
		}
		if d.Synonym != "" {
			c.ConfigSynonyms = append(c.ConfigSynonyms, synonym{Name: d.Synonym, Value: &d.Default, Source: kmsg.ConfigSourceDefaultConfig})
		}
		c.IsDefault = c.Source != source
		all[i] = c
	}
	return all
}

func documentation[S any](d *settings.Definition[S]) *string {
	if d.Inert {
		return new("No effect in Tarn. " + d.Doc)
	}
	return &d.Doc
}
