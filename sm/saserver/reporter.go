package saserver

import (
	"context"
	"sync"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/loop"
	"github.com/ibkit/ibkit/umad"
)

const (
	// reportBacklog bounds the events that wait, and one subscriber's reports: all ports of the largest subnet can leave at once.
	reportBacklog = 1 << 16
	// totalReportBacklog bounds the reports that wait for all subscribers together.
	totalReportBacklog = 1 << 20
	// A report is sent again for some seconds, as a host under load is slow to acknowledge it.
	reportTimeout, reportAttempts = time.Second, 4
)

type report struct {
	notice *mad.ReportedNotice
	to     umad.Address
}

// subscriber is a queue pair. A port has several, and those of programs that have died stay subscribed.
type subscriber struct {
	port mad.GUID
	qp   mad.QPN
}

// reporter sends reports. Each subscriber gets its own in order, and one that is silent delays nobody else.
type reporter struct {
	*transport
	wake loop.Signal

	mu     sync.Mutex
	events []event
	// queues has an entry for a subscriber while a goroutine serves it.
	queues  map[subscriber][]report
	waiting int
}

func (r *reporter) post(e event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.events) >= reportBacklog {
		r.server.config.Counters.reportsLost.Add(1)
		return
	}
	r.events = append(r.events, e)
	r.wake.Raise()
}

func (r *reporter) run(ctx context.Context) {
	for {
		select {
		case <-r.wake:
		case <-ctx.Done():
			return
		}
		r.mu.Lock()
		events := r.events
		r.events = nil
		r.mu.Unlock()
		// The local P_Key table may have been written since the server was attached.
		local, err := r.conn.Info()
		if err != nil {
			local = r.port
		}
		for i := 0; i < len(events) && ctx.Err() == nil; i++ {
			r.server.mu.RLock()
			r.server.subscriptions.eachRecipient(&events[i], func(port mad.GUID, to umad.Address, restored bool) {
				if restored { // the index was another manager's
					to.PKeyIndex = local.DefaultPKeyIndex
				}
				r.enqueue(ctx, subscriber{port, to.QP}, report{&events[i].notice, to})
			})
			r.server.mu.RUnlock()
		}
	}
}

func (r *reporter) enqueue(ctx context.Context, to subscriber, next report) {
	r.mu.Lock()
	defer r.mu.Unlock()
	queue, served := r.queues[to]
	if len(queue) >= reportBacklog || served && r.waiting >= totalReportBacklog {
		r.server.config.Counters.reportsLost.Add(1)
		return
	}
	r.queues[to] = append(queue, next)
	r.waiting++
	if !served {
		r.workers.Go(func() { r.deliver(ctx, to) })
	}
}

// deliver empties a subscriber's queue. If it stays silent, the reports behind are given up too.
func (r *reporter) deliver(ctx context.Context, to subscriber) {
	counters := r.server.config.Counters
	for {
		r.mu.Lock()
		batch := r.queues[to]
		r.queues[to] = nil
		if batch == nil {
			delete(r.queues, to)
			r.mu.Unlock()
			return
		}
		r.mu.Unlock()
		sent := 0
		for _, next := range batch {
			if err := r.send(ctx, next); err != nil {
				break
			}
			sent++
			counters.reports.Add(1)
		}
		counters.reportsLost.Add(uint64(len(batch) - sent))
		r.mu.Lock()
		r.waiting -= len(batch)
		r.mu.Unlock()
	}
}

func (r *reporter) send(ctx context.Context, next report) error {
	header := mad.SAHeader{Header: mad.NewHeader(mad.ClassSA, mad.MethodReport, mad.AttrNotice, 0)}
	data := next.notice.Append(header.Append(make([]byte, 0, mad.Size)))
	_, err := r.conn.Do(ctx, &umad.Request{To: next.to, Data: mad.Pad(data), Timeout: reportTimeout, Attempts: reportAttempts}, nil)
	return err
}
