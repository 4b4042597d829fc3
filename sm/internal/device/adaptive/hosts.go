package adaptive

import (
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/device"
	"github.com/ibkit/ibkit/sm/internal/dispatch"
	"github.com/ibkit/ibkit/sm/internal/perport"
	"github.com/ibkit/ibkit/topology"
)

// hosts tells the adapters on which service levels packets may come out of order, and knows which can take that.
// It never clears what it has told them, since packets that come in order do no harm.
type hosts struct {
	env     device.Env
	queue   *dispatch.Queue
	records *perport.Table[host]
	config  Config
	// writing is set for a master that has read the whole fabric.
	writing bool
	// replan is called when accepts would answer otherwise.
	replan func()
}

type host struct {
	capabilities capabilities
	// checked says that there is nothing to do. accepts outlasts a reboot, since the link then waits for the check.
	checked, accepts bool
	// read is the attribute, between the Get and the Set.
	read *mad.MellanoxPortInfo
}

func newHosts(env device.Env, replan func()) *hosts {
	h := &hosts{env: env, records: perport.Ends[host](env.Registry), replan: replan}
	h.queue = env.Dispatcher.NewQueue(h, nil)
	return h
}

func (h *hosts) want(config Config, writing bool) {
	h.config, h.writing = config, writing
	if !config.Enabled {
		return
	}
	for end := range h.env.Observer.Ends() {
		if !end.Node.IsSwitch() {
			h.forget(end)
			h.changed(end)
		}
	}
}

func (h *hosts) isDue(end *topology.Port) bool {
	return h.config.Enabled && end.Node.Info.HasMellanoxCapabilities() && !h.records.Of(end).checked
}

func (h *hosts) changed(end *topology.Port) {
	if h.writing && h.isDue(end) && h.env.Observer.Present(end) {
		h.queue.Wake(end, dispatch.BringUp)
	}
}

func (h *hosts) forget(end *topology.Port) {
	r := h.records.Of(end)
	r.checked, r.read = false, nil
}

func (h *hosts) audit(end *topology.Port, class dispatch.Class) {
	h.forget(end)
	if h.isDue(end) {
		h.queue.Wake(end, class)
	}
}

func (h *hosts) idle() bool { return h.queue.Idle(dispatch.BringUp) }

func (h *hosts) isReady(end *topology.Port) bool { return !h.isDue(end) || !h.records.Of(end).accepts }

func (h *hosts) accepts(guid mad.GUID) bool {
	end := h.env.Observer.ByGUID(guid)
	return end != nil && h.records.Of(end).accepts
}

// Next implements [dispatch.Source].
func (h *hosts) Next(end *topology.Port, _ dispatch.Class) (dispatch.Job, bool) {
	r := h.records.Of(end)
	if !h.isDue(end) || !h.env.Observer.Present(end) {
		return dispatch.Job{}, false
	}
	if job, due := r.capabilities.ask(end.Node); due {
		return job, true
	}
	if !r.capabilities.Has(mad.MellanoxCapOutOfOrder) || !r.capabilities.Has(mad.MellanoxCapPortInfo) {
		h.conclude(end, false)
		return dispatch.Job{}, false
	}
	info, set := new(mad.MellanoxPortInfo), r.read != nil && h.writing
	if set {
		*info = *r.read
		info.StateChangeEnable, info.OutOfOrderSLs = 0, info.OutOfOrderSLs|h.config.SLs
	}
	r.read = nil
	return dispatch.Job{Set: set, Attribute: info, Modifier: uint32(end.Number), Done: func(err error) error {
		accepts := err == nil && info.OutOfOrderSLs&h.config.SLs == h.config.SLs
		switch {
		case err != nil && !device.Refused(err):
			return err
		case err == nil && !accepts && !set && h.writing:
			r.read = info
		default:
			h.conclude(end, accepts)
		}
		return nil
	}}, true
}

func (h *hosts) conclude(end *topology.Port, accepts bool) {
	r := h.records.Of(end)
	if accepts != r.accepts {
		h.replan()
	}
	r.checked, r.accepts = true, accepts
	if end.Info.State == mad.PortArmed {
		h.env.Peers.Reconsider(end, dispatch.BringUp)
	}
}
