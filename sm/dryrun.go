package sm

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/sm/internal/authority"
	"github.com/ibkit/ibkit/sm/internal/dryrun"
	"github.com/ibkit/ibkit/sm/internal/master"
	"github.com/ibkit/ibkit/sm/internal/policy"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

// Write is a Set that a manager would send.
type Write struct {
	Port      *topology.Port
	Attribute mad.AttributeID
	Modifier  uint32
	// Old is what the device holds before the Set, and New what it holds after. Old is nil if the device would not tell.
	Old, New mad.Attribute
}

// FieldChange is one field that a [Write] changes. Its values are safe to print, and Old is empty if it is not known.
type FieldChange struct {
	Field string `json:"field"`
	Old   string `json:"old,omitempty"`
	New   string `json:"new"`
}

// Changes lists the fields in which Old and New differ. Each entry of a table counts as a field.
func (w Write) Changes() (changes []FieldChange) {
	for _, change := range dryrun.Changes(w.Old, w.New) {
		changes = append(changes, FieldChange(change))
	}
	return changes
}

// Preview is the outcome of a [DryRun].
type Preview struct {
	// Fabric and Tables show the subnet as it would be, and Engine names what routed it.
	Fabric *topology.Fabric
	Tables *routing.Tables
	Engine string
	// Writes is in order of port. It is empty if the subnet is as config wants it, with this port as master.
	Writes             []Write
	Problems, Warnings []Problem
	// Notes tells which settings of the running fabric would be kept because config leaves them open, and which would change.
	Notes []string
}

// DryRun shows what a manager with this configuration would write if it became master
// now. It sends only Gets, takes no part in the election, and only reads the Store.
func DryRun(ctx context.Context, conn *umad.Conn, config Config) (*Preview, error) {
	return rehearse(ctx, conn, config, func(*authority.Authority, []policy.Holding) {})
}

func rehearse(ctx context.Context, conn *umad.Conn, config Config, inspect func(*authority.Authority, []policy.Holding)) (*Preview, error) {
	config.Logger = nil
	m, err := New(conn, config)
	if err != nil {
		return nil, err
	}
	if err := m.archive.Load(ctx, time.Minute); err != nil {
		return nil, err
	}
	var recorder dryrun.Recorder
	parts := m.parts()
	parts.Rewrite = recorder.Rewrite
	outcome, notes, err := master.Rehearse(ctx, master.New(parts), inspect)
	if err != nil {
		return nil, err
	}
	preview := &Preview{
		Fabric: outcome.Fabric, Tables: outcome.Tables, Engine: outcome.Engine, Notes: notes,
		Problems: exported(outcome.Report.Problems), Warnings: exported(outcome.Report.Warnings),
	}
	for _, warning := range m.Snapshot().Policy().Warnings() {
		preview.Warnings = append(preview.Warnings, Problem{Err: warning})
	}
	slices.SortStableFunc(recorder.Writes, func(a, b dryrun.Write) int {
		return cmp.Or(a.Place.Compare(b.Place), cmp.Compare(a.New.AttributeID(), b.New.AttributeID()), cmp.Compare(a.Modifier, b.Modifier))
	})
	for _, write := range recorder.Writes {
		if port := write.Place.In(outcome.Fabric); port != nil {
			preview.Writes = append(preview.Writes, Write{Port: port, Attribute: write.New.AttributeID(), Modifier: write.Modifier, Old: write.Old, New: write.New})
		}
	}
	return preview, nil
}
