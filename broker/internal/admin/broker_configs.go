package admin

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/internal/settings"
)

// checkBrokerName accepts this broker's id, and "" for the whole cluster.
func (a *Admin) checkBrokerName(name string) error {
	if id, err := strconv.ParseInt(strings.TrimSpace(name), 10, 32); name != "" && (err != nil || int32(id) != a.Self.NodeID) {
		return refuse(kerr.InvalidRequest, "this is broker %d, not %.20q", a.Self.NodeID, name)
	}
	return nil
}

// brokerConfigs says how this broker behaves in the words of Kafka's settings,
// which connectors and UIs read. All are read-only: flags configure a broker.
func (a *Admin) brokerConfigs() []config {
	var all []config
	add := func(source kmsg.ConfigSource, name string, kind settings.Type, value any) {
		text := new(fmt.Sprint(value))
		all = append(all, config{
			Name: name, Value: text, ReadOnly: true, Source: source, ConfigType: kmsg.ConfigType(kind),
			IsDefault: source == kmsg.ConfigSourceDefaultConfig, ConfigSynonyms: []synonym{{Name: name, Value: text, Source: source}},
		})
	}
	const flag, fixed = kmsg.ConfigSourceStaticBrokerConfig, kmsg.ConfigSourceDefaultConfig

	add(flag, "node.id", settings.Int, a.Self.NodeID)
	add(flag, "broker.id", settings.Int, a.Self.NodeID)
	listeners, protocols := a.Self.Protocol+"://"+a.Self.Addr(), a.Self.Protocol+":"+a.Self.Protocol
	for _, l := range a.Self.Listeners {
		listeners, protocols = listeners+","+l.Name+"://"+l.Addr(), protocols+","+l.Name+":"+l.Protocol
	}
	add(flag, "advertised.listeners", settings.List, listeners)
	add(flag, "listener.security.protocol.map", settings.String, protocols)
	add(flag, "log.dirs", settings.List, a.BucketURL)
	add(flag, "num.partitions", settings.Int, a.DefaultPartitions)
	add(flag, "auto.create.topics.enable", settings.Boolean, a.AutoCreate)
	if a.Self.Zone != "" {
		add(flag, "broker.rack", settings.String, a.Self.Zone)
	}

	add(fixed, "default.replication.factor", settings.Int, 1)
	add(fixed, "offsets.topic.replication.factor", settings.Int, 1)
	add(fixed, "transaction.state.log.replication.factor", settings.Int, 1)
	add(fixed, "delete.topic.enable", settings.Boolean, true)
	add(fixed, "log.cleaner.enable", settings.Boolean, true)
	add(fixed, "group.min.session.timeout.ms", settings.Int, limits.MinSessionTimeout.Milliseconds())
	add(fixed, "group.max.session.timeout.ms", settings.Int, limits.MaxSessionTimeout.Milliseconds())
	add(fixed, "offset.metadata.max.bytes", settings.Int, limits.OffsetMetadataBytes)
	add(fixed, "offsets.retention.minutes", settings.Int, int64(limits.OffsetRetention.Minutes()))
	add(fixed, "producer.id.expiration.ms", settings.Int, limits.ProducerIdle.Milliseconds())
	add(fixed, "transaction.max.timeout.ms", settings.Int, limits.MaxTransactionTimeout.Milliseconds())
	add(fixed, "transactional.id.expiration.ms", settings.Int, limits.TransactionalIDRetention.Milliseconds())
	for _, d := range settings.Topics {
		if d.Synonym != "" {
			add(fixed, d.Synonym, d.Type, d.Default)
		}
	}
	for _, d := range settings.Groups {
		add(fixed, d.Synonym, d.Type, d.Default)
	}
	slices.SortFunc(all, func(a, b config) int { return cmp.Compare(a.Name, b.Name) })
	return all
}
