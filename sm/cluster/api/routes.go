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
	return map[string]route{
		"GET /openapi.yaml":                          {serveDescription, "", bySelf},
		"GET /metrics":                               {h.metrics, "", bySelf},
		"GET /v1/status":                             {h.status, "of", bySelf},
		"GET /v1/problems":                           {h.problems, paged + "kind of", byMasterAtOnce},
		"GET /v1/events":                             {h.events, "after " + eventFilters, byMaster},
		"GET /v1/history":                            {h.history, paged + eventFilters, byMaster},
		"GET /v1/hosts":                              {h.hosts, paged + nodeFilters, byMaster},
		"GET /v1/hosts/{name}":                       {h.host, "", byMaster},
		"GET /v1/nodes":                              {h.nodes, paged + nodeFilters, byMaster},
		"GET /v1/nodes/{guid}":                       {h.node, "", byMaster},
		"DELETE /v1/nodes/{guid}":                    {h.forgetNode, "", byMasterOnce},
		"GET /v1/link-health":                        {h.linkHealth, paged + "state host", byMaster},
		"GET /v1/findings":                           {h.findings, "max_age_seconds", byMaster},
		"GET /v1/drains":                             {h.drains, paged + "state", byMaster},
		"PUT /v1/drains/{guid}":                      {h.drain, "", byMaster},
		"DELETE /v1/drains/{guid}":                   {h.undrain, "", byMasterOnce},
		"PUT /v1/drains/{guid}/{number}":             {h.drain, "", byMaster},
		"DELETE /v1/drains/{guid}/{number}":          {h.undrain, "", byMasterOnce},
		"GET /v1/disabled-ports":                     {h.disabledPorts, paged, byMaster},
		"PUT /v1/disabled-ports/{guid}/{number}":     {h.disablePort, "", byMaster},
		"DELETE /v1/disabled-ports/{guid}/{number}":  {h.enablePort, "", byMasterOnce},
		"POST /v1/batch":                             {h.applyBatch, "", byMaster},
		"POST /v1/batch/try":                         {h.tryBatch, "", byMaster},
		"GET /v1/paths":                              {h.paths, paged + "from to", byMaster},
		"GET /v1/groups":                             {h.groups, paged + "partition", byMaster},
		"GET /v1/groups/{mgid}/members":              {h.groupMembers, paged, byMaster},
		"GET /v1/partitions":                         {h.partitions, paged + "name", byMaster},
		"GET /v1/partitions/{key}":                   {h.partition, "", byMaster},
		"PUT /v1/partitions/{key}":                   {h.putPartition, "", byMaster},
		"DELETE /v1/partitions/{key}":                {h.deletePartition, "", byMasterOnce},
		"GET /v1/partitions/{key}/members":           {h.members, paged, byMaster},
		"PUT /v1/partitions/{key}/members/{port}":    {h.putMember, "", byMaster},
		"DELETE /v1/partitions/{key}/members/{port}": {h.deleteMember, "", byMaster},
		"GET /v1/policy":                             {h.policyStatus, "", byMaster},
		"GET /v1/policy/edits":                       {h.policyEdits, paged, byMaster},
		"GET /v1/policy/remedies/{remedy}":           {h.proposeRemedy, "key", byMaster},
		"POST /v1/policy/remedies/{remedy}":          {h.acceptRemedy, "key id", byMasterOnce},
		"GET /v1/protection":                         {h.protection, "", byMaster},
		"POST /v1/protection/rotate":                 {h.rotateSecret, "dismiss", byMasterOnce},
		"POST /v1/handover":                          {h.handover, "to", byMasterOnce},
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
