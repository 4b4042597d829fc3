package saserver

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/ibkit/ibkit/mad"
)

type serviceID struct {
	id  mad.ServiceID
	gid mad.GID
	key mad.PKey
}

func identifyService(r *mad.ServiceRecord) serviceID { return serviceID{r.ID, r.GID, r.PKey} }

func compareServices(a, b serviceID) int {
	return cmp.Or(cmp.Compare(a.id, b.id), compareGIDs(a.gid, b.gid), cmp.Compare(a.key, b.key))
}

// service is a registered ServiceRecord.
type service struct {
	// record has the whole lease, and not what is left of it.
	record mad.ServiceRecord
	// owner is the port that registered the service.
	owner  mad.GUID
	expiry time.Time
	// timer is nil if the lease is indefinite.
	timer *time.Timer
}

func (s *service) stop() {
	if s.timer != nil {
		s.timer.Stop()
	}
}

// serviceTable holds the registered services.
type serviceTable struct {
	hosts  *hostTable
	timers *timers
	byID   map[serviceID]*service
}

// put registers a record, in place of any with the same identity, and starts its lease.
func (t *serviceTable) put(record mad.ServiceRecord, owner mad.GUID) *service {
	id := identifyService(&record)
	entry := t.byID[id]
	// A mere renewal is not worth storing: a successor starts every lease afresh.
	if entry == nil || entry.record != record || entry.owner != owner {
		if entry != nil {
			t.remove(entry)
		}
		entry = &service{record: record, owner: owner}
		t.byID[id] = entry
		t.hosts.edit(owner, func(h *host) { h.services = append(h.services, entry) })
	}
	entry.stop()
	if record.Lease != mad.IndefiniteLease {
		lease := time.Duration(record.Lease) * time.Second
		entry.expiry = time.Now().Add(lease)
		entry.timer = t.timers.after(lease, func() {
			if t.byID[id] == entry && !time.Now().Before(entry.expiry) {
				t.remove(entry)
			}
		})
	}
	return entry
}

func (t *serviceTable) remove(entry *service) {
	entry.stop()
	delete(t.byID, identifyService(&entry.record))
	t.hosts.edit(entry.owner, func(h *host) {
		h.services = slices.DeleteFunc(h.services, func(other *service) bool { return other == entry })
	})
}

// serviceQuery is a request that registers, deletes or lists services.
type serviceQuery struct{ *query }

// asksIdentity reports whether the request is a Get of the manager's own record.
func (q serviceQuery) asksIdentity() bool {
	var want mad.ServiceRecord
	identity := q.config.Identity
	return identity != nil && q.header.Method == mad.MethodGet && q.has(mad.ServiceMaskName) &&
		want.Decode(q.data) == nil && want.Name == identity().Name
}

func (q serviceQuery) changeService() mad.Status {
	var want mad.ServiceRecord
	if want.Decode(q.data) != nil || !q.isInPartition(&want) {
		return mad.StatusInvalidRequest
	}
	old := q.services.byID[identifyService(&want)]
	if q.header.Method == mad.MethodDelete {
		switch {
		case old == nil || !q.seesService(old):
			return mad.StatusNoRecords
		case !q.mayReplace(old, &want):
			return mad.StatusRequestDenied
		}
		q.services.remove(old)
		q.addService(old)
		return mad.StatusOK
	}
	h := q.hosts.find(q.requester.guid)
	switch {
	case !q.has(mad.ServiceMaskID | mad.ServiceMaskGID):
		return mad.StatusInvalidRequest
	case !q.knowsKey(want.Name, want.Key), q.config.Identity != nil && want.Name == q.config.Identity().Name,
		!q.mayActForOthers() && !q.isOwn(want.GID), old != nil && (!q.seesService(old) || !q.mayReplace(old, &want)):
		return mad.StatusRequestDenied
	case (old == nil || old.owner != q.requester.guid) && h != nil && len(h.services) >= q.config.Limits.Services:
		return mad.StatusNoResources
	case !q.has(mad.ServiceMaskLease):
		want.Lease = mad.IndefiniteLease
	}
	q.addService(q.services.put(want, q.requester.guid))
	return mad.StatusOK
}

// isInPartition reports whether the requester may speak of the record's port and partition.
func (q serviceQuery) isInPartition(r *mad.ServiceRecord) bool {
	port := q.aliases.resolveLocked(q.view, r.GID.GUID())
	if r.GID.IsMulticast() {
		port = nil
	}
	switch {
	case port != nil && !q.view.sees(q.requester, port):
		return false
	case !r.PKey.IsValid():
		return true
	case port == nil:
		named := q.has(mad.ServiceMaskGID|mad.ServiceMaskPKey) && !r.GID.IsMulticast()
		return !named && q.view.holds(q.requester, r.PKey)
	}
	return q.view.holds(q.requester, r.PKey) && q.view.holds(port, r.PKey)
}

// knowsKey reports whether key is the one that the configuration asks for name, if any.
func (q serviceQuery) knowsKey(name mad.ServiceName, key mad.ServiceKey) bool {
	required, ok := q.config.ServiceKeys[name.String()]
	return !ok || key == required
}

// isOwn reports whether a GID is the requester's, or that of one of its aliases.
func (q serviceQuery) isOwn(gid mad.GID) bool {
	return !gid.IsMulticast() && q.aliases.resolveLocked(q.view, gid.GUID()) == q.requester
}

// mayReplace keeps a record from all but its owner, its key's holders and trusted requesters. One that
// has no key is also open to the port that it names, and to all unless the policy separates hosts.
func (q serviceQuery) mayReplace(old *service, want *mad.ServiceRecord) bool {
	open := old.record.Key == want.Key
	if old.record.Key == (mad.ServiceKey{}) {
		open = q.mayActForOthers() || q.isOwn(old.record.GID)
	}
	return q.knowsKey(old.record.Name, want.Key) && (open || old.owner == q.requester.guid || q.trusted)
}

func (q serviceQuery) seesService(entry *service) bool {
	key := entry.record.PKey
	return q.view.sees(q.requester, q.view.byGUID[entry.owner]) && (!key.IsValid() || q.view.holds(q.requester, key))
}

func (q serviceQuery) addService(entry *service) {
	record := entry.record
	if entry.timer != nil {
		record.Lease = uint32((max(time.Until(entry.expiry), 0) + time.Second - 1) / time.Second)
	}
	if !q.trusted {
		record.Key = mad.ServiceKey{}
	}
	q.add(&record)
}

func (q serviceQuery) listServices() mad.Status {
	want := decoded[mad.ServiceRecord](q.query)
	q.mu.RLock()
	defer q.mu.RUnlock()
	var ids []serviceID
	if q.has(mad.ServiceMaskID | mad.ServiceMaskGID | mad.ServiceMaskPKey) {
		ids = append(ids, identifyService(want))
	} else {
		q.spend(len(q.services.byID))
		if !q.done() {
			ids = slices.SortedFunc(maps.Keys(q.services.byID), compareServices)
		}
	}
	for _, id := range ids {
		if entry := q.services.byID[id]; entry != nil && q.seesService(entry) && (!q.has(mad.ServiceMaskKey) || want.Key == entry.record.Key) {
			q.addService(entry)
		}
	}
	return mad.StatusOK
}
