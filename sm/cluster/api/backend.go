package api

import (
	"context"
	"net/http"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm"
)

// backend is the manager, with the ways of asking it that several groups of routes share.
type backend struct {
	manager *sm.Manager
	options *Options
	relay   *relay
}

// wait runs something that waits for the fabric, within the time limit.
func (h *backend) wait(r *http.Request, work func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(r.Context(), h.options.Timeout)
	defer cancel()
	return work(ctx)
}

func (h *backend) inventory() (*sm.Inventory, error) {
	if inventory := h.manager.Inventory(); inventory != nil {
		return inventory, nil
	}
	return nil, unavailable.errorf("the fabric has not been discovered yet")
}

// namedNode returns the node whose GUID, or one of whose ports' GUIDs, the path has.
func (h *backend) namedNode(r *http.Request) (sm.Node, error) {
	guid, err := parameter(r, "guid", mad.ParseGUID)
	if err != nil {
		return sm.Node{}, err
	}
	inventory, err := h.inventory()
	if err != nil {
		return sm.Node{}, err
	}
	return inventory.Node(guid)
}

// configured returns the state of a manager that runs subnet administration.
func (h *backend) configured() (*sm.Snapshot, error) {
	switch s := h.manager.Snapshot(); {
	case s.Role() != mad.SMMaster:
		return nil, &sm.NotMasterError{Master: s.Master()}
	case !s.Configured() || s.Tables() == nil:
		return nil, unavailable.errorf("the subnet has not been configured yet")
	default:
		return s, nil
	}
}

func (h *backend) command(run func(context.Context) error) action {
	return func(w http.ResponseWriter, r *http.Request) error {
		return conclude(w, http.StatusOK, nil, h.wait(r, run))
	}
}

// absent returns the members that are not on the fabric: a host that is off, or a GUID that is not a port's.
func (h *backend) absent(p *partition.Partition) (guids []mad.GUID) {
	fabric := h.manager.Snapshot().Fabric()
	if fabric == nil {
		return nil
	}
	present := map[mad.GUID]bool{}
	for end := range fabric.EndPorts() {
		present[end.GUID] = true
		for virtual := range end.VirtualPorts() {
			present[virtual.Info.GUID] = true
		}
	}
	for _, member := range p.Members {
		if member.GUID != 0 && !present[member.GUID] {
			guids = append(guids, member.GUID)
		}
	}
	return guids
}

func (h *backend) viewProposal(p *sm.Proposal) proposalView {
	inventory := h.manager.Inventory()
	view := func(a sm.Access) accessView {
		return accessView{a.Partition, nameOf(a.Member), inventory.HostOf(a.Member.GUID), a.Member.Membership, a.Absent}
	}
	return proposalView{p.ID, viewAll(p.Admitted, view), viewAll(p.CutOff, view)}
}
