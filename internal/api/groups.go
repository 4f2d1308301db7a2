package api

// Groups is the reply to GET /groups, in order of name.
type Groups struct {
	Groups []Group `json:"groups"`
	// More says that the list goes on after the last name.
	More bool `json:"more,omitempty"`
	// Problems names the brokers whose groups are missing from the list.
	Problems []string `json:"problems,omitempty"`
}

// Group is a consumer group in brief. It shows only the topics that the caller may describe.
type Group struct {
	Name string `json:"name"`
	// Type is the protocol: classic or consumer.
	Type        string `json:"type"`
	State       string `json:"state"`
	Coordinator int32  `json:"coordinator"`
	Members     int    `json:"members"`
	// Lag is the sum over Topics.
	Lag    *int64     `json:"lag"`
	Topics []TopicLag `json:"topics"`
}

// TopicLag is how many offsets a group's commits are short of a topic's end.
// It is null if the group has committed nothing, or an end is not known now.
type TopicLag struct {
	Topic string `json:"topic"`
	Lag   *int64 `json:"lag"`
}

// GroupDetail is the reply to GET /groups/GROUP.
type GroupDetail struct {
	Group
	MemberList []Member      `json:"memberList"`
	Offsets    []GroupOffset `json:"offsets"`
}

// Member is one consumer of a group.
type Member struct {
	ID         string `json:"id"`
	ClientID   string `json:"clientId"`
	Host       string `json:"host"`
	Partitions int    `json:"partitions"`
}

// GroupOffset is a partition that a group has committed an offset for, or is assigned.
type GroupOffset struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Committed *int64 `json:"committed"`
	End       *int64 `json:"end"`
	Lag       *int64 `json:"lag"`
	Member    string `json:"member,omitempty"`
}

// Commit is the body of PUT /groups/GROUP/offsets.
type Commit struct {
	Topic   string `json:"topic"`
	Offsets Cursor `json:"offsets"`
}
