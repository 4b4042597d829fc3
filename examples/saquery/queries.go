package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/ibkit/ibkit/examples/internal/cli"
	"github.com/ibkit/ibkit/examples/internal/diags"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sa"
)

// query is a kind of record. Its operands name the components that its arguments give.
type query struct {
	name, alias, operands string
	run                   func(t *tool, ctx context.Context, operands string, args []string) error
}

var queries = []query{
	{"ClassPortInfo", "CPI", "", (*tool).classPortInfo},
	{"NodeRecord", "NR", "LID", table[mad.NodeRecord]},
	{"PortInfoRecord", "PIR", "EndPortLID/Port/Options", table[mad.PortInfoRecord]},
	{"SL2VLTableRecord", "SL2VL", "LID/InPort/OutPort", table[mad.SLToVLRecord]},
	{"PKeyTableRecord", "PKTR", "LID/Port/Block", table[mad.PKeyTableRecord]},
	{"VLArbitrationTableRecord", "VLAR", "LID/Port/Block", table[mad.VLArbitrationRecord]},
	{"InformInfoRecord", "IIR", "SubscriberGID", table[mad.InformInfoRecord]},
	{"LinkRecord", "LR", "FromLID/FromPort ToLID/ToPort", table[mad.LinkRecord]},
	{"ServiceRecord", "SR", "", table[mad.ServiceRecord]},
	{"PathRecord", "PR", "", table[mad.PathRecord]},
	{"MCMemberRecord", "MCMR", "", table[mad.MCMemberRecord]},
	{"LFTRecord", "LFTR", "LID/Block", table[mad.LFTRecord]},
	{"MFTRecord", "MFTR", "LID/Position/Block", table[mad.MFTRecord]},
	{"GUIDInfoRecord", "GIR", "LID/Block", table[mad.GUIDInfoRecord]},
	{"SwitchInfoRecord", "SWIR", "LID", table[mad.SwitchInfoRecord]},
	{"SMInfoRecord", "SMIR", "LID", table[mad.SMInfoRecord]},
}

func find(name string) action {
	for _, q := range queries {
		if strings.EqualFold(name, q.name) || strings.EqualFold(name, q.alias) {
			return func(t *tool, ctx context.Context, args []string) error { return q.run(t, ctx, q.operands, args) }
		}
	}
	return nil
}

func about() string {
	text := "Asks subnet administration for records; for nodes by default. The queries, in any case:\n"
	for _, q := range queries {
		text += strings.TrimRight(fmt.Sprintf("  %-25s %-6s %s", q.name, q.alias, q.operands), " ") + "\n"
	}
	return text + "Any part of an argument can be left out, and a node's name can stand for a LID."
}

func (t *tool) classPortInfo(ctx context.Context, _ string, _ []string) error {
	info, err := t.client.ClassPortInfo(ctx)
	return show(t, "ClassPortInfo", []mad.ClassPortInfo{info}, err)
}

func table[T comparable, P interface {
	*T
	mad.Record
}](t *tool, ctx context.Context, operands string, args []string) error { //nolint:revive // The parameters are in the order of a method expression.
	var record T
	filter := diags.Filter{Record: P(&record)}
	view := filter.Record.AttributeID().Name(mad.ClassSA)
	if view == "PathRecord" && t.ends != nil {
		operands, args = "SLID DLID", t.ends
	}
	err := t.selection.Fill(&filter, strings.Fields(operands), args, func(name string) (mad.LID, error) { return t.lidOf(ctx, name) })
	if _, failed := errors.AsType[*sa.Error](err); failed {
		return err
	} else if err != nil {
		return cli.Usagef("%w", err)
	}
	if view == "SwitchInfoRecord" {
		if info, err := t.client.ClassPortInfo(ctx); err != nil {
			return err
		} else if info.SACapabilities().Has(mad.SACapMulticastFDBTop) {
			view = "switchWithTop"
		}
	}
	records, err := sa.Table[T, P](ctx, t.client, record, filter.Mask)
	return show[T, P](t, view, records, err)
}

func (t *tool) lidOf(ctx context.Context, name string) (mad.LID, error) {
	nodes, err := t.named(ctx, name)
	if len(nodes) == 0 {
		return 0, cmp.Or(err, fmt.Errorf("%q is neither a query, a LID nor the name of a node", name))
	}
	return nodes[0].LID, nil
}
