package health

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/topology"
)

// Inventory sorts the devices and cables of a scan by model. It leaves out those that did not tell theirs.
type Inventory struct {
	Devices []Model `json:"devices"`
	// Cables counts modules, so a cable counts at each of its ends.
	Cables []Model `json:"cables"`
}

// Model is a set of devices, or of cables, that take the same firmware.
type Model struct {
	// Name is a device's PSID, or a cable's vendor and part number. It can hold any bytes.
	Name string `json:"name"`
	// Mixed is set if there are several releases.
	Mixed bool `json:"mixed"`
	// Releases has the most common first.
	Releases []Release `json:"releases"`
}

// Release is those of a model that run one version of its firmware.
type Release struct {
	// Version is nil for cables that have no firmware.
	Version *Version `json:"version,omitempty"`
	// Nodes lists devices, and Ports those that hold cables.
	Nodes []*topology.Node `json:"nodes,omitempty"`
	Ports []*topology.Port `json:"ports,omitempty"`
}

func (r Release) size() int { return len(r.Nodes) + len(r.Ports) }

// Inventory returns the models of the scan's devices and cables, by name. The samples have each cable's serial.
func (s *Scan) Inventory() Inventory {
	devices, cables := catalogue{}, catalogue{}
	for _, device := range s.Devices {
		if firmware := device.Firmware; firmware != nil {
			release := devices.release(firmware.PSID, &firmware.Version)
			release.Nodes = append(release.Nodes, device.Node)
		}
	}
	for _, sample := range s.Samples {
		if cable := sample.Cable; cable != nil {
			release := cables.release(strings.TrimSpace(cable.Vendor+" "+cable.Part), cable.Firmware)
			release.Ports = append(release.Ports, sample.Port)
		}
	}
	return Inventory{devices.models(), cables.models()}
}

// catalogue holds the releases of each model.
type catalogue map[string][]Release

func (c catalogue) release(model string, version *Version) *Release {
	i := slices.IndexFunc(c[model], func(r Release) bool { return *cmp.Or(r.Version, &Version{}) == *cmp.Or(version, &Version{}) })
	if i < 0 {
		i, c[model] = len(c[model]), append(c[model], Release{Version: version})
	}
	return &c[model][i]
}

func (c catalogue) models() []Model {
	models := []Model{}
	for name, releases := range c {
		slices.SortStableFunc(releases, func(a, b Release) int { return b.size() - a.size() })
		models = append(models, Model{Name: name, Mixed: len(releases) > 1, Releases: releases})
	}
	slices.SortFunc(models, func(a, b Model) int { return cmp.Compare(a.Name, b.Name) })
	return models
}

// Write writes a line for each model, for people. Where versions are mixed it
// names at most limit of those that do not run the most common one; 0 means all.
func (v Inventory) Write(w io.Writer, limit int) error {
	var text []byte
	for _, model := range v.Devices {
		text = model.appendText(text, "device", limit)
	}
	for _, model := range v.Cables {
		text = model.appendText(text, "cable end", limit)
	}
	_, err := w.Write(text)
	return err
}

func (m Model) appendText(text []byte, noun string, limit int) []byte {
	text = fmt.Appendf(text, "%q:", m.Name)
	if m.Mixed {
		text = append(text, " MIXED VERSIONS\n"...)
	}
	for i, release := range m.Releases {
		if m.Mixed {
			text = append(text, "   "...)
		}
		text = fmt.Appendf(text, " %s", textfile.Count(release.size(), noun))
		if release.Version != nil {
			text = fmt.Appendf(text, " with firmware %v", release.Version)
		}
		text = append(text, '\n')
		if i > 0 {
			text = appendSome(appendSome(text, release.Nodes, limit), release.Ports, limit)
		}
	}
	return text
}

func appendSome[T fmt.Stringer](text []byte, items []T, limit int) []byte {
	for i, item := range items {
		if i == limit && limit > 0 {
			return fmt.Appendf(text, "        and %d more\n", len(items)-i)
		}
		text = fmt.Appendf(text, "        %v\n", item)
	}
	return text
}
