package sm

import (
	"errors"
	"slices"
	"sync"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

var errKeysLost = errors.New("the P_Key table is no longer what was written")

// recheckKeys returns both ends of each host's armed link that must not be activated. A node
// that reboots just before it is armed is a full member of the default partition again. One
// that reboots later refuses to become Active, so this look is the last that is needed.
func (p *pass) recheckKeys() map[*topology.Port]bool {
	if p.dry != nil {
		return nil
	}
	var hosts []*topology.Port
	for end := range p.fabric.EndPorts() {
		if end.Peer != nil && (end.Info.State == mad.PortArmed || end.Peer.Info.State == mad.PortArmed) {
			hosts = append(hosts, end)
		}
	}
	var mu sync.Mutex
	stale := map[*topology.Port]bool{}
	each(p.round, hosts, func(host *topology.Port) {
		for _, port := range keyHolders(host) {
			err := p.recheckFirstBlock(port)
			if err == nil {
				continue
			}
			// The link returns in Init, and is then set up from the start.
			if p.fail(port, err); errors.Is(err, errKeysLost) {
				p.takeDown(host.Peer, err)
			}
			mu.Lock()
			defer mu.Unlock()
			stale[host], stale[host.Peer] = true, true
			return
		}
	})
	return stale
}

func (p *pass) recheckFirstBlock(port *topology.Port) error {
	table := p.port(port).keys()
	want := table[:min(len(table), mad.PKeysPerBlock)]
	if len(want) == 0 || want[0] == mad.DefaultPKey.Full() && !slices.ContainsFunc(want[1:], mad.PKey.IsValid) {
		return nil // a reboot leaves just this
	}
	var got mad.PKeyTable
	if err := p.get(port, keyModifier(port, 0), &got); err != nil {
		return err
	}
	if !sameKeys(got.Keys[:len(want)], want) {
		return errKeysLost
	}
	return nil
}
