package api

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
)

// partitionRoutes read and change one partition at a time.
type partitionRoutes struct{ *backend }

func (h partitionRoutes) policy() (*partition.Policy, error) {
	if policy := h.manager.Snapshot().Partitions(); policy != nil {
		return policy, nil
	}
	return nil, unavailable.errorf("the partition policy has not been loaded yet")
}

func (h partitionRoutes) partitions(w http.ResponseWriter, r *http.Request) error {
	policy, err := h.policy()
	if err != nil {
		return err
	}
	var name string
	if err := optional(r, "name", &name, asText); err != nil {
		return err
	}
	parts := slices.DeleteFunc(slices.Clone(policy.Partitions), func(p partition.Partition) bool {
		return !strings.Contains(strings.ToLower(p.Name), strings.ToLower(name))
	})
	key := func(_ int, p partition.Partition) string { return p.Key.Base().String() }
	return replyPage(w, r, parts, key, func(p partition.Partition) partitionSummary {
		return partitionSummary{settingsOf(&p), len(p.Members)}
	})
}

// parseKey refuses bare digits, which some tools read as decimal and others as hexadecimal.
func parseKey(text string) (mad.PKey, error) {
	if !strings.HasPrefix(strings.ToLower(text), "0x") {
		return 0, errors.New("write the key in hexadecimal, such as 0x0010")
	}
	key, err := mad.ParsePKey(text)
	if err == nil && !key.IsValid() {
		err = errors.New("the key must be from 0x0001 to 0x7fff")
	}
	return key, err
}

func noPartition(key mad.PKey) error { return notFound.errorf("there is no partition %v", key.Base()) }

// named returns the partition that the path names, and sets its entity tag.
func (h partitionRoutes) named(w http.ResponseWriter, r *http.Request) (*partition.Partition, error) {
	key, err := parameter(r, "key", parseKey)
	if err != nil {
		return nil, err
	}
	policy, err := h.policy()
	if err != nil {
		return nil, err
	}
	p := policy.Partition(key)
	if p == nil {
		return nil, noPartition(key)
	}
	w.Header().Set("ETag", entityTag(p))
	return p, nil
}

func (h partitionRoutes) partition(w http.ResponseWriter, r *http.Request) error {
	p, err := h.named(w, r)
	if err != nil {
		return err
	}
	return reply(w, http.StatusOK, viewPartition(p))
}

func (h partitionRoutes) members(w http.ResponseWriter, r *http.Request) error {
	p, err := h.named(w, r)
	if err != nil {
		return err
	}
	latest := map[portName]partition.Member{}
	for _, member := range p.Members {
		latest[nameOf(member)] = member
	}
	key := func(_ int, m partition.Member) string { return nameOf(m).String() }
	return replyPage(w, r, slices.Collect(maps.Values(latest)), key, viewMember)
}

func (h partitionRoutes) putPartition(w http.ResponseWriter, r *http.Request) error {
	view, err := readBody[partitionView](r)
	if err == nil {
		err = view.check(view.MTU, view.Rate)
	}
	if err != nil {
		return err
	}
	return h.edit(w, r, func(policy *partition.Policy, key mad.PKey) error {
		if view.Key != 0 && view.Key.Base() != key {
			return invalid.errorf("the body has the key %v, and the path %v", view.Key, key)
		}
		wanted, old := view.partition(), policy.Partition(key)
		wanted.Key = key
		switch {
		case old == nil:
			policy.Partitions = append(policy.Partitions, wanted)
		case r.Header.Get("If-Match") != "":
			*old = wanted
		case entityTag(old) != entityTag(&wanted): // else it is a retry, which only waits for the ports
			return needsCondition.errorf("partition %v exists: to replace it, send its ETag as If-Match", old)
		}
		return nil
	})
}

