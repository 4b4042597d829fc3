package sm

import (
	"context"
	"errors"
	"time"

	"github.com/ibkit/ibkit/election"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sa"
)

// identityName names the ServiceRecord by which a master shows that it is one of ours. It is in no table.
const identityName = "ibkit.sm.master"

// What the record's Data8 holds. Its Data64 is the digest of the partition policy.
const (
	identityFormat = 0 // index of the record's format, 1
	identityBehind = 1 // index of a flag: the Store may lack something that was acknowledged
	identityAhead  = 2 // index of a flag: the operator has given it a policy that the Store lacks
)

const (
	ownMasterPoll     = 250 * time.Millisecond
	foreignMasterPoll = 5 * time.Second
	// testimonyLife is for how long a master's word that the Store is up to date holds.
	testimonyLife = 2 * time.Second
)

// identity is what a master has said of itself.
type identity struct {
	guid   mad.GUID
	ours   bool
	policy digest
	ahead  bool
	behind bool
	at     time.Time
}

func (t *term) identityRecord() mad.ServiceRecord {
	record := mad.ServiceRecord{
		GID: mad.NewGID(t.config.Load().prefix(), t.port.GUID), PKey: mad.DefaultPKey.Full(),
		Lease: mad.IndefiniteLease, Name: mad.NewServiceName(identityName),
	}
	record.Data8[identityFormat] = 1
	if t.keeper.lag() > behindAfter {
		record.Data8[identityBehind] = 1
	}
	if t.ahead.Load() {
		record.Data8[identityAhead] = 1
	}
	record.Data64 = t.policy.Load().claim().words()
	return record
}

// watchIdentity keeps asking the master what it is, for as long as this manager stands by.
func (m *Manager) watchIdentity(duty context.Context) {
	for {
		master, wait := m.Snapshot().master, ownMasterPoll
		if said, ok := m.askIdentity(duty, master); ok {
			m.inform(duty, func(machine *election.Machine, now time.Time) {
				m.witness.Store(said)
				machine.Recognize(now, master, said.ours)
			})
			if !said.ours {
				wait = foreignMasterPoll
			}
		}
		waiting, cancel := context.WithTimeout(duty, wait)
		_, _ = m.Await(waiting, func(s *Snapshot) bool { return s.master != master })
		if cancel(); duty.Err() != nil {
			return
		}
	}
}

func (m *Manager) askIdentity(ctx context.Context, master mad.GUID) (*identity, bool) {
	lid := m.peers.find(master).lid
	if !lid.IsUnicast() {
		return nil, false
	}
	client := sa.Options{LID: lid, Timeout: ownMasterPoll, Attempts: 1}.NewClient(m.conn)
	record, err := client.Service(ctx, sa.ServiceQuery{Name: identityName})
	if err != nil {
		return &identity{guid: master}, errors.Is(err, mad.StatusNoRecords)
	}
	return &identity{
		guid: master, ours: true, policy: digestFromWords(record.Data64), at: time.Now(),
		ahead: record.Data8[identityAhead] != 0, behind: record.Data8[identityBehind] != 0,
	}, record.GID.GUID() == master
}

// testimony returns what a master said of itself while this manager stood by, or nil.
func (m *Manager) testimony(master mad.GUID) *identity {
	if said := m.witness.Load(); said != nil && said.guid == master {
		return said
	}
	return nil
}
