package sm_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

const podsPerHost = 2

// podChurn starts and stops the pods of an [isolationRun], on any host. They are numbered after the hosts.
type podChurn struct {
	rig      *rig
	random   *rand.Rand
	standIns []*topology.Port
	// places holds where each host is, and each pod that runs.
	places map[int]testfabric.VirtualPort
}

func newPodChurn(r *rig, random *rand.Rand) *podChurn {
	c := &podChurn{rig: r, random: random, places: map[int]testfabric.VirtualPort{}}
	for i, host := range r.hosts {
		c.places[i], c.standIns = testfabric.VirtualPort{Port: host}, append(c.standIns, &topology.Port{GUID: mad.GUID(0x0200 + i)})
	}
	for range r.hosts {
		c.churn(nil)
	}
	return c
}

// churn moves a pod to a function of a port, or of any host if that is none, and stops the pod that was there.
func (c *podChurn) churn(at *topology.Port) {
	hosts := c.rig.hosts
	if !slices.Contains(hosts, at) {
		at = hosts[c.random.IntN(len(hosts))]
	}
	pod, place := c.random.IntN(len(c.standIns)), testfabric.VirtualPort{Port: at, Index: mad.VPortIndex(1 + c.random.IntN(podsPerHost))}
	if old, runs := c.places[len(hosts)+pod]; runs {
		c.rig.StopVirtual(old)
	}
	maps.DeleteFunc(c.places, func(_ int, other testfabric.VirtualPort) bool { return other == place })
	c.places[len(hosts)+pod] = place
	c.rig.note("starting pod %d at %v", pod, place)
	c.rig.StartVirtual(place, c.standIns[pod].GUID, pod%2 == 0)
}

// leak describes a packet that arrives although none of the policies allows it.
func (c *podChurn) leak(policies []tenancy) error {
	for b, to := range c.places {
		_, keys := c.rig.Virtual(to)
		for _, key := range keys {
			for a, from := range c.places {
				allowed := a == b || slices.ContainsFunc(policies, func(p tenancy) bool { return p.allows(a, b, key) })
				if !allowed && c.rig.DeliverVirtual(from, to, key) == nil {
					return fmt.Errorf("member %d at %v reaches member %d at %v in %v", a, from, b, to, key)
				}
			}
		}
	}
	return nil
}

// gap describes a packet that the policy allows and that does not arrive.
func (c *podChurn) gap(policy tenancy) error {
	for key := range policy {
		for a, from := range c.places {
			for b, to := range c.places {
				if err := c.rig.DeliverVirtual(from, to, key); err != nil && a != b && policy.allows(a, b, key) {
					return fmt.Errorf("member %d at %v does not reach member %d at %v in %v: %w", a, from, b, to, key, err)
				}
			}
		}
	}
	return nil
}
