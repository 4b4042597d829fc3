package api

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/topology/plaintext"
)

// hostRoutes find hosts and nodes.
type hostRoutes struct{ *backend }

type hostView struct {
	Name     string       `json:"name"`
	State    sm.Condition `json:"state"`
	Doubt    string       `json:"doubt,omitzero"`
	Adapters []nodeView   `json:"adapters"`
}

type nodeView struct {
	GUID        mad.GUID     `json:"guid"`
	Type        mad.NodeType `json:"type"`
	Description string       `json:"description"`
	Name        string       `json:"name"`
	Host        string       `json:"host,omitzero"`
	State       sm.Condition `json:"state"`
	LastSeen    time.Time    `json:"last_seen,omitzero"`
	Ports       []portView   `json:"ports"`
}

type portView struct {
	Number mad.PortNumber `json:"number"`
	GUID   mad.GUID       `json:"guid,omitzero"`
	LID    mad.LID        `json:"lid,omitzero"`
	LMC    mad.LMC        `json:"lmc,omitzero"`
	State  mad.PortState  `json:"state,omitzero"`
	Link   sm.LinkState   `json:"link,omitzero"`
	cableView
	MTU        mtu              `json:"mtu,omitzero"`
	MTUCode    uint8            `json:"mtu_code,omitzero"`
	LastSeen   *sightingView    `json:"last_seen,omitzero"`
	Health     *healthView      `json:"health,omitzero"`
	Partitions []partition.Seat `json:"partitions,omitzero"`
}

type cableView struct {
	Peer     *sm.LinkEnd `json:"peer,omitzero"`
	Width    mad.Width   `json:"width,omitzero"`
	Speed    mad.Speed   `json:"speed,omitzero"`
	Rate     rate        `json:"rate_gbps,omitzero"`
	RateCode uint8       `json:"rate_code,omitzero"`
}

// sightingView is a cable that has gone.
type sightingView struct {
	Time time.Time `json:"time"`
	cableView
}

func viewHost(host sm.Host) hostView {
	return hostView{host.Name, host.Condition, host.Doubt, viewAll(host.Adapters, viewNode)}
}

func viewNode(node sm.Node) nodeView {
	// Hosts choose their own descriptions.
	description, name := plaintext.Printable(node.Description), plaintext.Printable(node.Name)
	return nodeView{node.GUID, node.Type, description, name, node.Host, node.Condition, node.LastSeen, viewAll(node.Ports, viewPort)}
}

func viewPort(port sm.Port) portView {
	view := portView{
		Number: port.Number, GUID: port.GUID, LID: port.LID, LMC: port.LMC, State: port.State, Link: port.Link,
		MTU: mtu(port.MTU), MTUCode: uint8(port.MTU), Partitions: port.Partitions,
	}
	linkRate := mad.LinkRate(port.Width, port.Speed)
	cable := cableView{port.Peer, port.Width, port.Speed, rate(linkRate), uint8(linkRate)}
	if port.LastSeen.IsZero() {
		view.cableView = cable
	} else {
		view.LastSeen = &sightingView{port.LastSeen, cable}
	}
	if port.Health != nil {
		view.Health = new(viewHealth(port.Health))
	}
	return view
}

// filtered returns the inventory, and the filter of a request.
func (h hostRoutes) filtered(r *http.Request) (*sm.Inventory, sm.Filter, error) {
	var filter sm.Filter
	err := errors.Join(
		optional(r, "name", &filter.Name, asText),
		optional(r, "type", &filter.Type, parseText[mad.NodeType]),
		optional(r, "state", &filter.Condition, oneOf(sm.ConditionUp, sm.ConditionDegraded, sm.ConditionAbsent)),
		optional(r, "partition", &filter.Partition, parseKey))
	if err != nil {
		return nil, filter, err
	}
	inventory, err := h.inventory()
	return inventory, filter, err
}

func (h hostRoutes) hosts(w http.ResponseWriter, r *http.Request) error {
	inventory, filter, err := h.filtered(r)
	if err != nil {
		return err
	}
	return replyPage(w, r, inventory.Hosts(filter), func(_ int, name string) string { return name }, func(name string) hostView {
		host, _ := inventory.Host(name) // which it has just listed
		return viewHost(host)
	})
}

func (h hostRoutes) host(w http.ResponseWriter, r *http.Request) error {
	inventory, err := h.inventory()
	if err != nil {
		return err
	}
	host, err := inventory.Host(r.PathValue("name"))
	if err != nil {
		return err
	}
	return reply(w, http.StatusOK, viewHost(host))
}

func (h hostRoutes) nodes(w http.ResponseWriter, r *http.Request) error {
	inventory, filter, err := h.filtered(r)
	if err != nil {
		return err
	}
	guids := inventory.Nodes(filter)
	// With no filter the list is the topology.
	if filter == (sm.Filter{}) {
		absent := inventory.Nodes(sm.Filter{Condition: sm.ConditionAbsent})
		guids = slices.DeleteFunc(guids, func(guid mad.GUID) bool {
			_, isAbsent := slices.BinarySearch(absent, guid)
			return isAbsent
		})
	}
	return replyPage(w, r, guids, func(_ int, guid mad.GUID) string { return guid.String() }, func(guid mad.GUID) nodeView {
		node, _ := inventory.Node(guid) // which it has just listed
		return viewNode(node)
	})
}

func (h hostRoutes) node(w http.ResponseWriter, r *http.Request) error {
	node, err := h.namedNode(r)
	if err != nil {
		return err
	}
	return reply(w, http.StatusOK, viewNode(node))
}

func (h hostRoutes) forgetNode(w http.ResponseWriter, r *http.Request) error {
	guid, err := parameter(r, "guid", mad.ParseGUID)
	if err != nil {
		return err
	}
	return h.command(func(ctx context.Context) error { return h.manager.ForgetNode(ctx, guid) })(w, r)
}
