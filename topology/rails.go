package topology

import (
	"fmt"
	"maps"
	"slices"

	"github.com/ibkit/ibkit/internal/textfile"
)

// RailOptions adjusts [Fabric.CheckRails].
type RailOptions struct {
	// Rail names the rail that an adapter belongs on, or returns "" to leave the adapter out, as for
	// one that serves storage. Nil means [Node.AdapterName], which suits hosts that are all alike.
	Rail func(adapter *Node) string
}

// RailFault is a host that is not on one of its rails.
type RailFault struct {
	Host string `json:"host"`
	// Rail is where the host should be.
	Rail string `json:"rail"`
	// Port is the adapter's port that is cabled elsewhere, or nil if the host has no cabled adapter for the rail.
	Port *Port `json:"port,omitempty"`
	// Found is the rail of the switch that Port is cabled to, or "" if no rail has most of that switch's hosts.
	Found string `json:"found,omitempty"`
}

// String describes the fault in one line. It is safe to print.
func (f RailFault) String() string {
	switch {
	case f.Port == nil:
		return fmt.Sprintf("rail missing: %s has no cabled adapter for rail %q", textfile.Printable(f.Host), f.Rail)
	case f.Found == "":
		return fmt.Sprintf("mixed rails: %v is cabled to %v, which has no one rail", f.Port, f.Port.Peer)
	default:
		return fmt.Sprintf("wrong rail: %v belongs on rail %q, and is cabled to %v on rail %q", f.Port, f.Rail, f.Port.Peer, f.Found)
	}
}

// CheckRails checks that each adapter of a GPU host is on its own rail, and needs no plan. In a
// rail-optimized fabric each leaf serves one rail: it has the same adapter of many hosts.
// So a switch's rail is taken to be that of most of its adapters.
//
// A GPU host is one with at least two adapters, and more than half as many as the best equipped has.
// The second result is how many there are.
func (f *Fabric) CheckRails(options RailOptions) (faults []RailFault, gpuHosts int) {
	if options.Rail == nil {
		options.Rail = (*Node).AdapterName
	}
	hosts := options.gpuHosts(f)
	onSwitch, hostsOnRail, cabled := map[*Node]railVotes{}, map[string]int{}, make([]map[string][]*Port, len(hosts))
	for i, host := range hosts {
		cabled[i] = map[string][]*Port{}
		for _, adapter := range host.Adapters {
			rail := options.Rail(adapter)
			for port, peer := range adapter.Links() {
				if onSwitch[peer.Node] == nil {
					onSwitch[peer.Node] = railVotes{}
				}
				onSwitch[peer.Node][rail]++
				cabled[i][rail] = append(cabled[i][rail], port)
			}
		}
		for rail := range cabled[i] {
			hostsOnRail[rail]++
		}
	}
	for i, host := range hosts {
		for _, rail := range slices.Sorted(maps.Keys(cabled[i])) {
			for _, port := range cabled[i][rail] {
				if found := onSwitch[port.Peer.Node].majority(); found != rail {
					faults = append(faults, RailFault{host.Name, rail, port, found})
				}
			}
		}
	}
	for _, rail := range slices.Sorted(maps.Keys(hostsOnRail)) {
		for i := 0; i < len(hosts) && 2*hostsOnRail[rail] > len(hosts); i++ {
			if cabled[i][rail] == nil {
				faults = append(faults, RailFault{Host: hosts[i].Name, Rail: rail})
			}
		}
	}
	return faults, len(hosts)
}

func (o RailOptions) gpuHosts(f *Fabric) []Host {
	hosts, most := f.Hosts(), 0
	for i := range hosts {
		hosts[i].Adapters = slices.DeleteFunc(hosts[i].Adapters, func(n *Node) bool { return o.Rail(n) == "" })
		most = max(most, len(hosts[i].Adapters))
	}
	return slices.DeleteFunc(hosts, func(h Host) bool { return len(h.Adapters) < 2 || 2*len(h.Adapters) <= most })
}

// railVotes counts the cables of each rail at one switch.
type railVotes map[string]int

func (v railVotes) majority() string {
	total := 0
	for _, n := range v {
		total += n
	}
	for rail, n := range v {
		if 2*n > total {
			return rail
		}
	}
	return ""
}
