// Package metadata keeps everything that Tarn has in etcd, and decides nothing
// by time: each update is a transaction that compares what it relies on.
//
// The keys, all under /tarn/:
//
//	cluster                  the cluster's id, format and WAL copies
//	counters/NAME            the next writer id or producer id
//	writers/WRITER           who a writer is; removed once it is recovered
//	open/WRITER              exists until the writer is fenced; its value is the
//	                         lowest object sequence that it may still commit
//	alive/WRITER             held by a lease: a hint that the writer runs
//	marks/WRITER             how many flushes it made, and its next WAL entry
//	flushes/WRITER/N         a flushed segment that checkpoints do not cover yet
//	ledgers/WRITER/N         a ledger and its nodes
//	topics/TOPIC             a topic's name, partition count and settings
//	names/NAME               the id of the live topic of that name
//	claims/TABLE             the topic and mode that a table name belongs to
//	partitions/TOPIC/INDEX   a partition's owner and checkpoint
//
// Other files of this package name the keys of their own subjects. Checkpoints
// are binary, as checkpoint.go draws. Other values are JSON or a plain number,
// and the cluster's format number covers them.
package metadata

import (
	"fmt"

	"github.com/tarn/tarn/internal/ids"
)

const (
	root = "/tarn/"

	clusterKey         = root + "cluster"
	writerCounterKey   = root + "counters/writer"
	producerCounterKey = root + "counters/producer"

	writersPrefix    = root + "writers/"
	openPrefix       = root + "open/"
	alivePrefix      = root + "alive/"
	marksPrefix      = root + "marks/"
	flushesPrefix    = root + "flushes/"
	ledgersPrefix    = root + "ledgers/"
	topicsPrefix     = root + "topics/"
	namesPrefix      = root + "names/"
	claimsPrefix     = root + "claims/"
	partitionsPrefix = root + "partitions/"
)

func writerKey(w ids.Writer) string    { return writersPrefix + w.String() }
func openKey(w ids.Writer) string      { return openPrefix + w.String() }
func aliveKey(w ids.Writer) string     { return alivePrefix + w.String() }
func markKey(w ids.Writer) string      { return marksPrefix + w.String() }
func flushPrefix(w ids.Writer) string  { return flushesPrefix + w.String() + "/" }
func ledgerPrefix(w ids.Writer) string { return ledgersPrefix + w.String() + "/" }

func flushKey(w ids.Writer, n uint64) string { return flushPrefix(w) + ordered(n) }

func topicKey(t ids.Topic) string         { return topicsPrefix + t.String() }
func partitionKey(p ids.Partition) string { return partitionsPrefix + p.String() }

// ordered spells a number so that etcd, which compares bytes, orders it by value.
func ordered(n uint64) string { return fmt.Sprintf("%020d", n) }
