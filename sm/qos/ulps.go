package qos

import (
	"math"
	"strings"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/mad"
)

// A protocol's service ID is a base plus its TCP port number.
const (
	sdpServices  = 0x0001_0000
	rdmaServices = 0x0106_0000
	rdsPort      = 18634
	iserPort     = 3260
)

// ulps reads the short form of rules: "protocol, criterion values : SL".
func (r *reader) ulps(section *block) error {
	for _, f := range section.fields {
		sl, err := f.value.Number("SL", 15)
		if err != nil {
			return err
		}
		rule := Rule{Level: Level{Name: f.name.Text, SL: mad.SL(sl)}}
		if strings.EqualFold(f.name.Text, "default") {
			if named, ok := r.levels["default"]; ok && named.SL != rule.Level.SL {
				r.remark(f.name, "this default has no effect: the qos-level named %s, with SL %d, comes first", textfile.Quote(named.Name), named.SL)
			}
			r.ulpDefault = &rule.Level
			continue
		}
		if err := rule.setULP(f.name); err != nil {
			return err
		}
		if err := r.addRule(f.name, rule); err != nil {
			return err
		}
		if strings.HasPrefix(strings.ToLower(f.name.Text), "ipoib") {
			r.policy.ipoibRules = append(r.policy.ipoibRules, ipoibRule{f.name, rule.PKeys})
		}
	}
	return nil
}

func (r *Rule) setULP(text textfile.Span) error {
	protocol, rest, _ := text.Cut(",")
	criterion, values, _ := rest.Cut(" \t")
	if criterion.Text != "" && strings.Trim(values.Text, ", \t") == "" {
		return values.Errorf("no value after %s", criterion.Quoted())
	}
	ports := &PortGroup{Name: text.Text}
	switch strings.ToLower(protocol.Text) + " " + criterion.Text {
	case "sdp ":
		r.ServiceIDs = []Range[mad.ServiceID]{{sdpServices, sdpServices + math.MaxUint16}}
	case "rds ":
		r.ServiceIDs = []Range[mad.ServiceID]{{rdmaServices + rdsPort, rdmaServices + rdsPort}}
	case "iser ":
		r.ServiceIDs = []Range[mad.ServiceID]{{rdmaServices + iserPort, rdmaServices + iserPort}}
	case "ipoib ":
		r.PKeys = []Range[mad.PKey]{{mad.DefaultPKey, mad.DefaultPKey}}
	case "sdp port-num":
		return r.setServicePorts(sdpServices, values)
	case "rds port-num", "iser port-num":
		return r.setServicePorts(rdmaServices, values)
	case "ipoib pkey", "any pkey":
		return appendKeys(&r.PKeys, values)
	case "any service-id":
		return appendRanges(&r.ServiceIDs, values, "service ID", math.MaxUint64)
	case "any target-port-guid", "srp target-port-guid":
		r.Destination = []*PortGroup{ports}
	case "any source-port-guid":
		r.Source = []*PortGroup{ports}
	case "any source-target-port-guid":
		r.Source, r.Destination = []*PortGroup{ports}, []*PortGroup{ports}
	default:
		return text.Errorf("unknown rule %s: want default; sdp, rds or iser, with an optional port-num; ipoib, with an optional pkey; "+
			"srp with target-port-guid; or any with service-id, pkey, source-port-guid, target-port-guid or source-target-port-guid", text.Quoted())
	}
	return appendRanges(&ports.GUIDs, values, "port GUID", math.MaxUint64)
}

func (r *Rule) setServicePorts(base mad.ServiceID, list textfile.Span) error {
	err := appendRanges(&r.ServiceIDs, list, "port number", math.MaxUint16)
	for i := range r.ServiceIDs {
		r.ServiceIDs[i].First += base
		r.ServiceIDs[i].Last += base
	}
	return err
}
