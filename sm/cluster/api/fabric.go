package api

import (
	"net/http"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

// pathRoutes find the paths between two ports.
type pathRoutes struct{ *backend }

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

// service is what a path or a group offers.
type service struct {
	PKey mad.PKey `json:"pkey"`
	SL   mad.SL   `json:"sl"`
	MTU  mtu      `json:"mtu"`
	Rate rate     `json:"rate_gbps"`
	codes
}

func serviceOf(key mad.PKey, sl mad.SL, size mad.MTU, speed mad.Rate) service {
	return service{key, sl, mtu(size), rate(speed), codesOf(size, speed)}
}

type pathView struct {
	SLID mad.LID `json:"slid"`
	DLID mad.LID `json:"dlid"`
	service
	Hops []*portRef `json:"hops"`
}

func (h pathRoutes) paths(w http.ResponseWriter, r *http.Request) error {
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
		ends[i] = index.ByGUID(guid)
		if ends[i] == nil {
			return notFound.errorf("no port has the GUID %v", guid)
		}
	}
	records, err := h.manager.Paths(ends[0].GUID, ends[1].GUID)
	if err != nil {
		return err
	}
	return replyPage(w, r, records, byPosition, func(p mad.PathRecord) pathView {
		hops, _ := s.Tables().Trace(nil, ends[0], p.DLID) // as far as they go
		return pathView{p.SLID, p.DLID, serviceOf(p.PKey, p.SL, p.MTU, p.Rate), viewAll(hops, referTo)}
	})
}
