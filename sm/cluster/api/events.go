package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/ibkit/ibkit/sm"
)

// eventRoutes serve the history.
type eventRoutes struct {
	*backend
	// streams has an element for each that is open.
	streams chan struct{}
}

const (
	maxStreams = 256
	// A comment this often keeps proxies from closing a quiet stream, and finds a client that has gone.
	keepAlive = 15 * time.Second

	eventStream = "text/event-stream"
	gapEvent    = "event: gap\ndata: {\"kind\":\"gap\",\"message\":\"events were missed: read the state again\"}\n\n"
)

func formatEventID(id sm.EventID) string { return strconv.FormatUint(uint64(id), 10) }

func parseEventID(text string) (sm.EventID, error) {
	// A client that has outlived an upgrade has one like "abc-12". It is from before any event that is kept.
	if strings.Index(text, "-") > 0 {
		return 1, nil
	}
	id, err := strconv.ParseUint(text, 10, 63)
	if err != nil {
		return 0, fmt.Errorf("%.40q is not the ID of an event", text)
	}
	return sm.EventID(id), nil
}

// parseMoment reads a time, or how long ago it was.
func parseMoment(text string) (time.Time, error) {
	if ago, err := time.ParseDuration(text); err == nil && ago >= 0 {
		return time.Now().Add(-ago), nil
	}
	// The plus of a time zone reads as a space, unless it is escaped.
	moment, err := time.Parse(time.RFC3339, strings.Replace(text, " ", "+", 1))
	if err != nil {
		return moment, errors.New("want a time such as 2027-01-31T22:00:00Z, or how long ago it was, such as 12h")
	}
	return moment, nil
}

func parseKinds(text string) (kinds []sm.EventKind, err error) {
	for name := range strings.SplitSeq(text, ",") {
		kind, err := oneOf(sm.EventKinds()...)(name)
		if err != nil {
			return nil, err
		}
		kinds = append(kinds, kind)
	}
	return kinds, nil
}

func historyQuery(r *http.Request) (sm.HistoryQuery, error) {
	var q sm.HistoryQuery
	err := errors.Join(
		optional(r, "since", &q.Since, parseMoment), optional(r, "until", &q.Until, parseMoment), optional(r, "kind", &q.Kinds, parseKinds),
		optional(r, "host", &q.Host, asText), optional(r, "partition", &q.Partition, parseKey))
	if err == nil && r.URL.Query().Get("after") != "" {
		q.After, err = parameter(r, "after", parseEventID)
	}
	return q, err
}

func viewEvent(event sm.Event) sm.Event {
	event.Sequence = uint64(event.ID)
	return event
}

func (h eventRoutes) history(w http.ResponseWriter, r *http.Request) error {
	query, err := historyQuery(r)
	if err == nil {
		query.Limit, err = pageLimit(r)
	}
	if err != nil {
		return err
	}
	found := h.manager.History(query)
	result := struct {
		page[sm.Event]
		Missed bool `json:"missed"`
	}{page[sm.Event]{Items: viewAll(found.Events, viewEvent), Total: found.Total}, found.Missed}
	if len(found.Events) < found.Total {
		result.Next = formatEventID(found.Events[len(found.Events)-1].ID)
	}
	return reply(w, http.StatusOK, result)
}

// streamQuery starts from now, unless the request names an event or a time.
func (h eventRoutes) streamQuery(r *http.Request) (sm.HistoryQuery, error) {
	query, err := historyQuery(r)
	// The header wins, since a browser that reconnects repeats its first URL.
	switch resumed := r.Header.Get("Last-Event-ID"); {
	case err != nil:
	case resumed != "":
		query.After, err = parseEventID(resumed)
		if err != nil {
			err = invalid.errorf("%v", err)
		}
	case r.URL.Query().Get("after") == "" && query.Since.IsZero():
		query.After = h.manager.LastRecorded()
	}
	return query, err
}

// events sends server-sent events.
func (h eventRoutes) events(w http.ResponseWriter, r *http.Request) error {
	query, err := h.streamQuery(r)
	if err != nil {
		return err
	}
	select {
	case h.streams <- struct{}{}:
		defer func() { <-h.streams }()
	default:
		return unavailable.errorf("%d streams are open already", maxStreams)
	}
	w.Header().Set("Content-Type", eventStream)
	// The ID lets a client resume that is cut off before its first event.
	if writeStream(w, "id: "+formatEventID(query.After)+"\n\n") && r.Method != http.MethodHead {
		h.follow(w, r, query)
	}
	return nil
}

// follow ends when the client has gone or its credential has been withdrawn, and when there is another master to ask.
func (h eventRoutes) follow(w http.ResponseWriter, r *http.Request, query sm.HistoryQuery) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	events, wasMaster := make(chan sm.Event), isMaster(h.manager.Snapshot())
	go func() {
		defer close(events)
		for event := range h.manager.FollowHistory(ctx, query) {
			select {
			case events <- event:
			case <-ctx.Done():
			}
		}
	}()
	alive := time.NewTicker(keepAlive)
	defer alive.Stop()
	for open := true; open; {
		select {
		case event, more := <-events:
			open = more && writeStream(w, formatEvent(event))
		case <-alive.C:
			open = h.options.stillAdmits(r) && writeStream(w, ": alive\n\n")
		}
		open = open && (!wasMaster || !h.relay.hasPeers() || isMaster(h.manager.Snapshot()))
	}
}

// writeStream reports whether the client is still there.
func writeStream(w http.ResponseWriter, text string) bool {
	allowWrite(w)
	_, err := fmt.Fprint(w, text)
	return cmp.Or(err, http.NewResponseController(w).Flush()) == nil
}

func formatEvent(event sm.Event) string {
	if event.ID == 0 {
		return gapEvent
	}
	data, _ := json.Marshal(viewEvent(event)) // which always encodes, and on one line
	return fmt.Sprintf("id: %d\nevent: %s\ndata: %s\n\n", event.ID, event.Kind, data)
}
