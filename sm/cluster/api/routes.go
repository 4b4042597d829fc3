package api

import (
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// route is what the API does for one method and path.
type route struct {
	act action
	// query lists the parameters that it takes, as openapi.yaml does.
	query  string
	answer answerer
}

// answerer tells which manager answers a route.
type answerer uint8

const (
	// byMaster is for what can be repeated with the same answer.
	byMaster answerer = iota
	// byMasterOnce is for what a standby must not send again if it does not know whether it has arrived.
	byMasterOnce
	// byMasterAtOnce is for what a master answers before it has configured the subnet.
	byMasterAtOnce
	bySelf
)

const (
	paged        = "after limit "
	nodeFilters  = "name type state partition"
	eventFilters = "since until kind host partition"
)

// routes returns those that need a credential.
func (h *handler) routes() map[string]route {
	b := h.backend
	status, hosts, paths, groups, drains := statusRoutes{b}, hostRoutes{b}, pathRoutes{b}, groupRoutes{b}, drainRoutes{b}
	partitions, batches, policy := partitionRoutes{b}, batchRoutes{b}, policyRoutes{b}
	events, health := eventRoutes{b, make(chan struct{}, maxStreams)}, healthRoutes{b, &examiner{}}
	return map[string]route{
		"GET /openapi.yaml":                          {serveDescription, "", bySelf},
		"GET /metrics":                               {h.metrics, "", bySelf},
		"GET /v1/status":                             {status.status, "of", bySelf},
		"GET /v1/problems":                           {status.problems, paged + "kind of", byMasterAtOnce},
		"GET /v1/events":                             {events.events, "after " + eventFilters, byMaster},
		"GET /v1/history":                            {events.history, paged + eventFilters, byMaster},
		"GET /v1/hosts":                              {hosts.hosts, paged + nodeFilters, byMaster},
		"GET /v1/hosts/{name}":                       {hosts.host, "", byMaster},
		"GET /v1/nodes":                              {hosts.nodes, paged + nodeFilters, byMaster},
		"GET /v1/nodes/{guid}":                       {hosts.node, "", byMaster},
		"DELETE /v1/nodes/{guid}":                    {hosts.forgetNode, "", byMasterOnce},
		"GET /v1/link-health":                        {health.linkHealth, paged + "state host", byMaster},
		"GET /v1/findings":                           {health.findings, "max_age_seconds", byMaster},
		"GET /v1/drains":                             {drains.drains, paged + "state", byMaster},
		"PUT /v1/drains/{guid}":                      {drains.drain, "", byMaster},
		"DELETE /v1/drains/{guid}":                   {drains.undrain, "", byMasterOnce},
		"PUT /v1/drains/{guid}/{number}":             {drains.drain, "", byMaster},
		"DELETE /v1/drains/{guid}/{number}":          {drains.undrain, "", byMasterOnce},
		"GET /v1/disabled-ports":                     {drains.disabledPorts, paged, byMaster},
		"PUT /v1/disabled-ports/{guid}/{number}":     {drains.disablePort, "", byMaster},
		"DELETE /v1/disabled-ports/{guid}/{number}":  {drains.enablePort, "", byMasterOnce},
		"POST /v1/batch":                             {batches.applyBatch, "", byMaster},
		"POST /v1/batch/try":                         {batches.tryBatch, "", byMaster},
		"GET /v1/paths":                              {paths.paths, paged + "from to", byMaster},
		"GET /v1/groups":                             {groups.groups, paged + "partition", byMaster},
		"GET /v1/groups/{mgid}/members":              {groups.groupMembers, paged, byMaster},
		"GET /v1/partitions":                         {partitions.partitions, paged + "name", byMaster},
		"GET /v1/partitions/{key}":                   {partitions.partition, "", byMaster},
		"PUT /v1/partitions/{key}":                   {partitions.putPartition, "", byMaster},
		"DELETE /v1/partitions/{key}":                {partitions.deletePartition, "", byMasterOnce},
		"GET /v1/partitions/{key}/members":           {partitions.members, paged, byMaster},
		"PUT /v1/partitions/{key}/members/{port}":    {partitions.putMember, "", byMaster},
		"DELETE /v1/partitions/{key}/members/{port}": {partitions.deleteMember, "", byMaster},
		"GET /v1/policy":                             {policy.policyStatus, "", byMaster},
		"GET /v1/policy/edits":                       {policy.policyEdits, paged, byMaster},
		"GET /v1/policy/remedies/{remedy}":           {policy.proposeRemedy, "key", byMaster},
		"POST /v1/policy/remedies/{remedy}":          {policy.acceptRemedy, "key id", byMasterOnce},
		"GET /v1/protection":                         {protectionRoutes{b}.protection, "", byMaster},
		"POST /v1/protection/rotate":                 {protectionRoutes{b}.rotateSecret, "dismiss", byMasterOnce},
		"POST /v1/handover":                          {status.handover, "to", byMasterOnce},
		"POST /v1/sweep":                             {h.command(h.manager.Sweep), "", byMaster},
		"POST /v1/rebalance":                         {h.command(h.manager.Rebalance), "", byMaster},
	}
}

// taking refuses other parameters than those named, since a misspelt filter that was passed over would select everything.
func taking(names string, act action) action {
	known := strings.Fields(names)
	slices.Sort(known)
	return func(w http.ResponseWriter, r *http.Request) error {
		query, err := url.ParseQuery(r.URL.RawQuery)
		if err != nil {
			return invalid.errorf("the query: %v", err)
		}
		for _, name := range slices.Sorted(maps.Keys(query)) {
			switch {
			case len(known) == 0:
				return invalid.errorf("unknown parameter %q: this route takes none", name)
			case !slices.Contains(known, name):
				return invalid.errorf("unknown parameter %q: this route takes %s", name, strings.Join(known, ", "))
			case len(query[name]) > 1:
				return invalid.errorf("the parameter %q is given twice", name)
			}
		}
		return act(w, r)
	}
}

// answererOf returns who answers one request for a route.
func answererOf(r *http.Request, usual answerer) (answerer, error) {
	switch r.URL.Query().Get("of") {
	case "self":
		return bySelf, nil
	case "master":
		return byMasterAtOnce, nil
	case "":
	default:
		return 0, invalid.errorf(`the parameter "of" must be "master" or "self"`)
	}
	// A conditional change that has been made fails its condition the second time.
	conditional := r.Header.Get("If-Match")+r.Header.Get("If-None-Match") != ""
	if usual == byMaster && conditional && !isRead(r) {
		return byMasterOnce, nil
	}
	return usual, nil
}
