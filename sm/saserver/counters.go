package saserver

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/ibkit/ibkit/mad"
)

// countedStatuses holds every status that is sent.
var countedStatuses = [...]mad.Status{
	mad.StatusOK, mad.StatusNoRecords, mad.StatusInvalidRequest, mad.StatusNoResources, mad.StatusTooManyRecords,
	mad.StatusInvalidGID, mad.StatusInsufficientComponents, mad.StatusRequestDenied,
	mad.StatusBadVersion, mad.StatusUnsupportedMethod, mad.StatusUnsupportedAttribute,
}

// countedAttributes keeps a requester from making up labels: those not listed count as the last.
var countedAttributes = [...]mad.AttributeID{
	mad.AttrPathRecord, mad.AttrMCMemberRecord, mad.AttrClassPortInfo, mad.AttrNodeRecord, mad.AttrPortInfoRecord,
	mad.AttrServiceRecord, mad.AttrInformInfo, mad.AttrInformInfoRecord, mad.AttrGUIDInfoRecord, mad.AttrMultiPathRecord,
	mad.AttrSwitchInfoRecord, mad.AttrLinkRecord, mad.AttrSMInfoRecord, mad.AttrLFTRecord, mad.AttrMFTRecord,
	mad.AttrPKeyTableRecord, mad.AttrSLToVLRecord, mad.AttrVLArbitrationRecord, 0,
}

var latencyBounds = [...]time.Duration{
	10 * time.Microsecond, 30 * time.Microsecond, 100 * time.Microsecond, 300 * time.Microsecond,
	time.Millisecond, 3 * time.Millisecond, 10 * time.Millisecond, 30 * time.Millisecond,
	100 * time.Millisecond, 300 * time.Millisecond, time.Second, 3 * time.Second,
}

// Counters counts what servers do. The zero value is ready for use.
type Counters struct {
	answers                       [len(countedAttributes)][len(countedStatuses)]atomic.Uint64
	latencies                     [len(latencyBounds) + 1]atomic.Uint64
	latencySum                    atomic.Int64
	dropped, reports, reportsLost atomic.Uint64
}

// Counts is a reading of [Counters].
type Counts struct {
	// Answers has an entry for each attribute and status that has occurred.
	Answers []AnswerCount
	// Dropped counts the requests that got no reply: see [Server.Answer].
	Dropped uint64
	// Reports counts those that a subscriber acknowledged, and ReportsLost those that were given up.
	Reports, ReportsLost uint64
	// Latency is the time from taking up a request to sending its reply, as a cumulative histogram.
	Latency      []LatencyCount
	LatencySum   time.Duration
	LatencyTotal uint64
}

// AnswerCount counts the answers of one kind.
type AnswerCount struct {
	// Attribute is 0 for all that are not served.
	Attribute mad.AttributeID
	Status    mad.Status
	Count     uint64
}

// LatencyCount counts the replies that took at most a given time.
type LatencyCount struct {
	AtMost time.Duration
	Count  uint64
}

func (c *Counters) count(attribute mad.AttributeID, status mad.Status) {
	row := slices.Index(countedAttributes[:], attribute)
	if row < 0 {
		row = len(countedAttributes) - 1
	}
	if column := slices.Index(countedStatuses[:], status); column >= 0 {
		c.answers[row][column].Add(1)
	}
}

func (c *Counters) observe(latency time.Duration) {
	bucket, _ := slices.BinarySearch(latencyBounds[:], latency)
	c.latencies[bucket].Add(1)
	c.latencySum.Add(int64(latency))
}

// Snapshot reads the counters.
func (c *Counters) Snapshot() Counts {
	counts := Counts{
		Dropped: c.dropped.Load(), Reports: c.reports.Load(), ReportsLost: c.reportsLost.Load(),
		LatencySum: time.Duration(c.latencySum.Load()),
	}
	for row, attribute := range countedAttributes {
		for column, status := range countedStatuses {
			if n := c.answers[row][column].Load(); n > 0 {
				counts.Answers = append(counts.Answers, AnswerCount{attribute, status, n})
			}
		}
	}
	for i := range c.latencies {
		counts.LatencyTotal += c.latencies[i].Load()
		if i < len(latencyBounds) {
			counts.Latency = append(counts.Latency, LatencyCount{latencyBounds[i], counts.LatencyTotal})
		}
	}
	return counts
}
