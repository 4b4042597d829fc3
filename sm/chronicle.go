package sm

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm/internal/history"
	"github.com/ibkit/ibkit/sm/internal/inventory"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/topology"
)

// The most that an event in the history lists. It is found by all its hosts and partitions all the same.
const (
	recordedLinks   = 256
	recordedEntries = 2048 // hosts, and apart from them the partitions with their members
	recordedMessage = 4096
)

// chronicle tells whom each event concerns, and keeps the history and the inventory. It is safe for concurrent use.
type chronicle struct {
	log     *history.Log
	tracker inventory.Tracker
	names   func() *topology.NameMap
	members memo[*partition.Policy, *partition.Index]
}

// memo holds what was last worked out from something that never changes.
type memo[K comparable, V any] struct {
	last atomic.Pointer[memoEntry[K, V]]
}

type memoEntry[K comparable, V any] struct {
	from  K
	value V
}

func (m *memo[K, V]) of(from K, work func(K) V) V {
	last := m.last.Load()
	if last == nil || last.from != from {
		last = &memoEntry[K, V]{from, work(from)}
		m.last.Store(last)
	}
	return last.value
}

func (c *chronicle) index(s *Snapshot) *partition.Index {
	return c.members.of(s.Partitions(), (*partition.Policy).Index)
}

// describe returns an event as users see it, without its Sequence and its ID.
func (c *chronicle) describe(from *status.Event, s *Snapshot) Event {
	event := Event{
		Time: cmp.Or(from.Time, time.Now()), Kind: EventKind(from.Kind), Message: withNames(from.Message, *c.names()), Manager: s.self, Role: s.role,
		Node: from.Where.Node, Port: from.Where.Number, Policy: exportedChange(from.Policy),
	}
	known := c.tracker.Latest()
	concerned := concerned{known: known, hosts: map[string]bool{}, partitions: map[mad.PKey]bool{}}
	if from.Actor != "" {
		event.Actors = []string{from.Actor}
	}
	if from.Policy != nil {
		event.Actors = from.Policy.Actors
		concerned.addChange(from.Policy)
	}
	links := from.Links
	if node := known.Node(from.Where.Node); node != nil && links == nil {
		concerned.hosts[node.Host] = true
		links = rememberedLink(known, node, from.Where.Number)
	}
	for _, link := range links {
		exported := exportedLink(link.Named(*c.names()), known)
		event.Links = append(event.Links, exported)
		for _, end := range exported.Ends {
			if end.GUID != 0 {
				concerned.addEnd(end, c.index(s))
			}
		}
	}
	delete(concerned.hosts, "")
	event.Hosts, event.Partitions = slices.Sorted(maps.Keys(concerned.hosts)), slices.Sorted(maps.Keys(concerned.partitions))
	return event
}

// nodeInText matches what [topology.Node.String] gives.
var nodeInText = regexp.MustCompile(`"(?:[^"\\]|\\.)*" \(0x[0-9a-f]{16}\)`)

// withNames puts the names of a map in the place of the descriptions in a message.
func withNames(message string, names topology.NameMap) string {
	if len(names) == 0 {
		return message
	}
	return nodeInText.ReplaceAllStringFunc(message, func(node string) string {
		guid, _ := mad.ParseGUID(node[strings.LastIndexByte(node, '(')+1 : len(node)-1]) // 0 has no name
		if names[guid] == "" {
			return node
		}
		return fmt.Sprintf("%q (%v)", names[guid], guid)
	})
}

// concerned collects the hosts and the partitions of an event.
type concerned struct {
	known      *inventory.Inventory
	hosts      map[string]bool
	partitions map[mad.PKey]bool
}

func (c *concerned) addChange(change *status.PolicyChange) {
	for _, part := range change.Partitions {
		c.partitions[part.Key] = true
		for _, member := range slices.Concat(part.Written, part.Dropped) {
			if node := c.known.ByPort(member.GUID); node != nil {
				c.hosts[node.Host] = true
			}
		}
	}
}

func (c *concerned) addEnd(end LinkEnd, members *partition.Index) {
	c.hosts[end.Host] = true
	for _, seat := range members.Seats(end.GUID, end.Type, false) {
		if seat.Key != mad.DefaultPKey {
			c.partitions[seat.Key] = true
		}
	}
}

// record adds an event to the history, and returns its ID.
func (c *chronicle) record(event Event) EventID {
	switch {
	case event.Policy != nil:
		return EventID(c.log.Fulfil(event.Policy.Revision, recordOf(event)))
	case len(event.Actors) > 0 || slices.Contains(changeKinds, event.Kind):
		return EventID(c.log.Append(history.Changes, recordOf(event)))
	}
	return EventID(c.log.Append(history.Observations, recordOf(event)))
}

// changeKinds are those of what somebody has done, as against what has happened to the fabric.
var changeKinds = []EventKind{EventDrained, EventPortDisabled, EventPortEnabled}

// tag is one thing that an event is found by. No tag holds another.
func tag(sort rune, text string) []byte { return fmt.Appendf(nil, "%c%s\n", sort, text) }

// The sorts of tag, which occur in no kind, host or key.
const (
	tagKind      = '?'
	tagHost      = '@'
	tagPartition = '#'
)

func recordOf(event Event) history.Record {
	record := history.Record{Time: event.Time, Tags: tag(tagKind, string(event.Kind))}
	for _, key := range event.Partitions {
		record.Tags = append(record.Tags, tag(tagPartition, key.String())...)
	}
	for _, host := range event.Hosts {
		if len(record.Tags) < history.MaxRecord/2 {
			record.Tags = append(record.Tags, tag(tagHost, host)...)
		}
	}
	event.Sequence = 0
	if len(event.Message) > recordedMessage {
		event.Message = strings.ToValidUTF8(event.Message[:recordedMessage], "")
	}
	for links, entries := recordedLinks, recordedEntries; entries > 0; links, entries = links/2, entries/2 {
		record.Data, _ = json.Marshal(shortened(event, links, entries)) // which always encodes
		if len(record.Data) <= history.MaxRecord/2 {
			break
		}
	}
	return record
}

// shortened returns an event with no more than so many links and entries. It modifies nothing that the event points to.
func shortened(event Event, links, entries int) Event {
	event.Links, event.Actors = cut(event.Links, links, &event), cut(event.Actors, links, &event)
	event.Hosts, event.Partitions = cut(event.Hosts, entries, &event), cut(event.Partitions, entries, &event)
	if event.Policy == nil {
		return event
	}
	change := *event.Policy
	change.Actors, change.Partitions = event.Actors, slices.Clone(cut(change.Partitions, entries, &event))
	for i := range change.Partitions {
		part := &change.Partitions[i]
		for _, members := range [...]*[]string{&part.Written, &part.Dropped} {
			*members = cut(*members, entries, &event)
			entries -= len(*members)
		}
	}
	event.Policy = &change
	return event
}

func cut[T any](list []T, most int, of *Event) []T {
	of.Shortened = of.Shortened || len(list) > most
	return list[:min(len(list), most)]
}
