package topology

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/mad"
)

// Index finds end ports by address. It shows the Fabric as it was when [Fabric.Index] was called.
type Index struct {
	byLID  []*Port
	byGUID map[mad.GUID]*Port
}

// Index builds an index of the end ports. Where two share an address, the first keeps it.
func (f *Fabric) Index() *Index {
	index := &Index{byGUID: make(map[mad.GUID]*Port, len(f.nodes))}
	for port := range f.EndPorts() {
		if index.byGUID[port.GUID] == nil {
			index.byGUID[port.GUID] = port
		}
		if !port.LID().IsUnicast() {
			continue
		}
		first := int(port.LID())
		end := min(first+port.LMC().Count(), int(mad.MaxUnicastLID)+1)
		if end > len(index.byLID) {
			index.byLID = append(index.byLID, make([]*Port, end-len(index.byLID))...)
		}
		for lid := first; lid < end; lid++ {
			if index.byLID[lid] == nil {
				index.byLID[lid] = port
			}
		}
	}
	return index
}

// ByLID returns the end port that answers to lid, base LID or not, or nil.
func (x *Index) ByLID(lid mad.LID) *Port {
	if int(lid) >= len(x.byLID) {
		return nil
	}
	return x.byLID[lid]
}

// ByGUID returns the end port with the given port GUID, or nil.
func (x *Index) ByGUID(guid mad.GUID) *Port { return x.byGUID[guid] }

// ByNotice returns the port that a notice is about, or nil if that is a group or is unknown.
// A change of link state names only a switch, and gives its port 0: [Refresh] that node to find the link.
func (x *Index) ByNotice(notice mad.Notice) *Port {
	if gid := notice.GID(); gid.IsMulticast() {
		return nil
	} else if gid != (mad.GID{}) {
		return x.ByGUID(gid.GUID())
	}
	port := x.ByLID(cmp.Or(notice.LID(), notice.IssuerLID))
	if number := notice.PortNumber(); port != nil && number != 0 {
		return port.Node.Port(number)
	}
	return port
}

// TopLID returns the highest LID in use, or 0 if there is none.
func (x *Index) TopLID() mad.LID { return mad.LID(max(len(x.byLID)-1, 0)) }

// Find returns the end port that a person means by a LID, a node or port GUID that starts
// with "0x", a description or a [Node.HostName]. If several fit, the error lists their GUIDs.
func (f *Fabric) Find(name string) (*Port, error) {
	lid, lidErr := mad.ParseLID(name)
	guid, guidErr := mad.ParseGUID(name)
	isGUID := guidErr == nil && strings.HasPrefix(strings.ToLower(name), "0x")
	for _, fits := range []func(*Port) bool{
		func(p *Port) bool { return isGUID && p.GUID == guid },
		func(p *Port) bool { return isGUID && p.Node.GUID() == guid },
		func(p *Port) bool {
			return lidErr == nil && p.LID() != 0 && lid >= p.LID() && int(lid-p.LID()) < p.LMC().Count()
		},
		func(p *Port) bool { return strings.TrimSpace(p.Node.Description) == strings.TrimSpace(name) },
		func(p *Port) bool {
			return name != "" && (p.Node.HostName() == name || p.Node.IsSwitch() && shortName(p.Node) == name)
		},
	} {
		found := slices.DeleteFunc(slices.Collect(f.EndPorts()), func(p *Port) bool { return !fits(p) })
		if len(found) == 1 {
			return found[0], nil
		} else if len(found) > 1 {
			return nil, ambiguous(name, found)
		}
	}
	return nil, fmt.Errorf("no port has the LID, GUID or name %s", textfile.Quote(name))
}

func ambiguous(name string, found []*Port) error {
	const shown = 10
	var list []byte
	for _, port := range found[:min(shown, len(found))] {
		list = fmt.Appendf(list, "\n\t%v  %q port %d", port.GUID, port.Node.Description, port.Number)
	}
	return fmt.Errorf("%s fits %d ports: use a port GUID, such as%s", textfile.Quote(name), len(found), list)
}
