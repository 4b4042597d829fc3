package saserver

import (
	"cmp"
	"log/slog"
	"time"

	"github.com/ibkit/ibkit/mad"
)

// Config sets up a [Server]. The zero value works.
type Config struct {
	// SAKey makes a request trusted. If it is zero, none is.
	SAKey mad.Key
	// CurrentKey, if set, returns the SA_Key in place of SAKey, for one that changes.
	CurrentKey func() mad.Key
	// Limits bounds what one requester can take.
	Limits Limits
	// ServiceKeys lists the service names that only the holder of a key may register or delete.
	ServiceKeys map[string]mad.ServiceKey
	// ShareSolicitedNodeMLIDs gives all IPv6 solicited-node groups of a partition one MLID.
	ShareSolicitedNodeMLIDs bool
	// Identity answers any Get of a ServiceRecord with its name. It is in no table, and cannot be registered.
	// It is called under the server's lock, so it must take none.
	Identity func() mad.ServiceRecord
	// HoldReplies keeps back the reply to a change until [Server.Release].
	HoldReplies bool
	// Entitled, if set, is asked before each change. While it says no, there is no answer.
	Entitled func() bool
	// Grace is how long inherited MLIDs stay reserved, and how long restored state
	// waits for its port to be seen. The default is 30 s.
	Grace time.Duration
	// Running lists multicast groups as the previous master has them. A group whose MTU or
	// rate the partition policy does not set keeps the one that it has here.
	Running []mad.MCMemberRecord
	// Counters may be shared by successive servers.
	Counters *Counters
	// Logger is told why joins are refused. Nil logs nothing.
	Logger *slog.Logger
}

// Limits bounds what one requester can take. Zero means the default.
type Limits struct {
	// AnswerBytes bounds one answer, and with it the search for one. The default is 128 MiB.
	AnswerBytes int
	// Tables bounds the requests for long answers that wait at once. The default is 64.
	Tables int
	// Groups bounds the groups created. The default is 1,024, or a quarter of the switches' MLIDs if that is less.
	Groups int
	// Memberships bounds the joins, those for other ports too. The default is 16,384.
	Memberships int
	// Services bounds the service records. The default is 1,024.
	Services int
	// Subscriptions bounds the subscriptions. The default is 256.
	Subscriptions int
}

func (c Config) withDefaults() Config {
	l := &c.Limits
	l.AnswerBytes, l.Tables = cmp.Or(l.AnswerBytes, 128<<20), cmp.Or(l.Tables, 64)
	l.Memberships = cmp.Or(l.Memberships, 16384)
	l.Services, l.Subscriptions = cmp.Or(l.Services, 1024), cmp.Or(l.Subscriptions, 256)
	c.Grace = cmp.Or(c.Grace, 30*time.Second)
	if key := c.SAKey; c.CurrentKey == nil {
		c.CurrentKey = func() mad.Key { return key }
	}
	if c.Counters == nil {
		c.Counters = new(Counters)
	}
	if c.Logger == nil {
		c.Logger = slog.New(slog.DiscardHandler)
	}
	return c
}

// groups returns how many groups a requester may create, where top is the highest usable MLID.
func (l *Limits) groups(top mad.LID) int {
	return cmp.Or(l.Groups, min(1024, int(top-mad.MinMulticastLID)/4+1))
}
