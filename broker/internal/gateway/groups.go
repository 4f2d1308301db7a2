package gateway

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/internal/access"
	"github.com/tarn/tarn/internal/api"
	"github.com/tarn/tarn/metadata"
)

const offsetsTopic = "__consumer_offsets"

func (g *Gateway) listGroups(req *http.Request) (any, error) {
	ctx := req.Context()
	var nodes []int32
	for _, w := range g.Store.Writers() {
		if w.Role == metadata.RoleBroker && !w.Fenced {
			nodes = append(nodes, w.NodeID)
		}
	}
	groups, problems := g.findGroups(ctx, nodes)
	groups, more, err := page(req, groups, func(g *group) string { return g.Name })
	if err != nil {
		return nil, err
	}
	reply := api.Groups{Groups: []api.Group{}, More: more, Problems: problems}
	if err := g.inspect(ctx, groups); err != nil {
		reply.Problems = append(reply.Problems, err.Error())
	}
	for _, found := range groups {
		reply.Groups = append(reply.Groups, found.Group)
	}
	return reply, nil
}

// findGroups lists, by name, the groups of some coordinators that the caller may describe.
func (g *Gateway) findGroups(ctx context.Context, nodes []int32) (groups []*group, problems []string) {
	ctx, cancel := context.WithTimeout(ctx, glanceWait)
	defer cancel()
	var mu sync.Mutex
	var asking sync.WaitGroup
	byName := map[string]*group{} // one that is moving may be listed twice
	for _, node := range nodes {
		asking.Go(func() {
			var resp *kmsg.ListGroupsResponse
			err := persist(ctx, func() (err error) {
				if resp, err = ask[*kmsg.ListGroupsResponse](ctx, g, node, new(kmsg.ListGroupsRequest)); err != nil {
					return err
				}
				return refusal(resp.ErrorCode, nil, "some groups")
			})
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				problems = append(problems, err.Error())
				return
			}
			for _, listed := range resp.Groups {
				if access.From(ctx).May(access.Describe, access.Group(listed.Group)) {
					byName[listed.Group] = newGroup(listed, node)
				}
			}
		})
	}
	asking.Wait()
	slices.Sort(problems)
	return slices.SortedFunc(maps.Values(byName), func(a, b *group) int { return cmp.Compare(a.Name, b.Name) }), problems
}

func (g *Gateway) getGroup(req *http.Request) (any, error) {
	ctx, name := req.Context(), req.PathValue("group")
	absent := refusal(kerr.GroupIDNotFound.Code, nil, aGroup(name))
	// Asking for a coordinator would make this topic, and a GET makes nothing.
	if g.refresh(ctx); g.Store.Topic(offsetsTopic) == nil {
		return nil, absent
	}
	var found *group
	err := persist(ctx, func() error {
		node, err := g.coordinator(ctx, name)
		if err != nil {
			return err
		}
		resp, err := ask[*kmsg.ListGroupsResponse](ctx, g, node, new(kmsg.ListGroupsRequest))
		if err != nil {
			return err
		}
		i := slices.IndexFunc(resp.Groups, func(listed kmsg.ListGroupsResponseGroup) bool { return listed.Group == name })
		if i >= 0 {
			found = newGroup(resp.Groups[i], node)
			return g.inspect(ctx, []*group{found})
		}
		// It is absent only if this broker still is its coordinator.
		return cmp.Or(g.readOffsets(ctx, node, map[string]*group{name: newGroup(kmsg.ListGroupsResponseGroup{}, node)}), refusal(resp.ErrorCode, nil, aGroup(name)), absent)
	})
	if err != nil {
		return nil, err
	}
	return found.GroupDetail, nil
}

func (g *Gateway) coordinator(ctx context.Context, name string) (int32, error) {
	resp, err := askHere[*kmsg.FindCoordinatorResponse](ctx, g, &kmsg.FindCoordinatorRequest{CoordinatorKeys: []string{name}})
	if err != nil {
		return noNode, err
	}
	found := resp.Coordinators[0]
	return found.NodeID, refusal(found.ErrorCode, nil, aGroup(name))
}

// commit sets the offsets of a group that has no members.
func (g *Gateway) commit(req *http.Request) (any, error) {
	var want api.Commit
	if err := readBody(req, &want); err != nil {
		return nil, err
	}
	if len(want.Offsets) == 0 {
		return nil, badRequest("the request has no offsets")
	}
	ctx, name := req.Context(), req.PathValue("group")
	t, err := g.topic(ctx, want.Topic)
	if err != nil {
		return nil, err
	}
	commit := kmsg.NewPtrOffsetCommitRequest()
	commit.Group, commit.Topics = name, []kmsg.OffsetCommitRequestTopic{{TopicID: t.ID}}
	for index, offset := range want.Offsets {
		if index >= t.Partitions {
			return nil, noPartition(t, index)
		}
		commit.Topics[0].Partitions = append(commit.Topics[0].Partitions, kmsg.OffsetCommitRequestTopicPartition{Partition: index, Offset: offset, LeaderEpoch: -1})
	}
	return struct{}{}, persist(ctx, func() error {
		node, err := g.coordinator(ctx, name)
		if err != nil {
			return err
		}
		resp, err := ask[*kmsg.OffsetCommitResponse](ctx, g, node, commit)
		if err != nil {
			return err
		}
		for _, p := range resp.Topics[0].Partitions {
			switch p.ErrorCode {
			case kerr.UnknownMemberID.Code:
				return api.Errorf(http.StatusConflict, "%s has members, which alone may commit its offsets", aGroup(name))
			case kerr.TopicAuthorizationFailed.Code, kerr.UnknownTopicID.Code, kerr.UnknownTopicOrPartition.Code:
				err = worse(err, ownerRefusal(p.ErrorCode, nil, t.Name))
			default:
				err = worse(err, refusal(p.ErrorCode, nil, aGroup(name)))
			}
		}
		return err
	})
}
