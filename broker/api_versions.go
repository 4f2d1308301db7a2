package broker

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var softwareName = regexp.MustCompile(`^[a-zA-Z0-9]([a-zA-Z0-9.-]*[a-zA-Z0-9])?$`)

func (r *run) apiVersions(_ *call, req *kmsg.ApiVersionsRequest) *kmsg.ApiVersionsResponse {
	resp := kmsg.NewPtrApiVersionsResponse()
	if req.Version >= 3 && (!softwareName.MatchString(req.ClientSoftwareName) || !softwareName.MatchString(req.ClientSoftwareVersion)) {
		resp.ErrorCode = kerr.InvalidRequest.Code
		return resp
	}
	for _, a := range apis() {
		resp.ApiKeys = append(resp.ApiKeys, a.advertised())
	}
	slices.SortFunc(resp.ApiKeys, func(a, b kmsg.ApiVersionsResponseApiKey) int { return cmp.Compare(a.ApiKey, b.ApiKey) })
	// Features are fixed at one level each.
	resp.FinalizedFeaturesEpoch = 1
	for _, f := range []kmsg.ApiVersionsResponseSupportedFeature{
		{Name: "group.version", MinVersion: groupVersion, MaxVersion: groupVersion},
		{Name: "transaction.version", MinVersion: transactionVersion, MaxVersion: transactionVersion},
	} {
		resp.SupportedFeatures = append(resp.SupportedFeatures, f)
		resp.FinalizedFeatures = append(resp.FinalizedFeatures, kmsg.ApiVersionsResponseFinalizedFeature{Name: f.Name, MinVersionLevel: f.MinVersion, MaxVersionLevel: f.MaxVersion})
	}
	return resp
}

// apiVersionsTooNew is in version 0, which every client reads, and tells it which version to ask in.
func apiVersionsTooNew() *kmsg.ApiVersionsResponse {
	resp := kmsg.NewPtrApiVersionsResponse()
	resp.ErrorCode = kerr.UnsupportedVersion.Code
	resp.ApiKeys = append(resp.ApiKeys, apisByKey()[kmsg.ApiVersions.Int16()].advertised())
	return resp
}

func (a api) advertised() kmsg.ApiVersionsResponseApiKey {
	return kmsg.ApiVersionsResponseApiKey{ApiKey: a.key.Int16(), MinVersion: a.min, MaxVersion: a.max}
}
