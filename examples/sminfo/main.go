// Sminfo asks a subnet manager about itself, or sends it a command. It takes the
// arguments of infiniband-diags' sminfo and prints the same text, or JSON.
//
//	sminfo             the master
//	sminfo -D 0,1,5    the manager at the end of a directed route
//	sminfo -s 3 22 3   disable the standby with LID 22; 4 in place of 3 brings it back
package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/ibkit/ibkit/examples/internal/cli"
	"github.com/ibkit/ibkit/examples/internal/diags"
	"github.com/ibkit/ibkit/mad"
)

const about = `Asks a subnet manager about itself: the master, or the one at ADDRESS.

With a COMMAND other than 0 it sends a Set, as a manager would, and can change which
manager runs the fabric: 1 handover, 2 acknowledge, 3 disable, 4 standby, 5 discover.
Managers obey most commands only from a master (-s 3) that has their SM_Key.`

var stateNames = []string{"SMINFO_NOTACT", "SMINFO_DISCOVER", "SMINFO_STANDBY", "SMINFO_MASTER"}

func main() {
	tool := diags.NewTool("sminfo", "[options] [ADDRESS [COMMAND]]", about)
	var sender mad.SMInfo
	tool.Flags.Uint8VarP((*uint8)(&sender.State), "state", "s", uint8(mad.SMStandby), "the sender's `STATE` in a Set, 0 to 3")
	tool.Flags.Uint8VarP((*uint8)(&sender.Priority), "priority", "p", 0, "the sender's `PRIORITY` in a Set, 0 to 15")
	tool.Flags.Uint32VarP(&sender.ActCount, "activity", "a", 0, "the sender's activity `COUNT` in a Set")
	key := tool.Flags.String("sm_key", "0", "the sender's SM_Key in a Set, as a `KEY`")
	tool.Main(func(ctx context.Context, args []string) error {
		address, control, err := parseArguments(tool, args)
		if err != nil {
			return err
		}
		if sender.State > mad.SMMaster || sender.Priority > mad.MaxPriority {
			return cli.Usagef("the state must be 0 to 3, and the priority 0 to 15")
		}
		sender.Key, err = diags.ParseKey(diags.ReadIfAsked(*key))
		if err != nil {
			return cli.Usagef("--sm_key: %w", err)
		}
		target, err := tool.Reach(ctx, address)
		if err != nil {
			return err
		}
		var info mad.SMInfo
		if control == 0 {
			info, err = target.Client.SMInfo(ctx, target.Route)
		} else {
			info, err = target.Client.SetSMInfo(ctx, target.Route, control, sender)
		}
		if err != nil {
			return err
		}
		return show(tool, target.LID, info)
	})
}

func parseArguments(tool *diags.Tool, args []string) (address diags.Address, control mad.SMControl, err error) {
	if len(args) == 0 {
		return address, 0, nil
	}
	address, rest, err := tool.ParseAddress(args)
	if err != nil || len(rest) == 0 {
		return address, 0, err
	}
	number, err := strconv.ParseUint(rest[0], 10, 32)
	if err != nil || len(rest) > 1 {
		return address, 0, cli.Usagef("invalid command %q: want one number, from 1 to 5", rest)
	}
	return address, mad.SMControl(number), nil
}

func show(tool *diags.Tool, lid mad.LID, info mad.SMInfo) error {
	if tool.JSON {
		return tool.PrintJSON(struct {
			LID mad.LID
			mad.SMInfo
		}{lid, info})
	}
	state := "???"
	if int(info.State) < len(stateNames) {
		state = stateNames[info.State]
	}
	_, err := fmt.Fprintf(tool.Stdout, "sminfo: sm lid %d sm guid %#x, activity count %d priority %d state %d %s\n",
		lid, uint64(info.GUID), info.ActCount, info.Priority, info.State, state)
	return err
}
