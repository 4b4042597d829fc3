package sa

import (
	"io"
	"slices"
	"sync"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/umad"
)

// remembered is how many reports are known again when the SA repeats them.
const remembered = 256

// reports shares the port's one handler of reports among a client's subscriptions.
type reports struct {
	changing sync.Mutex // held while a subscription is added or removed
	handler  io.Closer

	mu            sync.Mutex
	subscriptions []*Subscription // written under both locks
}

func (r *reports) add(s *Subscription) error {
	r.changing.Lock()
	defer r.changing.Unlock()
	if r.handler == nil {
		service := umad.Service{Class: mad.ClassSA, Methods: []mad.Method{mad.MethodReport}}
		handler, err := s.client.conn.Handle(service, (&receiver{client: s.client}).receive)
		if err != nil {
			return err
		}
		r.handler = handler
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.subscriptions = append(r.subscriptions, s)
	return nil
}

// remove ends s, and unsubscribes from those of infos that no other subscription shares.
func (r *reports) remove(s *Subscription, infos []mad.InformInfo, unsubscribe func(mad.InformInfo) error) (err error) {
	r.changing.Lock()
	defer r.changing.Unlock()
	r.mu.Lock()
	r.subscriptions = slices.DeleteFunc(r.subscriptions, func(other *Subscription) bool { return other == s })
	close(s.notices)
	r.mu.Unlock()
	for _, info := range infos {
		shared := slices.ContainsFunc(r.subscriptions, func(other *Subscription) bool { return slices.Contains(other.infos, info) })
		if !shared && err == nil {
			err = unsubscribe(info)
		}
	}
	if len(r.subscriptions) == 0 {
		_ = r.handler.Close() // This fails only if the port does, which the next request reports.
		r.handler = nil
	}
	return err
}

// receiver acknowledges reports and passes each on once.
type receiver struct {
	client *Client
	seen   []report
}

type report struct {
	id     uint64
	notice mad.ReportedNotice
}

func (r *receiver) receive(p *umad.Packet) {
	var header mad.SAHeader
	var notice mad.ReportedNotice
	if header.Decode(p.Data) != nil || header.AttributeID != mad.AttrNotice ||
		notice.Decode(p.Data[mad.SAHeaderSize:]) != nil || !r.isManager(p.Addr.LID) {
		return
	}
	ack := mad.SAHeader{Header: header.Reply(mad.StatusOK), AttributeOffset: header.AttributeOffset}
	_ = r.client.conn.Send(p.Addr, mad.Pad(notice.Append(ack.Append(nil)))) // The SA repeats the report if this fails.
	this := report{header.TransactionID, notice}
	if slices.Contains(r.seen, this) {
		return
	}
	r.seen = append(r.seen[max(0, len(r.seen)+1-remembered):], this)
	reports := &r.client.reports
	reports.mu.Lock()
	defer reports.mu.Unlock()
	for _, s := range reports.subscriptions {
		s.offer(&notice)
	}
}

// isManager keeps other hosts from forging notices.
func (r *receiver) isManager(lid mad.LID) bool {
	port, err := r.client.localPort(checkInterval)
	if err == nil && port.SMLID != lid {
		port, err = r.client.localPort(0)
	}
	return err == nil && port.SMLID == lid
}
