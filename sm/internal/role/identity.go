package role

import (
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/isolation"
)

// identityName names the ServiceRecord by which a master shows that it is one of ours. It is in no table.
const identityName = "ibkit.sm.master"

// What the record's Data8 holds. Its Data64 is the digest of the partition policy.
const (
	identityFormat = 0 // index of the record's format, 1
	identityBehind = 1 // index of a flag: the Store may lack something that was acknowledged
	identityAhead  = 2 // index of a flag: the operator has given it a policy that the Store lacks
)

const (
	// ClaimPoll is how often a standby asks a master of our make for its claim.
	ClaimPoll         = 250 * time.Millisecond
	foreignMasterPoll = 5 * time.Second
	// claimLife is for how long a master's word that the Store is up to date holds.
	claimLife = 2 * time.Second
)

// IdentityRecord returns the record in which a master makes its claim.
func IdentityRecord(claim isolation.Claim, prefix mad.SubnetPrefix) mad.ServiceRecord {
	record := mad.ServiceRecord{
		GID: mad.NewGID(prefix, claim.Master), PKey: mad.DefaultPKey.Full(),
		Lease: mad.IndefiniteLease, Name: mad.NewServiceName(identityName), Data64: claim.Policy.Words(),
	}
	record.Data8[identityFormat] = 1
	if claim.Behind {
		record.Data8[identityBehind] = 1
	}
	if claim.Ahead {
		record.Data8[identityAhead] = 1
	}
	return record
}

func claimIn(record *mad.ServiceRecord, master mad.GUID) *isolation.Claim {
	return &isolation.Claim{
		Master: master, Ours: true, Policy: isolation.DigestFromWords(record.Data64), At: time.Now(),
		Ahead: record.Data8[identityAhead] != 0, Behind: record.Data8[identityBehind] != 0,
	}
}
