package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/ibkit/ibkit/examples/internal/cli"
	"github.com/ibkit/ibkit/examples/internal/diags"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sa"
)

// named returns the nodes that have a name, as their description or in the name map. No name stands for all.
func (t *tool) named(ctx context.Context, name string) ([]mad.NodeRecord, error) {
	nodes, err := t.client.Nodes(ctx, sa.NodeQuery{Description: name})
	for _, guid := range slices.Sorted(maps.Keys(t.style.Names)) {
		isNode := func(r mad.NodeRecord) bool { return r.Info.NodeGUID == guid }
		if t.style.Names[guid] == name && !slices.ContainsFunc(nodes, isNode) {
			more, moreErr := t.client.Nodes(ctx, sa.NodeQuery{NodeGUID: guid})
			nodes, err = append(nodes, more...), cmp.Or(err, moreErr)
		}
	}
	return nodes, err
}

func showNodes(view string, needsName bool) action {
	return func(t *tool, ctx context.Context, args []string) error {
		if needsName && cmp.Or(args...) == "" {
			return cli.Usagef("the name is missing")
		}
		nodes, err := t.named(ctx, cmp.Or(args...))
		if t.Flags.Changed("l") && len(nodes) > 0 {
			nodes, err = nodes[:1], nil
		}
		return show(t, view, nodes, err)
	}
}

func (t *tool) listAdapters(ctx context.Context, _ []string) error {
	nodes, err := t.client.Nodes(ctx, sa.NodeQuery{Type: mad.NodeCA})
	t.heading("   LID \"name\"\n================", err)
	return show(t, "list", nodes, err)
}

func (t *tool) heading(text string, err error) {
	if !t.JSON && (err == nil || errors.Is(err, sa.ErrIncomplete)) {
		fmt.Fprintln(t.Stdout, text)
	}
}

func (t *tool) nameOfLID(ctx context.Context, args []string) error {
	lid, err := diags.ParseLID(cmp.Or(args...))
	if err != nil || !lid.IsUnicast() {
		return cli.Usagef("-O needs a LID from 1 to %d", mad.MaxUnicastLID)
	}
	nodes, err := t.client.Nodes(ctx, sa.NodeQuery{LID: lid})
	return show(t, "name", nodes, err)
}

func (t *tool) nameOfGUID(ctx context.Context, args []string) error {
	guid, err := diags.ParseGUID(cmp.Or(args...))
	if err != nil || guid == 0 {
		return cli.Usagef("-U needs a port GUID, such as 0x0002c90300001234")
	}
	nodes, err := t.client.Nodes(ctx, sa.NodeQuery{PortGUID: guid})
	return show(t, "name", nodes, err)
}

func (t *tool) showManagers(ctx context.Context, _ []string) error {
	running, err := t.client.Ports(ctx, sa.PortQuery{Capabilities: mad.CapIsSM})
	if err := t.tolerate(err); err != nil {
		return err
	}
	disabled, err := t.client.Ports(ctx, sa.PortQuery{Capabilities: mad.CapSMDisabled})
	if t.JSON {
		return show(t, "manager", append(running, disabled...), err)
	}
	t.heading("IsSM ports", nil)
	if err := show(t, "manager", running, nil); err != nil {
		return err
	}
	t.heading("\nIsSMdisabled ports", err)
	return show(t, "manager", disabled, err)
}

func (t *tool) showGroups(ctx context.Context, _ []string) error {
	groups, err := t.client.Groups(ctx, sa.GroupQuery{})
	return show(t, "group", groups, err)
}

func (t *tool) showMembers(ctx context.Context, args []string) error {
	view, query := "member", sa.GroupQuery{}
	if len(args) > 0 {
		mlid, err := diags.ParseLID(args[0])
		if err != nil || !mlid.IsMulticast() {
			return cli.Usagef("-m takes an MLID from %v to %v", mad.MinMulticastLID, mad.MaxMulticastLID)
		}
		view, query.MLID = "memberGID", mlid
	}
	members, err := t.client.Groups(ctx, query)
	t.style.Ports = map[mad.GUID]*mad.NodeRecord{}
	for _, member := range members {
		if guid := member.PortGID.GUID(); guid != 0 && t.style.Ports[guid] == nil && !t.JSON {
			if nodes, err := t.client.Nodes(ctx, sa.NodeQuery{PortGUID: guid}); len(nodes) > 0 {
				t.style.Ports[guid] = &nodes[0]
			} else if err != nil {
				return err
			}
		}
	}
	return show(t, view, members, err)
}
