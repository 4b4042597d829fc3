package sm

import "github.com/ibkit/ibkit/mad"

// Group is a multicast group.
type Group struct {
	// Record holds the group's MGID, MLID and parameters. It names no port.
	Record mad.MCMemberRecord
	// Permanent is set if the partition policy defines the group.
	Permanent bool
	Members   []GroupMember
}

// GroupMember is one membership of a [Group].
type GroupMember struct {
	// GUID is Port, or one of its aliases.
	GUID, Port mad.GUID
	State      mad.JoinState
	// Proxy is set if another port asked for the membership.
	Proxy bool
}
