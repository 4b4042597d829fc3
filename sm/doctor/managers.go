package doctor

import (
	"context"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

type manager struct {
	port *topology.Port
	info mad.SMInfo
	err  error
}

func checkManagers(ctx context.Context, e *examination) error {
	var managers []manager
	for port := range e.fabric.EndPorts() {
		if port.Info.CapabilityMask.Has(mad.CapIsSM) {
			managers = append(managers, manager{port: port})
		}
	}
	if err := e.client.Each(ctx, len(managers), func(i int) {
		m := &managers[i]
		m.info, m.err = e.client.SMInfo(ctx, m.port.Route())
	}); err != nil {
		return err
	}
	byState := map[mad.SMState][]manager{}
	for _, m := range managers {
		if m.err != nil {
			e.note(SilentManager, m.port, "%v", m.err)
		} else {
			byState[m.info.State] = append(byState[m.info.State], m)
		}
	}
	switch masters := byState[mad.SMMaster]; len(masters) {
	case 0:
		e.note(NoMaster, nil, "ports that claim to run a manager: %d", len(managers))
	case 1:
		checkFollowers(e, masters[0].port)
		if len(byState[mad.SMStandby]) == 0 {
			e.note(NoStandby, masters[0].port, "master with priority %d", masters[0].info.Priority)
		}
	default:
		for _, m := range masters {
			e.note(TwoMasters, m.port, "master with priority %d", m.info.Priority)
		}
	}
	return nil
}

// checkFollowers leaves out ports that were never configured, which are reported as not Active.
func checkFollowers(e *examination, master *topology.Port) {
	for port := range e.fabric.EndPorts() {
		if lid := port.Info.MasterSMLID; port.Info.State == mad.PortActive && !owns(master, lid) {
			e.note(WrongMaster, port, "its SM LID is %v, and the master has LID %v", lid, master.LID())
		}
	}
}

func owns(port *topology.Port, lid mad.LID) bool {
	return lid >= port.LID() && int(lid-port.LID()) < port.LMC().Count()
}
