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
	record mad.ServiceRecord // with the whole lease
	owner  mad.GUID          // the port that registered it
	expiry time.Time
	timer  *time.Timer // nil for an indefinite lease
}

func (s *service) stop() {
	if s.timer != nil {
		s.timer.Stop()
	}
}

// putService registers a record, in place of any with the same identity, and starts its lease.
func (s *Server) putService(record mad.ServiceRecord, owner mad.GUID) *service {
	id := identifyService(&record)
	entry := s.services[id]
	// A mere renewal is not worth storing: a successor starts every lease afresh.
	if entry == nil || entry.record != record || entry.owner != owner {
		if entry != nil {
			s.removeService(entry)
		}
		entry = &service{record: record, owner: owner}
		s.services[id] = entry
		s.editHost(owner, func(h *host) { h.services = append(h.services, entry) })
	}
	if entry.stop(); record.Lease != mad.IndefiniteLease {
		lease := time.Duration(record.Lease) * time.Second
		entry.expiry = time.Now().Add(lease)
		entry.timer = s.after(lease, func() {
			if s.services[id] == entry && !time.Now().Before(entry.expiry) {
				s.removeService(entry)
			}
		})
	}
	return entry
}

func (s *Server) removeService(entry *service) {
	entry.stop()
	delete(s.services, identifyService(&entry.record))
	s.editHost(entry.owner, func(h *host) {
		h.services = slices.DeleteFunc(h.services, func(other *service) bool { return other == entry })
	})
}

// identify answers a Get of the manager's own record, and reports whether the request was one.
func (q *query) identify() bool {
	var want mad.ServiceRecord
	identity := q.config.Identity
	if identity == nil || q.header.Method != mad.MethodGet || !q.has(mad.ServiceMaskName) ||
		want.Decode(q.data) != nil || want.Name != identity().Name {
		return false
	}
	q.add(new(identity()))
	return true
}

func (q *query) changeService() mad.Status {
	var want mad.ServiceRecord
	if want.Decode(q.data) != nil || !q.isInPartition(&want) {
		return mad.StatusInvalidRequest
	}
	old := q.services[identifyService(&want)]
	if q.header.Method == mad.MethodDelete {
		switch {
		case old == nil || !q.seesService(old):
			return mad.StatusNoRecords
		case !q.mayReplace(old, &want):
			return mad.StatusRequestDenied
		}
		q.removeService(old)
		q.addService(old)
		return mad.StatusOK
	}
	h := q.findHost(q.requester.guid)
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
	q.addService(q.putService(want, q.requester.guid))
	return mad.StatusOK
}

// isInPartition reports whether the requester may speak of the record's port and partition.
func (q *query) isInPartition(r *mad.ServiceRecord) bool {
	port := q.resolveLocked(q.view, r.GID.GUID())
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
func (q *query) knowsKey(name mad.ServiceName, key mad.ServiceKey) bool {
	required, ok := q.config.ServiceKeys[name.String()]
	return !ok || key == required
}

// isOwn reports whether a GID is the requester's, or that of one of its aliases.
func (q *query) isOwn(gid mad.GID) bool {
	return !gid.IsMulticast() && q.resolveLocked(q.view, gid.GUID()) == q.requester
}

// mayReplace keeps a record from all but its owner, its key's holders and trusted requesters. One that
// has no key is also open to the port that it names, and to all unless the policy separates hosts.
func (q *query) mayReplace(old *service, want *mad.ServiceRecord) bool {
	open := old.record.Key == want.Key
	if old.record.Key == (mad.ServiceKey{}) {
		open = q.mayActForOthers() || q.isOwn(old.record.GID)
	}
	return q.knowsKey(old.record.Name, want.Key) && (open || old.owner == q.requester.guid || q.trusted)
}

func (q *query) seesService(entry *service) bool {
	key := entry.record.PKey
	return q.view.sees(q.requester, q.view.byGUID[entry.owner]) && (!key.IsValid() || q.view.holds(q.requester, key))
}

func (q *query) addService(entry *service) {
	record := entry.record
	if entry.timer != nil {
		record.Lease = uint32((max(time.Until(entry.expiry), 0) + time.Second - 1) / time.Second)
	}
	if !q.trusted {
		record.Key = mad.ServiceKey{}
	}
	q.add(&record)
}

func (q *query) listServices() mad.Status {
	want := decoded[mad.ServiceRecord](q)
	q.mu.RLock()
	defer q.mu.RUnlock()
	var ids []serviceID
	if q.has(mad.ServiceMaskID | mad.ServiceMaskGID | mad.ServiceMaskPKey) {
		ids = append(ids, identifyService(want))
	} else if q.spend(len(q.services)) {
		ids = slices.SortedFunc(maps.Keys(q.services), compareServices)
	}
	for _, id := range ids {
		if entry := q.services[id]; entry != nil && q.seesService(entry) && (!q.has(mad.ServiceMaskKey) || want.Key == entry.record.Key) {
			q.addService(entry)
		}
	}
	return mad.StatusOK
}
