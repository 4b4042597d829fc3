package doctor

import (
	"context"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

// checkPartitions looks at enforcement only if some host is more, or less, than a full
// member of the default partition: otherwise there is nothing to keep apart.
func checkPartitions(ctx context.Context, e *examination) error {
	var hosts, guards []*topology.Port
	for port := range e.fabric.EndPorts() {
		if !port.Node.IsSwitch() && !port.Node.IsAggregationNode() && port.Info.State == mad.PortActive &&
			port.Peer != nil && port.Peer.Node.IsSwitch() {
			hosts = append(hosts, port)
		}
	}
	held, err := readKeys(ctx, e, hosts)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(hosts, func(host *topology.Port) bool {
		keys, read := held[host]
		return read && !onlyDefault(keys)
	}) {
		return nil
	}
	unable := map[*topology.Node]bool{}
	for _, host := range hosts {
		switch guard, can := host.Peer, &host.Peer.Node.Switch; {
		case can.PartitionEnforcementCap == 0 || !can.InboundEnforcementCap && !can.OutboundEnforcementCap:
			if !unable[guard.Node] {
				e.note(CannotEnforce, guard.EndPort(), "the switch has no partition enforcement")
			}
			unable[guard.Node] = true
		case can.InboundEnforcementCap && !guard.Info.PartitionEnforcementInbound:
			e.note(UnenforcedPartition, guard, "does not check what %v sends", host)
		case can.OutboundEnforcementCap && !guard.Info.PartitionEnforcementOutbound:
			e.note(UnenforcedPartition, guard, "does not check what is sent to %v", host)
		default:
			guards = append(guards, guard)
		}
	}
	allowed, err := readKeys(ctx, e, guards)
	for _, guard := range guards {
		own, read := held[guard.Peer]
		for _, key := range allowed[guard] {
			if read && !slices.ContainsFunc(own, func(k mad.PKey) bool { return k.Base() == key.Base() }) {
				e.note(UnenforcedPartition, guard, "lets through P_Key %v, which %v does not hold", key, guard.Peer)
			}
		}
	}
	return err
}

func onlyDefault(keys []mad.PKey) bool {
	full := mad.DefaultPKey.Full()
	return slices.Contains(keys, full) && !slices.ContainsFunc(keys, func(key mad.PKey) bool { return key.Full() != full })
}

// readKeys returns the valid keys of each port that answered.
func readKeys(ctx context.Context, e *examination, ports []*topology.Port) (map[*topology.Port][]mad.PKey, error) {
	tables, errs := make([][]mad.PKey, len(ports)), make([]error, len(ports))
	if err := e.client.Each(ctx, len(ports), func(i int) {
		port, size := ports[i], ports[i].Node.Info.PartitionCap
		if port.Node.IsSwitch() {
			size = port.Node.Switch.PartitionEnforcementCap
		}
		tables[i], errs[i] = e.client.PKeys(ctx, port.Route(), port.Number, int(size))
	}); err != nil {
		return nil, err
	}
	keys := make(map[*topology.Port][]mad.PKey, len(ports))
	for i, port := range ports {
		if errs[i] != nil {
			e.note(SilentNode, port, "%v", errs[i])
		} else {
			keys[port] = slices.DeleteFunc(tables[i], func(key mad.PKey) bool { return !key.IsValid() })
		}
	}
	return keys, nil
}
