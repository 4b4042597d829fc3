package api

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/ibkit/ibkit/sm"
)

const (
	maxStreams = 256
	// A comment this often keeps proxies from closing a quiet stream, and finds a client that has gone.
	keepAlive = 15 * time.Second

	eventStream = "text/event-stream"
	gapEvent    = "event: gap\ndata: {\"kind\":\"gap\",\"message\":\"events were missed: read the state again\"}\n\n"
)

func (h *handler) eventID(sequence uint64) string { return fmt.Sprintf("%s-%d", h.run, sequence) }

// resumePoint returns the last event that the client has, and false if it comes from another run.
func (h *handler) resumePoint(r *http.Request) (after uint64, known bool, err error) {
	// The header wins, since a browser that reconnects repeats its first URL.
	id, last := cmp.Or(r.Header.Get("Last-Event-ID"), r.URL.Query().Get("after")), h.manager.Snapshot().LastEvent()
	if id == "" {
		return last, true, nil
	}
	run, number, _ := strings.Cut(id, "-")
	if after, err = strconv.ParseUint(number, 10, 64); err != nil {
		return 0, false, invalid.errorf("%q is not the ID of an event", id)
	}
	if run != h.run || after > last {
		return 0, false, nil
	}
	return after, true, nil
}

// events sends server-sent events.
func (h *handler) events(w http.ResponseWriter, r *http.Request) error {
	after, known, err := h.resumePoint(r)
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
	write := func(text string) bool { return writeStream(w, text) }
	// The ID lets a client resume that is cut off before its first event.
	opening := "id: " + h.eventID(after) + "\n\n"
	if !known {
		opening = gapEvent + opening
	}
	for open := write(opening); open && r.Method != http.MethodHead; open = write(": alive\n\n") {
		// A stream ends soon after its credential has been withdrawn.
		if !h.follow(r.Context(), &after, write) || !h.options.stillAdmits(r) {
			break
		}
	}
	return nil
}

// writeStream reports whether the client is still there.
func writeStream(w http.ResponseWriter, text string) bool {
	allowWrite(w)
	_, err := fmt.Fprint(w, text)
	return cmp.Or(err, http.NewResponseController(w).Flush()) == nil
}

// follow sends events until a keep-alive is due, and reports whether the stream goes on.
func (h *handler) follow(ctx context.Context, after *uint64, write func(string) bool) bool {
	period, cancel := context.WithTimeout(ctx, keepAlive)
	defer cancel()
	for event := range h.manager.Events(period, *after) {
		if event.Sequence != *after+1 && !write(gapEvent) || !write(h.format(event)) {
			return false
		}
		*after = event.Sequence
	}
	return ctx.Err() == nil && period.Err() != nil
}

func (h *handler) format(event sm.Event) string {
	data, _ := json.Marshal(event) // which always encodes, and on one line
	return fmt.Sprintf("id: %s\nevent: %s\ndata: %s\n\n", h.eventID(event.Sequence), event.Kind, data)
}
