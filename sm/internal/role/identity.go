package role

import (
	"time"

	"github.com/ibkit/ibkit/mad"
)

// identityName names the ServiceRecord by which a master shows that it is one of ours. It is in no table.
const identityName = "ibkit.sm.master"

// How often a standby asks a master for its make, since another program can take its place.
const (
	ownMasterPoll     = 250 * time.Millisecond
	foreignMasterPoll = 5 * time.Second
)

// identity is what a master has shown of its make.
type identity struct {
	master mad.GUID
	ours   bool
}

// IdentityRecord returns the record of the master on a port.
func IdentityRecord(master mad.GUID, prefix mad.SubnetPrefix) mad.ServiceRecord {
	record := mad.ServiceRecord{
		GID: mad.NewGID(prefix, master), PKey: mad.DefaultPKey.Full(), Lease: mad.IndefiniteLease, Name: mad.NewServiceName(identityName),
	}
	// A standby that copies no state reads here the format, that the Store may be behind, and a policy other than its own. So it trusts nothing.
	record.Data8[0], record.Data8[1], record.Data64[0] = 1, 1, 1
	return record
}
