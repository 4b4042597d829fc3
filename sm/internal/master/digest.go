package master

import (
	"fmt"
	"log/slog"

	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/topology"
)

// digestItems is how many warnings or events of one sort are given singly.
const digestItems = 16

// digest gathers what is to be said of many ports, so that a cause which they share does not flood the operator.
type digest struct {
	// what names the items, in the plural.
	what  string
	items []digestItem
	more  int
}

type digestItem struct {
	level slog.Level
	port  *topology.Port
	text  string
}

func (d *digest) add(level slog.Level, port *topology.Port, text string) {
	if len(d.items) < digestItems {
		d.items = append(d.items, digestItem{level, port, text})
	} else {
		d.more++
	}
}

func (d *digest) all() []digestItem {
	if d.more == 0 {
		return d.items
	}
	return append(d.items, digestItem{slog.LevelWarn, nil, fmt.Sprintf("there are %d more %s", d.more, d.what)})
}

func (d *digest) emit(audience Audience, kind status.EventKind) {
	for _, item := range d.all() {
		audience.Emit(status.Event{Level: item.level, Kind: kind, Where: status.PlaceOf(item.port), Message: item.text, Links: status.LinksAt(item.port)})
	}
}

func (d *digest) warn(report *status.Report, cause error) {
	for _, item := range d.all() {
		report.Warn(item.port, fmt.Errorf("%w: %s", cause, item.text))
	}
}
