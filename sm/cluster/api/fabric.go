package api

import (
	"net/http"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/plaintext"
)

type portRef struct {
	Node   mad.GUID       `json:"node"`
	Number mad.PortNumber `json:"number"`
}

func referTo(port *topology.Port) *portRef {
	if port == nil {
		return nil
	}
	return &portRef{port.Node.GUID(), port.Number}
}

type nodeView struct {
	GUID        mad.GUID     `json:"guid"`
	Type        mad.NodeType `json:"type"`
	Description string       `json:"description"`
	Ports       []portView   `json:"ports"`
}

type portView struct {
	Number mad.PortNumber `json:"number"`
	GUID   mad.GUID       `json:"guid,omitzero"`
	LID    mad.LID        `json:"lid,omitzero"`
	LMC    mad.LMC        `json:"lmc,omitzero"`
	State  mad.PortState  `json:"state,omitzero"`
	Width  mad.Width      `json:"width,omitzero"`
	Speed  mad.Speed      `json:"speed,omitzero"`
	Peer   *portRef       `json:"peer,omitzero"`
}

func viewNode(node *topology.Node) nodeView {
	ports := node.Ports
	if !node.IsSwitch() {
		ports = ports[1:]
	}
	// Hosts choose their own descriptions.
	return nodeView{node.GUID(), node.Info.NodeType, plaintext.Printable(node.Description), viewAll(ports, func(port topology.Port) portView {
		view := portView{Number: port.Number, GUID: port.GUID, State: port.Info.State, Width: port.Width, Speed: port.Speed, Peer: referTo(port.Peer)}
		if port.GUID != 0 {
			view.LID, view.LMC = port.LID(), port.LMC()
		}
		return view
	})}
}

func (h *handler) fabric() (*topology.Fabric, error) {
	if fabric := h.manager.Snapshot().Fabric(); fabric != nil {
		return fabric, nil
	}
	return nil, unavailable.errorf("the fabric has not been discovered yet")
}

func (h *handler) nodes(w http.ResponseWriter, r *http.Request) error {
	fabric, err := h.fabric()
	if err != nil {
		return err
	}
	return replyPage(w, r, fabric.Nodes(), func(_ int, node *topology.Node) string { return node.GUID().String() }, viewNode)
}

func (h *handler) node(w http.ResponseWriter, r *http.Request) error {
	guid, err := parameter(r, "guid", mad.ParseGUID)
	if err != nil {
		return err
	}
	fabric, err := h.fabric()
	if err != nil {
		return err
	}
	node := fabric.Node(guid)
	if node == nil {
		return notFound.errorf("no node has the GUID %v", guid)
	}
	return reply(w, http.StatusOK, viewNode(node))
}

// configured returns the state of a manager that runs subnet administration.
func (h *handler) configured() (*sm.Snapshot, error) {
	switch s := h.manager.Snapshot(); {
	case s.Role() != mad.SMMaster:
		return nil, &sm.NotMasterError{Master: s.Master()}
	case !s.Configured() || s.Tables() == nil:
		return nil, unavailable.errorf("the subnet has not been configured yet")
	default:
		return s, nil
	}
}

// service is what a path or a group offers.
type service struct {
	PKey mad.PKey `json:"pkey"`
	SL   mad.SL   `json:"sl"`
	MTU  mtu      `json:"mtu"`
	Rate rate     `json:"rate_gbps"`
}

type pathView struct {
	SLID mad.LID `json:"slid"`
	DLID mad.LID `json:"dlid"`
	service
	Hops []*portRef `json:"hops"`
}

func (h *handler) paths(w http.ResponseWriter, r *http.Request) error {
	s, err := h.configured()
	if err != nil {
		return err
	}
	index := s.Tables().Fabric().Index()
	var ends [2]*topology.Port
	for i, name := range []string{"from", "to"} {
		guid, err := parameter(r, name, mad.ParseGUID)
		if err != nil {
			return err
		}
		if ends[i] = index.ByGUID(guid); ends[i] == nil {
			return notFound.errorf("no port has the GUID %v", guid)
		}
	}
	records, err := h.manager.Paths(ends[0].GUID, ends[1].GUID)
	if err != nil {
		return err
	}
	return replyPage(w, r, records, byPosition, func(p mad.PathRecord) pathView {
		hops, _ := s.Tables().Trace(nil, ends[0], p.DLID) // as far as they go
		return pathView{p.SLID, p.DLID, service{p.PKey, p.SL, mtu(p.MTU), rate(p.Rate)}, viewAll(hops, referTo)}
	})
}
