package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
)

// drainRoutes take switches, cables and ports out of use.
type drainRoutes struct{ *backend }

// entryView is what a drain and a disabled port have in common.
type entryView struct {
	Target sm.LinkEnd  `json:"target"`
	Peer   *sm.LinkEnd `json:"peer,omitzero"`
	Reason string      `json:"reason"`
	Since  time.Time   `json:"since"`
	Age    int64       `json:"age_seconds"`
}

func viewEntry(inventory *sm.Inventory, target, peer sm.DrainTarget, reason string, since time.Time) entryView {
	view := entryView{Target: inventory.End(target.Node, target.Port), Reason: reason, Since: since, Age: int64(max(0, time.Since(since).Seconds()))}
	if peer.Node != 0 {
		view.Peer = new(inventory.End(peer.Node, peer.Port))
	}
	return view
}

func targetKey(target sm.DrainTarget) string { return fmt.Sprintf("%v-%03d", target.Node, target.Port) }

type drainView struct {
	entryView
	Cause    sm.DrainCause `json:"cause"`
	Expires  time.Time     `json:"expires,omitzero"`
	State    sm.DrainState `json:"state"`
	Obstacle string        `json:"obstacle,omitzero"`
	Routes   int64         `json:"routes"`
	Groups   int           `json:"groups"`
}

func (h drainRoutes) drains(w http.ResponseWriter, r *http.Request) error {
	var state sm.DrainState
	if err := optional(r, "state", &state, oneOf(sm.DrainMoving, sm.DrainComplete, sm.DrainNeeded, sm.DrainDeferred)); err != nil {
		return err
	}
	return h.wait(r, func(ctx context.Context) error {
		drains, err := h.manager.Drains(ctx)
		if err != nil {
			return err
		}
		drains = slices.DeleteFunc(drains, func(d sm.Drain) bool { return state != "" && d.State != state })
		inventory, key := h.manager.Inventory(), func(_ int, d sm.Drain) string { return targetKey(d.Target) + string(d.Cause) }
		return replyPage(w, r, drains, key, func(d sm.Drain) drainView {
			return drainView{viewEntry(inventory, d.Target, d.Peer, d.Reason, d.Since), d.Cause, d.Expires, d.State, d.Obstacle, d.Routes, d.Groups}
		})
	})
}

type disabledView struct {
	entryView
	Down bool `json:"down"`
}

func (h drainRoutes) disabledPorts(w http.ResponseWriter, r *http.Request) error {
	return h.wait(r, func(ctx context.Context) error {
		ports, err := h.manager.DisabledPorts(ctx)
		if err != nil {
			return err
		}
		inventory, key := h.manager.Inventory(), func(_ int, d sm.DisabledPort) string { return targetKey(d.Target) }
		return replyPage(w, r, ports, key, func(d sm.DisabledPort) disabledView {
			return disabledView{viewEntry(inventory, d.Target, d.Peer, d.Reason, d.Since), d.Down}
		})
	})
}

func parsePortNumber(text string) (mad.PortNumber, error) {
	number, err := strconv.ParseUint(text, 10, 8)
	if err != nil || number == 0 {
		return 0, errors.New("want a port's number, from 1 to 255")
	}
	return mad.PortNumber(number), nil
}

// atTarget runs a change of the switch or the cable that the path names.
func (h drainRoutes) atTarget(w http.ResponseWriter, r *http.Request, change func(context.Context, sm.DrainTarget) error) error {
	var target sm.DrainTarget
	var err error
	target.Node, err = parameter(r, "guid", mad.ParseGUID)
	if err == nil && r.PathValue("number") != "" {
		target.Port, err = parameter(r, "number", parsePortNumber)
	}
	if err != nil {
		return err
	}
	// The manager may have an entry for a node that is not known any more.
	node, _ := h.namedNode(r)
	target.Node = cmp.Or(node.GUID, target.Node)
	return h.command(func(ctx context.Context) error { return change(ctx, target) })(w, r)
}

func (h drainRoutes) drain(w http.ResponseWriter, r *http.Request) error {
	body, err := readOptionalBody[struct {
		Reason string `json:"reason"`
		For    uint32 `json:"for_seconds"`
	}](r)
	if err != nil {
		return err
	}
	return h.atTarget(w, r, func(ctx context.Context, target sm.DrainTarget) error {
		return h.manager.Drain(ctx, target, sm.DrainOptions{Reason: body.Reason, For: time.Duration(body.For) * time.Second})
	})
}

func (h drainRoutes) undrain(w http.ResponseWriter, r *http.Request) error {
	return h.atTarget(w, r, h.manager.Undrain)
}

func (h drainRoutes) disablePort(w http.ResponseWriter, r *http.Request) error {
	body, err := readOptionalBody[struct {
		Reason string `json:"reason"`
	}](r)
	if err != nil {
		return err
	}
	return h.atTarget(w, r, func(ctx context.Context, target sm.DrainTarget) error {
		return h.manager.DisablePort(ctx, target.Node, target.Port, body.Reason)
	})
}

func (h drainRoutes) enablePort(w http.ResponseWriter, r *http.Request) error {
	return h.atTarget(w, r, func(ctx context.Context, target sm.DrainTarget) error {
		return h.manager.EnablePort(ctx, target.Node, target.Port)
	})
}
