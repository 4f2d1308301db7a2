package limits

import "time"

// Bounds on ACLs, quotas and the audit log.
const (
	// ACLs is how many a cluster holds, and ACLNameBytes the longest resource name, principal or host in one.
	ACLs         = 100_000
	ACLNameBytes = 1024
	// ACLsPerRequest is how many one request creates or deletes, as in Kafka.
	ACLsPerRequest = 10_000

	// QuotaEntities is how many users, client ids and pairs of them have quotas set.
	QuotaEntities = 20_000
	// QuotaMeters is how many clients' rates a broker tracks. It forgets the longest idle.
	QuotaMeters = 50_000
	// Throttle is the longest that one request mutes a connection.
	Throttle = 5 * time.Minute

	// In an AuditWindow the audit log takes AuditEvents different logins, as many
	// refusals, and as many events of strangers; of each, AuditEventsPerSource
	// from one user or one stranger's host. It counts the rest.
	AuditWindow          = time.Minute
	AuditEvents          = 1000
	AuditEventsPerSource = 100
	// AuditFieldBytes is where a field of an event is cut, and AuditChangeBytes the detail of a change.
	AuditFieldBytes  = 320
	AuditChangeBytes = 4096
)
