package topology

import "github.com/ibkit/ibkit/mad"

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

// TopLID returns the highest LID in use, or 0 if there is none.
func (x *Index) TopLID() mad.LID { return mad.LID(max(len(x.byLID)-1, 0)) }
