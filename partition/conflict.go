package partition

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/mad"
)

// The causes of a conflict between two partitions.
var (
	ErrExclusive = errors.New("a host can be in only one exclusive partition")
	ErrIndex0    = errors.New("only one partition can have index 0 of a port")
)

// rule is something that only one partition may claim of a host.
type rule struct {
	cause    error
	hostOf   func(mad.GUID) string
	concerns func(*Partition) bool
	claims   func(Seat) bool
}

// claimant is a host, or else a port. The zero value stands for the hosts that no member names.
type claimant struct {
	host string
	port mad.GUID
}

func (c claimant) String() string {
	switch {
	case c.host != "":
		return "host " + textfile.Quote(c.host)
	case c.port != 0:
		return "port " + c.port.String()
	}
	return "every host"
}

func (r rule) check(before, after *Policy) error {
	if !r.overlaps(after) {
		return nil
	}
	conflicts, old := r.conflicts(after, nil), r.conflicts(before, after)
	var texts []string
	for who, keys := range conflicts {
		if slices.ContainsFunc(keys, func(key mad.PKey) bool { return !slices.Contains(old[who], key) }) {
			texts = append(texts, fmt.Sprintf("%v would be in %v and %v", who, after.Partition(keys[0]), after.Partition(keys[1])))
		}
	}
	switch len(texts) {
	case 0:
		return nil
	case 1:
		return fmt.Errorf("%w: %s", r.cause, texts[0])
	}
	return fmt.Errorf("%w: %s, and so would %d more", r.cause, slices.Min(texts), len(texts)-1)
}

// conflicts returns the keys of those that have more than one. It also looks at the ports that another policy names.
func (r rule) conflicts(p, other *Policy) map[claimant][]mad.PKey {
	if p == nil {
		return nil
	}
	index := p.indexOf(r.concerns)
	ports := slices.AppendSeq([]mad.GUID{0}, maps.Keys(index.named))
	if other != nil {
		ports = slices.AppendSeq(ports, maps.Keys(other.indexOf(r.concerns).named))
	}
	claimed := map[claimant][]mad.PKey{}
	for _, port := range ports {
		who := r.claimant(port)
		for _, seat := range index.Seats(port, mad.NodeCA, false) {
			if r.claims(seat) && !slices.Contains(claimed[who], seat.Key) {
				claimed[who] = append(claimed[who], seat.Key)
			}
		}
	}
	maps.DeleteFunc(claimed, func(_ claimant, keys []mad.PKey) bool {
		slices.Sort(keys)
		return len(keys) < 2
	})
	return claimed
}

func (r rule) claimant(port mad.GUID) claimant {
	if r.hostOf != nil {
		if host := r.hostOf(port); host != "" {
			return claimant{host: host}
		}
	}
	return claimant{port: port}
}

// overlaps reports whether two of the partitions concerned may have a member in common. It is quick, since every edit asks.
func (r rule) overlaps(p *Policy) bool {
	var parts []*Partition
	members := 0
	for i := range p.Partitions {
		if part := &p.Partitions[i]; r.concerns(part) {
			parts, members = append(parts, part), members+len(part.Members)
		}
	}
	if len(parts) < 2 {
		return false
	}
	seen := make(map[claimant]*Partition, members)
	for _, part := range parts {
		for _, member := range part.Members {
			who := r.claimant(member.GUID)
			if other := seen[who]; member.Ports.covers(mad.NodeCA) || member.Ports == 0 && other != nil && other != part {
				return true
			}
			seen[who] = part
		}
	}
	return false
}
