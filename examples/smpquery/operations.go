package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ibkit/ibkit/examples/internal/diags"
	"github.com/ibkit/ibkit/mad"
)

type operation struct {
	name, alias, about string
	run                func(*query, context.Context) (answer, error)
}

var operations = []operation{
	{"NodeInfo", "NI", "a node's type and GUIDs", (*query).nodeInfo},
	{"NodeDesc", "ND", "a node's name", (*query).description},
	{"PortInfo", "PI", "the addresses, state and settings of PORT", (*query).portInfo},
	{"PortInfoExtended", "PIE", "the error correction of PORT; for HDR and NDR trust only --json", (*query).portInfoExtended},
	{"SwitchInfo", "SI", "a switch's capacities and settings", (*query).switchInfo},
	{"PKeyTable", "PKeys", "the partition keys of PORT", (*query).pkeys},
	{"SL2VLTable", "SL2VL", "the lane of each service level, leaving by PORT", (*query).slToVL},
	{"VLArbitration", "VLArb", "the lanes' weights on PORT", (*query).arbitration},
	{"GUIDInfo", "GI", "a port's GUID and its aliases", (*query).guids},
	{"MlnxExtPortInfo", "MEPI", "whether PORT runs at FDR10", (*query).mellanoxPortInfo},
}

type query struct {
	*diags.Target
	port               mad.PortNumber
	extended, showKeys bool
	names              diags.NameMap
}

// answer is a result as JSON would show it, and as text.
type answer struct {
	value any
	text  string
}

func (q *query) heading(title string) string { return fmt.Sprintf("# %s: %s\n", title, q.Name) }

func (q *query) portHeading(title string) string {
	return fmt.Sprintf("# %s: %s port %d\n", title, q.Name, q.port)
}

func (q *query) nodeInfo(ctx context.Context) (answer, error) {
	info, err := q.Client.NodeInfo(ctx, q.Route)
	return answer{info, q.heading("Node info") + diags.NodeInfo(&info)}, err
}

func (q *query) description(ctx context.Context) (answer, error) {
	node, err := q.Client.NodeInfo(ctx, q.Route)
	if err != nil {
		return answer{}, err
	}
	description, err := q.Client.NodeDescription(ctx, q.Route)
	name := q.names.Name(node.NodeGUID, description)
	value := struct{ Description, Name string }{description, name}
	return answer{value, "Node Description:" + strings.Repeat(".", max(1, 32-len(name))) + name + "\n"}, err
}

func (q *query) portInfo(ctx context.Context) (answer, error) {
	modifier := uint32(q.port)
	if q.extended {
		modifier |= mad.ExtendedSpeedsModifier
	}
	var info mad.PortInfo
	err := q.Client.Get(ctx, q.Route, modifier, &info)
	value := struct {
		mad.PortInfo
		MKey string
	}{info, info.MKey.String()}
	if q.showKeys {
		value.MKey = fmt.Sprintf("0x%016x", uint64(info.MKey))
	}
	return answer{value, q.portHeading("Port info") + diags.PortInfo(&info, "", q.showKeys)}, err
}

func (q *query) portInfoExtended(ctx context.Context) (answer, error) {
	node, err := q.checkPort(ctx)
	if err != nil {
		return answer{}, err
	}
	owner := q.port
	if node.NodeType == mad.NodeSwitch {
		owner = 0
	}
	port, err := q.Client.PortInfo(ctx, q.Route, owner)
	if err != nil {
		return answer{}, err
	}
	if !port.CapabilityMask.Has(mad.CapCapabilityMask2) || !port.CapabilityMask2.Has(mad.Cap2PortInfoExtended) {
		return answer{}, errors.New("the port's capability masks say that it has no PortInfoExtended")
	}
	var info mad.PortInfoExtended
	err = q.Client.Get(ctx, q.Route, uint32(q.port), &info)
	return answer{info, q.portHeading("Port info Extended") + diags.PortInfoExtended(&info)}, err
}

func (q *query) mellanoxPortInfo(ctx context.Context) (answer, error) {
	var info mad.MellanoxPortInfo
	err := q.Client.Get(ctx, q.Route, uint32(q.port), &info)
	return answer{info, q.portHeading("MLNX ext Port info") + diags.MellanoxPortInfo(&info)}, err
}

func (q *query) switchInfo(ctx context.Context) (answer, error) {
	info, err := q.Client.SwitchInfo(ctx, q.Route)
	return answer{info, q.heading("Switch info") + diags.SwitchInfo(&info)}, err
}

// checkPort reads the node, and fails if it lacks the port that was asked for.
func (q *query) checkPort(ctx context.Context) (mad.NodeInfo, error) {
	node, err := q.Client.NodeInfo(ctx, q.Route)
	if err == nil && uint8(q.port) > node.NumPorts {
		err = fmt.Errorf("there is no port %d: the node has %d", q.port, node.NumPorts)
	}
	return node, err
}

