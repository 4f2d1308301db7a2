package settings

// Group is a consumer group's settings. A zero field means the broker's default.
type Group struct {
	SessionTimeoutMs, HeartbeatIntervalMs int64
}

// Groups defines every key that a group takes. The ranges are those of a Kafka
// broker with default settings.
var Groups = newSchema([]Definition[Group]{
	{
		Key: "consumer.session.timeout.ms", Default: "45000", Synonym: "group.consumer.session.timeout.ms",
		Value: number(Int, 45000, 60000, func(g *Group) *int64 { return &g.SessionTimeoutMs }),
		Doc:   "How long a member of a KIP-848 group may go without a heartbeat.",
	},
	{
		Key: "consumer.heartbeat.interval.ms", Default: "5000", Synonym: "group.consumer.heartbeat.interval.ms",
		Value: number(Int, 5000, 15000, func(g *Group) *int64 { return &g.HeartbeatIntervalMs }),
		Doc:   "How often members of a KIP-848 group are told to send a heartbeat.",
	},
	{
		Key: "consumer.assignment.interval.ms", Default: "1000", Synonym: "group.consumer.assignment.interval.ms", Inert: true,
		Value: number[Group](Int, 0, 15000, nil),
		Doc:   "A new assignment is computed as soon as it is needed.",
	},
})

// ParseGroup checks a group's configs and returns its settings.
func ParseGroup(configs map[string]string) (g Group, err error) {
	if _, err := Groups.apply(&g, configs); err != nil {
		return Group{}, err
	}
	return g, nil
}
