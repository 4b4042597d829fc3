package doctor

import (
	"slices"

	"github.com/ibkit/ibkit/topology/health"
)

// checkOf holds the symptoms that no other check covers.
var checkOf = map[health.Symptom]Check{
	health.SymbolErrors: BitErrors, health.EffectiveErrors: BitErrors, health.RawErrors: BitErrors,
	health.LowLight: ModuleAlarm, health.HotModule: ModuleAlarm, health.NearLimit: LowMargin,
}

func checkHealth(e *examination, before, after *health.Scan) {
	for _, verdict := range health.Judge(before, after) {
		for _, evidence := range verdict.Evidence {
			check := checkOf[evidence.Symptom]
			told := evidence.Symptom == health.SymbolErrors &&
				slices.ContainsFunc(e.details[RisingErrors], func(d Detail) bool { return d.Port == evidence.Port })
			if check == "" || told {
				continue
			}
			far := verdict.Ends[0]
			if far.Port == evidence.Port {
				far = verdict.Ends[1]
			}
			e.note(check, evidence.Port, "%s; the cable leads to %v", evidence.Text, far)
		}
	}
	inventory := after.Inventory()
	for _, model := range slices.Concat(inventory.Devices, inventory.Cables) {
		for _, release := range model.Releases[1:] {
			for _, node := range release.Nodes {
				e.note(MixedFirmware, nil, "%v runs %v, and most of %q run %v", node, release.Version, model.Name, model.Releases[0].Version)
			}
			for _, port := range release.Ports {
				e.note(MixedFirmware, port, "its cable runs %v, and most of %q run %v", release.Version, model.Name, model.Releases[0].Version)
			}
		}
	}
}
