package doctor

import (
	"fmt"
	"io"
	"slices"

	"github.com/ibkit/ibkit/topology"
)

// Check names one thing that can be wrong. The names are stable, for scripts and alerts.
type Check string

// The checks that find faults.
const (
	SilentNode          Check = "silent-node"
	DuplicateGUID       Check = "duplicate-guid"
	DuplicateLID        Check = "duplicate-lid"
	NoMaster            Check = "no-master"
	TwoMasters          Check = "two-masters"
	WrongMaster         Check = "wrong-master"
	PortNotActive       Check = "port-not-active"
	LinkDegraded        Check = "link-degraded"
	Unreachable         Check = "unreachable"
	CreditLoop          Check = "credit-loop"
	UnenforcedPartition Check = "unenforced-partition"
	RisingErrors        Check = "rising-errors"
	BitErrors           Check = "bit-errors"
	ModuleAlarm         Check = "module-alarm"
)

// The checks that give advice.
const (
	NoStandby       Check = "no-standby"
	SilentManager   Check = "silent-manager"
	PortDisabled    Check = "port-disabled"
	LinkLimited     Check = "link-limited"
	LoopAcrossLanes Check = "loop-across-lanes"
	SwitchLoop      Check = "switch-loop"
	CannotEnforce   Check = "cannot-enforce"
	RisingDrops     Check = "rising-drops"
	StuckCounter    Check = "stuck-counter"
	NoCounters      Check = "no-counters"
	LowMargin       Check = "low-margin"
	MixedFirmware   Check = "mixed-firmware"
)

// Finding is one kind of trouble, with all the places that have it. Its texts are safe to print.
type Finding struct {
	Check Check `json:"check"`
	// Fault is false for advice.
	Fault   bool   `json:"fault"`
	Summary string `json:"summary"`
	// Remedy says what to do.
	Remedy  string   `json:"remedy"`
	Details []Detail `json:"details,omitempty"`
}

// Detail is what was seen at one place.
type Detail struct {
	// Port is nil if the detail concerns the whole fabric.
	Port *topology.Port `json:"port,omitempty"`
	Text string         `json:"text"`
}

// String gives the port and the text.
func (d Detail) String() string {
	if d.Port == nil {
		return d.Text
	}
	return fmt.Sprintf("%v: %s", d.Port, d.Text)
}

// Report is the outcome of [Examine].
type Report struct {
	// Fabric is what discovery found. The ports of the findings belong to it.
	Fabric *topology.Fabric `json:"-"`
	// Findings holds the faults and then the advice, causes before their effects.
	Findings []Finding `json:"findings"`
}

// Healthy reports whether there is no fault.
func (r *Report) Healthy() bool {
	return !slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Fault })
}

// Finding returns what a check found, or nil if it passed.
func (r *Report) Finding(check Check) *Finding {
	if i := slices.IndexFunc(r.Findings, func(f Finding) bool { return f.Check == check }); i >= 0 {
		return &r.Findings[i]
	}
	return nil
}

// Write writes the report for people, with at most limit details of each finding; 0 means all.
func (r *Report) Write(w io.Writer, limit int) error {
	var text []byte
	faults := 0
	for _, f := range r.Findings {
		severity, shown := "advice", len(f.Details)
		if f.Fault {
			severity, faults = "FAULT", faults+1
		}
		if limit > 0 {
			shown = min(shown, limit)
		}
		text = fmt.Appendf(text, "%s: %s [%s]\n", severity, f.Summary, f.Check)
		for _, detail := range f.Details[:shown] {
			text = fmt.Appendf(text, "    %v\n", detail)
		}
		if more := len(f.Details) - shown; more > 0 {
			text = fmt.Appendf(text, "    and %d more\n", more)
		}
		text = fmt.Appendf(text, "  What to do: %s\n\n", f.Remedy)
	}
	_, err := fmt.Fprintf(w, "%sNodes: %d. Faults: %d. Advice: %d.\n", text, len(r.Fabric.Nodes()), faults, len(r.Findings)-faults)
	return err
}
