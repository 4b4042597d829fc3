package sm

import (
	"time"

	"github.com/ibkit/ibkit/mad"
)

// Stats counts what a [Manager] has done since it started.
type Stats struct {
	// Stage says what the manager is doing, for a progress line. It is empty while it rests.
	Stage string
	// Packets counts all that the port has sent, and Sets the changes that were asked of devices.
	Packets, Sets uint64
	RoleChanges   uint64
	Traps         uint64
	// KeyViolations counts the traps for a bad M_Key, P_Key or Q_Key, and Overwrites the findings that something else has changed a table.
	KeyViolations, Overwrites uint64
	// Passes times each way from a change to the Snapshot that shows it dealt with. Routing times the computing and verifying of routes.
	Passes, Routing Timing
	// StoreLag is how long the oldest change that the Store lacks has waited.
	StoreLag time.Duration
	SA       SAStats
}

// Timing sums up the runs of a task.
type Timing struct {
	Count       uint64
	Last, Total time.Duration
}

// SAStats counts the work of subnet administration.
type SAStats struct {
	// Answers has an entry for each attribute and status that has occurred.
	Answers []SAAnswers
	// Dropped counts the requests that got no reply.
	Dropped uint64
	// Reports counts those that a subscriber acknowledged, and ReportsLost those that were given up.
	Reports, ReportsLost uint64
	// Replies counts those sent, and ReplyTime sums the time from taking up each request to its reply.
	Replies   uint64
	ReplyTime time.Duration
	// RepliesWithin is a cumulative histogram of that time.
	RepliesWithin map[time.Duration]uint64
}

// SAAnswers counts the answers of one kind.
type SAAnswers struct {
	// Attribute is 0 for all that are not served.
	Attribute mad.AttributeID
	Status    mad.Status
	Count     uint64
}
