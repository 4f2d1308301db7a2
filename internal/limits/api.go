package limits

import "time"

// Bounds on Tarn's own HTTP API.
const (
	// APIWait is how long a request may take, its wait for a turn included.
	APIWait = 30 * time.Second
	// APIRequests is how many requests a broker works on at once, and
	// APIRecordRequests how many more that carry records, memory allowing, at
	// APIRecordRequestBytes each. Others wait.
	APIRequests           = 16
	APIRecordRequests     = 8
	APIRecordRequestBytes = 16 * MiB
	// APIBodyBytes is the largest request.
	APIBodyBytes = 4 * MiB
	// APIListed is how many topics or groups one reply lists.
	APIListed = 1000
	// APIRecords is how many records a request or a reply carries.
	APIRecords = 5000
	// APIPageBytes ends a page of records, which has at least one.
	APIPageBytes = MiB
	// APISearchBytes is how much is read to find a topic's newest records.
	APISearchBytes = 64 * MiB
	// APIDecodedBytes is the largest key or value that is decoded with its
	// schema, and APIDecodedPageBytes the JSON after which a page's rest is not.
	APIDecodedBytes     = MiB
	APIDecodedPageBytes = 16 * MiB
	// APISchemas is how many schemas one page of records is decoded with.
	APISchemas = 64

	// APIReplyBytes is the largest reply that the command line reads.
	APIReplyBytes = 256 * MiB
	// APIConnectWait is how long the command line waits for a connection.
	APIConnectWait = 10 * time.Second

	// ClockHistory is how far back a broker remembers the clocks of tables, in
	// up to TableClockReadings for each and ClockReadings for all.
	ClockHistory       = time.Hour
	TableClockReadings = 3000
	ClockReadings      = 200_000

	// LagSeries is how many series each metric of consumer groups has on a broker.
	LagSeries = 1000
)