func (q *query) pkeys(ctx context.Context) (answer, error) {
	const perRow = 8
	node, err := q.checkPort(ctx)
	capacity := int(node.PartitionCap)
	if err == nil && node.NodeType == mad.NodeSwitch && q.port != 0 {
		var info mad.SwitchInfo
		info, err = q.Client.SwitchInfo(ctx, q.Route)
		capacity = int(info.PartitionEnforcementCap)
	}
	if err != nil {
		return answer{}, err
	}
	keys, err := q.Client.PKeys(ctx, q.Route, q.port, roundUp(capacity, perRow))
	return table(keys, perRow, capacity, "pkeys"), err
}

func (q *query) guids(ctx context.Context) (answer, error) {
	const perRow = 2
	port, err := q.Client.PortInfo(ctx, q.Route, 0)
	if err != nil {
		return answer{}, err
	}
	guids, err := q.Client.GUIDs(ctx, q.Route, roundUp(int(port.GUIDCap), perRow))
	return table(guids, perRow, int(port.GUIDCap), "guids"), err
}

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }

func table[T fmt.Stringer](entries []T, perRow, capacity int, noun string) answer {
	var text strings.Builder
	for i := 0; i < len(entries); i += perRow {
		fmt.Fprintf(&text, "%4d:", i)
		for _, entry := range entries[i : i+perRow] {
			fmt.Fprint(&text, " ", entry)
		}
		text.WriteByte('\n')
	}
	fmt.Fprintf(&text, "%d %s capacity for this port\n", capacity, noun)
	return answer{append([]T{}, entries[:min(capacity, len(entries))]...), text.String()}
}

func (q *query) slToVL(ctx context.Context) (answer, error) {
	type row struct {
		In, Out mad.PortNumber
		mad.SLToVLTable
	}
	node, err := q.checkPort(ctx)
	if err != nil {
		return answer{}, err
	}
	lastInput, out := int(node.NumPorts), q.port
	if node.NodeType != mad.NodeSwitch {
		lastInput, out = 0, 0
	}
	var rows []row
	text := q.heading("SL2VL table") + "#                 SL: | 0| 1| 2| 3| 4| 5| 6| 7| 8| 9|10|11|12|13|14|15|\n"
	for in := range lastInput + 1 {
		r := row{In: mad.PortNumber(in), Out: out}
		if err := q.Client.Get(ctx, q.Route, mad.SLToVLModifier(r.In, r.Out), &r.SLToVLTable); err != nil {
			return answer{}, err
		}
		rows = append(rows, r)
		text += fmt.Sprintf("ports: in %2d, out %2d: |", r.In, r.Out)
		for _, vl := range r.VLs {
			text += fmt.Sprintf("%2d|", vl)
		}
		text += "\n"
	}
	return answer{rows, text}, nil
}

func (q *query) arbitration(ctx context.Context) (answer, error) {
	tables := struct{ Low, High []mad.VLWeight }{}
	if base, err := q.isBasePort0(ctx); base || err != nil {
		return answer{tables, q.portHeading("No VLArbitration tables (BSP0)")}, err
	}
	port, err := q.Client.PortInfo(ctx, q.Route, q.port)
	if err == nil {
		tables.Low, err = q.Client.VLArbitration(ctx, q.Route, q.port, mad.VLArbitrationLow, int(port.VLArbitrationLowCap))
	}
	if err == nil {
		tables.High, err = q.Client.VLArbitration(ctx, q.Route, q.port, mad.VLArbitrationHigh, int(port.VLArbitrationHighCap))
	}
	text := fmt.Sprintf("# VLArbitration tables: %s port %d LowCap %d HighCap %d\n", q.Name, q.port, port.VLArbitrationLowCap, port.VLArbitrationHighCap)
	return answer{tables, text + weights("Low", tables.Low) + weights("High", tables.High)}, err
}

// isBasePort0 reports whether the port is a switch's own, and carries no data.
func (q *query) isBasePort0(ctx context.Context) (bool, error) {
	node, err := q.checkPort(ctx)
	if err != nil || q.port != 0 || node.NodeType != mad.NodeSwitch {
		return false, err
	}
	info, err := q.Client.SwitchInfo(ctx, q.Route)
	return !info.EnhancedPort0, err
}

func weights(priority string, entries []mad.VLWeight) string {
	if len(entries) == 0 {
		return ""
	}
	text := "# " + priority + " priority VL Arbitration Table:"
	for block := range slices.Chunk(entries, mad.VLArbitrationPerBlock) {
		lanes, shares := "\nVL    : |", "\nWEIGHT: |"
		for _, entry := range block {
			lanes += fmt.Sprintf("0x%-2X|", entry.VL)
			shares += fmt.Sprintf("0x%-2X|", entry.Weight)
		}
		text += lanes + shares + "\n"
	}
	return text
}
