package partition

import (
	"slices"

	"github.com/ibkit/ibkit/mad"
)

// grant is what one partition gives one port. Zero is nothing.
type grant uint8

const (
	grantLimited grant = 1 << iota
	grantFull
	grantIndex0
)

// resolver works out a partition's grants in time that depends on its members, not on the fabric.
type resolver struct {
	plan      *Plan
	allowBoth bool
	grants    []grant // by port
	granted   []int   // the ports whose grant is not zero
}

func (r *resolver) resolve(part *Partition) {
	for _, port := range r.granted {
		r.grants[port] = 0
	}
	r.granted = r.granted[:0]
	if part.isDefault() {
		r.apply(Member{Ports: All})
	}
	// Only the last entry with each keyword counts, and each costs a pass over the ports.
	var last [Self + 1]int
	for i, member := range part.Members {
		last[member.Ports] = i
	}
	for i, member := range part.Members {
		if member.Ports == 0 || last[member.Ports] == i {
			r.apply(member)
		}
	}
	if self, known := r.plan.ports[r.plan.self]; known && part.isDefault() && r.grants[self]&grantFull == 0 {
		r.grants[self] ^= grantLimited | grantFull
	}
}

func (r *resolver) apply(member Member) {
	g := grantFull
	if member.Membership == Limited {
		g = grantLimited
	} else if member.Membership == Both && r.allowBoth {
		g |= grantLimited
	}
	if member.Index0 {
		g |= grantIndex0
	}
	if member.Ports == Self {
		member = Member{GUID: r.plan.self}
	}
	if member.Ports == 0 {
		if port, known := r.plan.ports[member.GUID]; known {
			r.set(port, g)
		}
		return
	}
	for port, kind := range r.plan.kinds {
		if member.Ports.covers(kind) {
			r.set(port, g)
		}
	}
}

func (r *resolver) set(port int, g grant) {
	if r.grants[port] == 0 {
		r.granted = append(r.granted, port)
	}
	r.grants[port] = g
}

// assignKeys fills p.starts and p.keys: one pass counts and one writes. Where
// several partitions claim a port's index 0, the last in fileOrder has it.
func (p *Plan) assignKeys(fileOrder []int, allowBoth bool) {
	count := len(p.kinds)
	r := resolver{plan: p, allowBoth: allowBoth, grants: make([]grant, count), granted: make([]int, 0, count)}
	first := slices.Repeat([]mad.PKey{mad.DefaultPKey}, count)
	claim := make([]int, count)
	p.starts = make([]int, count+1)
	for i := range p.partitions {
		r.resolve(&p.partitions[i])
		for _, port := range r.granted {
			g := r.grants[port]
			p.starts[port+1] += int(g&grantLimited + g&grantFull/grantFull)
			if g&grantIndex0 != 0 && fileOrder[i] >= claim[port] {
				first[port], claim[port] = p.partitions[i].Key, fileOrder[i]
			}
		}
	}
	next := claim
	for port := range count {
		p.starts[port+1] += p.starts[port]
		next[port] = p.starts[port] + 1
	}
	p.keys = make([]mad.PKey, p.starts[count])
	for i := range p.partitions {
		r.resolve(&p.partitions[i])
		limited := p.partitions[i].Key
		for _, port := range r.granted {
			g, key := r.grants[port], limited
			if g&grantFull != 0 {
				key = limited.Full()
				if g&grantLimited != 0 {
					p.keys[next[port]] = limited
					next[port]++
				}
			}
			if first[port] == limited {
				p.keys[p.starts[port]] = key
			} else {
				p.keys[next[port]] = key
				next[port]++
			}
		}
	}
}