func (h partitionRoutes) deletePartition(w http.ResponseWriter, r *http.Request) error {
	return h.edit(w, r, func(policy *partition.Policy, key mad.PKey) error {
		if old := policy.Partition(key); old != nil && r.Header.Get("If-Match") == "" {
			return needsCondition.errorf("to delete partition %v, send its ETag or * as If-Match", old)
		}
		return policy.Remove(key)
	})
}

func (h partitionRoutes) putMember(w http.ResponseWriter, r *http.Request) error {
	port, err := parameter(r, "port", parsePortName)
	if err != nil {
		return err
	}
	view, err := readBody[memberView](r)
	if err != nil {
		return err
	}
	if view.Port != (portName{}) && view.Port != port {
		return invalid.errorf("the body has the port %v, and the path %v", view.Port, port)
	}
	view.Port = port
	return h.edit(w, r, func(policy *partition.Policy, key mad.PKey) error {
		if policy.Partition(key) == nil {
			return noPartition(key)
		}
		if err := policy.AddMember(key, view.member()); err != nil {
			return invalid.errorf("%v", err)
		}
		return nil
	})
}

func (h partitionRoutes) deleteMember(w http.ResponseWriter, r *http.Request) error {
	port, err := parameter(r, "port", parsePortName)
	if err != nil {
		return err
	}
	return h.edit(w, r, func(policy *partition.Policy, key mad.PKey) error {
		switch p := policy.Partition(key); {
		case p == nil:
			return noPartition(key)
		case port.keyword != 0:
			p.Members = slices.DeleteFunc(p.Members, func(m partition.Member) bool { return m.Ports == port.keyword })
		default:
			if err := policy.RemoveMember(key, port.guid); err != nil {
				return conflict.errorf("%v", err)
			}
		}
		return nil
	})
}

// edit changes the partition that the path names, and answers once the ports hold the change.
// The request's conditions are checked within the manager's transaction.
func (h partitionRoutes) edit(w http.ResponseWriter, r *http.Request, change func(*partition.Policy, mad.PKey) error) error {
	key, err := parameter(r, "key", parseKey)
	if err != nil {
		return err
	}
	type result struct {
		status int
		after  *partition.Partition
	}
	var edited atomic.Pointer[result] // since a timeout can overtake the transaction
	err = h.wait(r, func(ctx context.Context) error {
		return h.manager.UpdatePartitions(ctx, func(policy *partition.Policy) error {
			status, before := http.StatusOK, policy.Partition(key)
			if before == nil {
				status = http.StatusCreated
			}
			if err := checkConditions(r.Header, before); err != nil {
				return err
			}
			if err := change(policy, key.Base()); err != nil {
				return err
			}
			own := &partition.Policy{}
			if after := policy.Partition(key); after != nil {
				own.Partitions = []partition.Partition{*after}
			}
			if err := own.Validate(); err != nil {
				return invalid.errorf("%v", err)
			}
			edited.Store(&result{status, own.Clone().Partition(key)})
			return nil
		})
	})
	done := edited.Load()
	if done == nil {
		return err
	}
	if done.after == nil {
		return conclude(w, done.status, nil, err)
	}
	w.Header().Set("ETag", entityTag(done.after))
	return conclude(w, done.status, h.absent(done.after), err)
}

func checkConditions(header http.Header, p *partition.Partition) error {
	matches := func(name string) bool {
		if p == nil {
			return false
		}
		// The quotes are optional, since shells eat them.
		tag := strings.Trim(entityTag(p), `"`)
		return slices.ContainsFunc(strings.Split(strings.Join(header.Values(name), ","), ","), func(given string) bool {
			given = strings.Trim(given, `" `)
			return given == "*" || given == tag
		})
	}
	switch {
	case len(header.Values("If-Match")) > 0 && !matches("If-Match"):
		return changed.errorf("the partition has changed or gone since it was read: read it again")
	case len(header.Values("If-None-Match")) > 0 && matches("If-None-Match"):
		return changed.errorf("partition %v exists", p)
	}
	return nil
}
