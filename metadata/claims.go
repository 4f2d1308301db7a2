package metadata

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/internal/settings"
)

// drops/TOPIC holds a TableDrop.
const dropsPrefix = root + "drops/"

// claim reserves a table name. It outlives the topic, as the table does. That
// of an engine's own table is empty.
type claim struct {
	Topic     ids.Topic          `json:"topic,omitzero"`
	TopicName string             `json:"topicName,omitempty"`
	Mode      settings.TableMode `json:"mode,omitempty"`
	// Write and Partitions are zero for a table that appends. One with a row
	// for each key needs the key's records in order, and so in one partition.
	Write      settings.TableWrite `json:"write,omitempty"`
	Partitions int32               `json:"partitions,omitempty"`
}

func (c claim) refusal(table string, wanted claim) error {
	holds := fmt.Sprintf("topic %q", c.TopicName)
	switch {
	case c == claim{}:
		holds = "an engine's own table"
	case c.Topic == wanted.Topic && c.Mode == wanted.Mode && c.Write != wanted.Write:
		holds = fmt.Sprintf("this topic with tarn.table.write=%s", cmp.Or(c.Write, settings.WriteAppend))
	case c.Topic == wanted.Topic && c.Mode == wanted.Mode:
		holds = fmt.Sprintf("this topic's keys as they were spread over %d partitions", c.Partitions)
	case c.Topic == wanted.Topic:
		holds = fmt.Sprintf("this topic in mode %s", c.Mode)
	case c.TopicName == wanted.TopicName:
		holds = "an earlier topic of this name"
	}
	return fmt.Errorf("%w: %s holds %s; set another tarn.table.name", ErrTableClaimed, table, holds)
}

// TableClaim says whose a table name is, also before the table is made.
// Topic and TopicName are zero for an engine's own table.
type TableClaim struct {
	Table string `json:"-"`
	claim

	revision int64
}

// TableClaim reads the claim to a name, or returns ErrNoTable.
func (s *Store) TableClaim(ctx context.Context, table string) (c *TableClaim, err error) {
	c = &TableClaim{Table: table}
	if c.revision, err = s.getJSON(ctx, claimsPrefix+table, c); err == nil && c.revision == 0 {
		err = ErrNoTable
	}
	return c, err
}

// TableClaims lists the claims to names that start with prefix, in order.
func (s *Store) TableClaims(ctx context.Context, prefix string) ([]*TableClaim, error) {
	return listJSON(ctx, s, claimsPrefix, prefix, func(c *TableClaim, table string, revision int64) { c.Table, c.revision = table, revision })
}

// DropTable forgets a table's pointer and rounds, and frees its name. It returns
// ErrTableInUse while the topic needs it, or if the claim has changed since it was read.
func (s *Store) DropTable(ctx context.Context, c *TableClaim) error {
	if pending, err := s.tablesPending(ctx, c.Topic); err != nil {
		return err
	} else if pending {
		return ErrTableInUse
	}

	// Dead letters that never came have a claim and no table, and go with their table.
	dead := c.Table + settings.DeadLetterSuffix
	unused := []clientv3.Cmp{
		unchanged(catalogPrefix+dead, 0),
		clientv3.Compare(clientv3.Value(claimsPrefix+dead), "=", string(putJSON("", c.claim).ValueBytes())),
	}
	_, err := s.commit(ctx, "catalog", []clientv3.Cmp{unchanged(claimsPrefix+c.Table, c.revision), unchanged(topicKey(c.Topic), 0)},
		clientv3.OpDelete(catalogPrefix+c.Table),
		clientv3.OpDelete(claimsPrefix+c.Table),
		clientv3.OpDelete(TableKey{c.Topic, c.Table}.key()),
		clientv3.OpTxn(unused, []clientv3.Op{clientv3.OpDelete(claimsPrefix + dead)}, nil))
	if errors.Is(err, ErrConflict) {
		err = ErrTableInUse
	}
	return err
}

// TableDrop asks that a table and its dead letters be dropped. It is written
// as their topic is purged, and so only once they have every record.
type TableDrop struct {
	Topic ids.Topic `json:"topic"`
	Table string    `json:"table"`
}

// dropOps returns what tarn.table.drop.with.topic adds to the purge of a topic.
func (t *Topic) dropOps() []clientv3.Op {
	if !t.Settings.Table.DropWithTopic {
		return nil
	}
	return []clientv3.Op{putJSON(dropsPrefix+t.ID.String(), TableDrop{Topic: t.ID, Table: t.Settings.Table.Name})}
}

// TableDrops lists the drops that are not finished.
func (s *Store) TableDrops(ctx context.Context) ([]*TableDrop, error) {
	return listJSON(ctx, s, dropsPrefix, "", func(*TableDrop, string, int64) {})
}

// FinishTableDrop forgets a drop.
func (s *Store) FinishTableDrop(ctx context.Context, d *TableDrop) error {
	_, err := s.commit(ctx, "catalog", nil, clientv3.OpDelete(dropsPrefix+d.Topic.String()))
	return err
}

// AbandonTable gives up the records that a table lacks, once its topic is
// deleted and the table itself is no more. Otherwise they would wait for ever.
func (s *Store) AbandonTable(ctx context.Context, key TableKey) error {
	var revision int64
	ops := []clientv3.Op{clientv3.OpDelete(key.key())}
	if old := s.TopicByID(key.Topic); old != nil {
		if !old.Deleted {
			return ErrTableInUse
		}
		if revision = old.revision; old.Settings.Table.On() && old.Settings.Table.Name == key.Name {
			t := *old
			t.Configs = maps.Clone(old.Configs)
			t.Configs["tarn.table.mode"] = string(settings.ModeOff)
			ops = append(ops, putJSON(topicKey(t.ID), &t))
		}
	}
	return s.apply(ctx, "topic", []clientv3.Cmp{unchanged(topicKey(key.Topic), revision)}, ops...)
}

// ForceCopyStorage notes that a catalog has placed the table outside the
// bucket. From then on, the topic's storage is copy while it fills that table.
func (s *Store) ForceCopyStorage(ctx context.Context, key TableKey) error {
	old := s.TopicByID(key.Topic)
	if old == nil {
		return ErrNoTopic
	}
	t := *old
	t.TableElsewhere = key.Name
	return s.apply(ctx, "topic", []clientv3.Cmp{unchanged(topicKey(t.ID), t.revision)}, putJSON(topicKey(t.ID), &t))
}

// parseSettings fills in what follows from the topic's configs and its table's place.
func (t *Topic) parseSettings() (err error) {
	if t.Settings, err = settings.Parse(t.Name, t.Configs); err == nil && t.TableElsewhere == t.Settings.Table.Name {
		t.Settings.Table.Storage = settings.StorageCopy
	}
	return err
}
