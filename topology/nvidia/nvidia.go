// Package nvidia reads the adaptive routing and the virtual ports of NVIDIA's devices, and checks that what it reads makes sense.
//
// It sends only Gets, and only to devices that announce these features, so it is safe on a fabric that another manager runs.
// The layouts come from openly licensed headers, and the attribute modifiers are inferred. A scan of a real fabric
// therefore tests this library as much as the fabric: see [Verdict].
package nvidia

import (
	"errors"
	"fmt"
	"strings"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

// Verdict is what a scan says of the layouts and the modifiers that this library assumes.
type Verdict string

// The verdicts.
const (
	// Untested means that no device uses the feature.
	Untested Verdict = "untested"
	// Confirmed means that the feature is in use, and all that was read makes sense.
	Confirmed Verdict = "confirmed"
	// Refuted means that something makes no sense. Either the fabric is broken, or a device differs from what is assumed.
	Refuted Verdict = "refuted"
	// Incomplete means that nothing was refuted, and some device did not answer.
	Incomplete Verdict = "incomplete"
)

// mostFaults is how many faults are kept for one device.
const mostFaults = 5

// Device is the part of a result that says where it comes from, and what is wrong with it.
type Device struct {
	Port *topology.Port `json:"-"`
	// GUID is the port's, and DeviceID tells the model.
	GUID     mad.GUID `json:"guid"`
	DeviceID uint16   `json:"device_id"`
	// Faults holds the first few things that make no sense.
	Faults []string `json:"faults,omitempty"`
	// Unread says why the reading is not complete, if it is not.
	Unread string `json:"unread,omitempty"`
}

func deviceAt(port *topology.Port) Device {
	return Device{Port: port, GUID: port.GUID, DeviceID: port.Node.Info.DeviceID}
}

func (d *Device) fault(format string, args ...any) {
	if len(d.Faults) < mostFaults {
		d.Faults = append(d.Faults, fmt.Sprintf(format, args...))
	}
}

// describe gives a line with a summary, and one for each fault.
func (d *Device) describe(summary string) string {
	lines := append([]string{fmt.Sprintf("%v: %s", d.Port, summary)}, d.Faults...)
	if d.Unread != "" {
		lines = append(lines, "not read in full: "+d.Unread)
	}
	return strings.Join(lines, "\n  ")
}

// with returns the verdict after one more device, which uses the feature or does not.
func (v Verdict) with(d *Device, inUse bool) Verdict {
	switch {
	case len(d.Faults) > 0 || v == Refuted:
		return Refuted
	case d.Unread != "" || v == Incomplete:
		return Incomplete
	case inUse:
		return Confirmed
	}
	return v
}

func isRefusal(err error) bool {
	status, answered := errors.AsType[mad.Status](err)
	return answered && status != mad.StatusBusy
}

func checkDiscovered(fabric *topology.Fabric) error {
	if fabric == nil || fabric.Local == nil || fabric.Local.Info.State == 0 {
		return errors.New("only a fabric that was discovered can be scanned")
	}
	return nil
}
