package sm

import (
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/qos"
	"github.com/ibkit/ibkit/topology"
)

// laneCache shares the QoS tables among the ports that are alike.
type laneCache struct {
	settings *qos.Settings
	byKind   map[portKind]*qos.Tables
	drops    bool // some table maps a service level to lane 15
}

type portKind struct {
	node         mad.NodeType
	port0        bool
	high, low    uint8
	lanes, most  mad.VLCount
	capabilities mad.Capabilities
}

func (c *laneCache) tables(settings *qos.Settings, port *topology.Port, lanes mad.VLCount) *qos.Tables {
	if c.settings != settings {
		*c = laneCache{settings: settings, byKind: map[portKind]*qos.Tables{}}
	}
	info := &port.Info
	kind := portKind{
		port.Node.Info.NodeType, port.Number == 0, info.VLArbitrationHighCap, info.VLArbitrationLowCap,
		lanes, info.VLCap, port.EndPort().Info.CapabilityMask & mad.CapSLMapping,
	}
	tables := c.byKind[kind]
	if tables == nil {
		tables = new(settings.Tables(port, lanes))
		c.byKind[kind] = tables
		for _, lane := range tables.SLToVL.VLs {
			c.drops = c.drops || tables.HasSLToVL && lane == 15
		}
	}
	return tables
}

type laneJob struct {
	port   *topology.Port
	tables *qos.Tables
}

// setLanes programs SL-to-VL maps and VL arbitration. A port in use is read first, so that what is right is not written.
func (p *pass) setLanes() {
	if p.config.QoS == nil {
		return
	}
	p.term.meters.begin("setting QoS")
	var jobs []laneJob
	for port := range p.linkedPorts() {
		lanes := port.Info.OperationalVLs
		if most := p.config.Links.MaxVLs; port.Number == 0 && most != 0 {
			lanes = min(lanes, most) // port 0 has no link to come up with fewer
		}
		tables, state := p.term.lanes.tables(p.config.QoS, port, lanes), p.port(port)
		if held := state.lanes.Load(); !state.lanesSure || held != tables && *held != *tables {
			jobs = append(jobs, laneJob{port, tables})
		}
	}
	each(p.round, jobs, func(job laneJob) {
		state := p.port(job.port)
		var err error
		if state.lanesSure || job.port.Info.State < mad.PortActive || !p.holdsLanes(job) {
			err = p.writeLanes(job)
		}
		if state.lanesSure = err == nil; err != nil {
			p.fail(job.port, err)
		} else {
			state.lanes.Store(job.tables)
		}
	})
}

// sampledInput is the way in whose map stands for all those that leave a switch by port. It is written last.
func sampledInput(port *topology.Port) mad.PortNumber {
	if last := mad.PortNumber(port.Node.Info.NumPorts); last != port.Number {
		return last
	}
	return port.Number - 1
}

func laneModifiers(port *topology.Port, in mad.PortNumber) uint32 {
	if port.Node.IsSwitch() {
		return mad.SLToVLModifier(in, port.Number)
	}
	return 0
}

func (r *round) holdsLanes(job laneJob) bool {
	port := job.port
	var lanes mad.SLToVLTable
	if job.tables.HasSLToVL && (r.get(port, laneModifiers(port, sampledInput(port)), &lanes) != nil || lanes != job.tables.SLToVL) {
		return false
	}
	for block := range job.tables.Arbitration() {
		var got mad.VLArbitrationTable
		if r.get(port, mad.VLArbitrationModifier(port.Number, block), &got) != nil || !job.tables.Holds(block, &got) {
			return false
		}
	}
	return true
}

func (r *round) writeLanes(job laneJob) error {
	port := job.port
	for block, table := range job.tables.Arbitration() {
		if err := r.set(port, mad.VLArbitrationModifier(port.Number, block), &table); err != nil {
			return err
		}
	}
	if !job.tables.HasSLToVL {
		return nil
	}
	write := func(modifier uint32) error { return r.set(port, modifier, new(job.tables.SLToVL)) }
	switch {
	case !port.Node.IsSwitch():
		return write(0)
	case port.Node.Switch.OptimizedSLToVLMapping&1 != 0:
		return write(mad.SLToVLAllInputs | mad.SLToVLModifier(0, port.Number))
	}
	for i := range port.Node.Ports {
		if in := mad.PortNumber(i); in != sampledInput(port) {
			if err := write(mad.SLToVLModifier(in, port.Number)); err != nil {
				return err
			}
		}
	}
	return write(mad.SLToVLModifier(sampledInput(port), port.Number))
}

// recheckLanes has the next pass write the tables of the nodes' ports where they are not what was written.
func (r *round) recheckLanes(nodes []*topology.Node) {
	var jobs []laneJob
	for _, node := range nodes {
		for i := range node.Ports {
			if port := &node.Ports[i]; r.port(port).lanesSure && hasLink(port) {
				jobs = append(jobs, laneJob{port, r.port(port).lanes.Load()})
			}
		}
	}
	each(r, jobs, func(job laneJob) { r.port(job.port).lanesSure = r.holdsLanes(job) })
}
