package metadata

import (
	"cmp"
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tarn/tarn/internal/limits"
)

const (
	// scrapeWait bounds what an etcd that is down adds to a scrape.
	scrapeWait = time.Second
	// stockQuota is assumed of an etcd too old to tell its own.
	stockQuota = 2 * limits.GiB
)

// Collector reports the whole cluster as this store sees it. Every broker
// reports the same, so take the maximum over them and not the sum.
func (s *Store) Collector() prometheus.Collector {
	desc := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc(name, help, labels, nil)
	}
	return &collector{
		store:      s,
		brokers:    desc("tarn_cluster_brokers", "Brokers that are alive."),
		partitions: desc("tarn_cluster_partitions", "Partitions, by whether a live broker owns them.", "state"),
		copies:     desc("tarn_cluster_wal_copies", "Copies that each WAL entry should have."),
		up:         desc("tarn_etcd_up", "1 if etcd answered a quorum read during this scrape."),
		size:       desc("tarn_etcd_size_bytes", "Size of one member's database, free pages included. At the quota, etcd refuses writes."),
		used:       desc("tarn_etcd_used_bytes", "The part of that database that holds data."),
		quota:      desc("tarn_etcd_quota_bytes", "The size at which etcd refuses writes."),
	}
}

type collector struct {
	store                       *Store
	brokers, partitions, copies *prometheus.Desc
	up, size, used, quota       *prometheus.Desc
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{c.brokers, c.partitions, c.copies, c.up, c.size, c.used, c.quota} {
		out <- desc
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value int64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	brokers, online, offline := c.store.census()
	gauge(c.brokers, brokers)
	gauge(c.partitions, online, "online")
	gauge(c.partitions, offline, "offline")
	gauge(c.copies, int64(c.store.Cluster().WALCopies))

	ctx, cancel := context.WithTimeout(context.Background(), scrapeWait)
	defer cancel()
	if _, err := c.store.get(ctx, clusterKey, clientv3.WithCountOnly()); err != nil {
		gauge(c.up, 0)
		return
	}
	gauge(c.up, 1)
	if status, err := c.store.memberStatus(ctx); err == nil {
		gauge(c.size, status.DbSize)
		gauge(c.used, status.DbSizeInUse)
		gauge(c.quota, cmp.Or(max(status.DbSizeQuota, 0), stockQuota))
	}
}

// census counts the live brokers, and the partitions that they own and do not.
func (s *Store) census() (brokers, online, offline int64) {
	for _, w := range s.Writers() {
		if w.Role == RoleBroker && w.Active() {
			brokers++
		}
	}
	for _, topic := range s.Topics() {
		if topic.Deleted {
			continue
		}
		for p := range topic.All() {
			if owner, _ := s.WriterInfo(s.Ownership(p).Owner); owner.Active() {
				online++
			} else {
				offline++
			}
		}
	}
	return brokers, online, offline
}

// memberStatus asks any member that is connected. The client's own Status dials one by name.
func (s *Store) memberStatus(ctx context.Context) (*clientv3.StatusResponse, error) {
	members := s.client.Maintenance
	if conn := s.client.ActiveConnection(); conn != nil {
		members = clientv3.NewMaintenanceFromMaintenanceClient(etcdserverpb.NewMaintenanceClient(conn), s.client)
	}
	return members.Status(ctx, "")
}
