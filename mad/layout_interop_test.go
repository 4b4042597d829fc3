//go:build interop

package mad_test

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
)

// claim is one line of testdata/layouts.txt.
type claim struct {
	layout, cType string
	field, nested string
	source        string
	startOnly     bool
}

func (c claim) name() string { return c.layout + "." + c.field + c.nested }

// span is the bits that a peer says a field covers.
type span struct{ first, last, count int }

func readClaims(t *testing.T) (claims []claim, attributeIDs map[string]string) {
	text, err := os.ReadFile("testdata/layouts.txt")
	require.NoError(t, err)
	attributeIDs = map[string]string{}
	var c claim
	for line := range strings.Lines(string(text)) {
		switch words := strings.Fields(line); {
		case len(words) == 0 || line[0] == '#':
		case line[0] != ' ':
			c = claim{layout: words[0], cType: words[1]}
			require.Contains(t, mad.Layouts, c.layout)
			if words[2] != "-" {
				attributeIDs[c.layout] = words[2]
			}
		default:
			c.field, c.startOnly = strings.CutSuffix(words[0], "/start")
			c.field, c.nested, _ = strings.Cut(c.field, "=")
			c.source = strings.Join(words[1:], " ")
			claims = append(claims, c)
		}
	}
	return claims, attributeIDs
}

func TestEveryFieldLiesWhereAPeerSays(t *testing.T) {
	claims, _ := readClaims(t)
	spans := askPeers(t, claims)
	theirs, unchecked := map[string]mad.Field{}, map[string]bool{}
	for _, c := range claims {
		if reason, ok := strings.CutPrefix(c.source, "unchecked "); ok {
			t.Logf("%s is not checked: %s", c.name(), reason)
			unchecked[c.name()] = true
			continue
		}
		s := spans[c.name()]
		assert.True(t, s.count > 0 && s.last-s.first+1 == s.count, "%s: %s covers %+v", c.name(), c.source, s)
		if c.startOnly {
			t.Logf("%s: only the offset is checked", c.name())
			s.count = 8
		}
		if c.nested == "" {
			theirs[c.name()] = mad.Field{Name: c.field, Offset: s.first, Bits: s.count}
			continue
		}
		for _, f := range mad.Layouts[c.nested]().Layout() {
			f.Name, f.Offset = strings.TrimPrefix(c.field+"."+f.Name, "."), f.Offset+s.first
			theirs[c.layout+"."+f.Name] = f
		}
	}
	checked := 0
	for _, layout := range slices.Sorted(maps.Keys(mad.Layouts)) {
		for _, ours := range mad.Layouts[layout]().Layout() {
			if name := layout + "." + ours.Name; ours.Name != "" && !unchecked[name] {
				assert.Equal(t, theirs[name], ours, "%s: see testdata/layouts.txt", name)
				checked++
			}
		}
	}
	t.Logf("%d fields of %d layouts agree, and %d are not checked", checked, len(mad.Layouts), len(unchecked))
}

func askPeers(t *testing.T, claims []claim) map[string]span {
	var table, types []string
	var dissected, described []claim
	for _, c := range claims {
		switch kind, rest, _ := strings.Cut(c.source, " "); {
		case kind == "adb":
			described = append(described, c)
		case strings.HasPrefix(kind, "IB_") && strings.Contains(kind, ".."):
			first, last, _ := strings.Cut(kind, "..")
			table = append(table, fmt.Sprintf("SWEEP(%q, unsigned char, any_nonzero(p, %s, %s));", c.name(), first, last))
		case strings.HasPrefix(kind, "IB_"):
			table = append(table, fmt.Sprintf("SWEEP(%q, unsigned char, nonzero(p, %s));", c.name(), kind))
		case strings.HasPrefix(kind, "."):
			types = append(types, fmt.Sprintf("MEMBER(%q, %s, %s);", c.name(), c.cType, kind[1:]))
		case kind == "C":
			types = append(types, fmt.Sprintf("SWEEP(%q, %s, %s);", c.name(), c.cType, rest))
		case strings.HasPrefix(kind, "infiniband."):
			dissected = append(dissected, c)
		}
	}
	spans := askTshark(t, dissected)
	maps.Copy(spans, askADB(t, described))
	maps.Copy(spans, runProbe(t, table, "-DLIBIBMAD", "-libmad"))
	maps.Copy(spans, runProbe(t, types))
	return spans
}

func TestAttributeIDsAreThePeers(t *testing.T) {
	_, constants := readClaims(t)
	var table, types []string
	for layout, constant := range constants {
		if strings.HasPrefix(constant, "IB_MAD_ATTR_") {
			types = append(types, fmt.Sprintf("VALUE(%q, cl_ntoh16(%s));", layout, constant))
		} else {
			table = append(table, fmt.Sprintf("VALUE(%q, %s);", layout, constant))
		}
	}
	values := runProbe(t, types)
	maps.Copy(values, runProbe(t, table, "-DLIBIBMAD", "-libmad"))
	for layout, create := range mad.Layouts {
		// Only tshark knows the speed and width pairs, and finds their fields by this ID.
		// No header has the IDs of the vendor's own class and registers, but its programs send them to the simulator.
		unlisted := []string{"LinkSpeedWidthPairsTable", "ReportedNotice", "MellanoxGeneralInfo", "MellanoxRegisterBlock", "MellanoxRegisterSMP"}
		// No peer knows adaptive routing or virtual ports.
		unlisted = append(unlisted, strings.Fields(`MellanoxCapabilities AdaptiveRoutingInfo AdaptiveGroupTable AdaptiveForwardingTable
			VirtualizationInfo VPortInfo VNodeInfo VPortStateTable VNodeDescription VPortGUIDInfo VPortPKeyTable`)...)
		if attribute, ok := create().(mad.Attribute); ok && !slices.Contains(unlisted, layout) {
			assert.Equal(t, values[layout].first, int(attribute.AttributeID()), layout)
		}
	}
}

func TestConstantsAreOpenSMs(t *testing.T) {
	want := map[string]int{}
	add := func(format string, names string, values ...int) {
		require.Len(t, strings.Fields(names), len(values))
		for i, name := range strings.Fields(names) {
			want[fmt.Sprintf(format, name)] = values[i]
		}
	}
	add("cl_ntoh32(IB_PORT_CAP_%s)", `IS_SM HAS_TRAP HAS_SL_MAP SM_DISAB HAS_EXT_SPEEDS HAS_CAP_MASK2 HAS_CAP_NTC
		HAS_CLIENT_REREG HAS_OTHER_LOCAL_CHANGES_NTC HAS_MCAST_FDB_TOP`,
		ints(mad.CapIsSM, mad.CapTrap, mad.CapSLMapping, mad.CapSMDisabled, mad.CapExtendedSpeeds, mad.CapCapabilityMask2,
			mad.CapCapabilityMaskNotice, mad.CapClientReregistration, mad.CapOtherLocalChangesNotice, mad.CapMulticastFDBTop)...)
	add("cl_ntoh16(IB_PORT_CAP2_IS_%s_SUPPORTED)", "SET_NODE_DESC PORT_INFO_EXT VIRT LINK_WIDTH_2X LINK_SPEED_HDR",
		ints(mad.Cap2SetNodeDescription, mad.Cap2PortInfoExtended, mad.Cap2Virtualization, mad.Cap2Width2x, mad.Cap2HDR)...)
	add("cl_ntoh16(IB_MAD_STATUS_%s)", "BUSY REDIRECT UNSUP_CLASS_VER UNSUP_METHOD UNSUP_METHOD_ATTR INVALID_FIELD",
		ints(mad.StatusBusy, mad.StatusRedirect, mad.StatusBadVersion, mad.StatusUnsupportedMethod, mad.StatusUnsupportedAttribute, mad.StatusInvalidValue)...)
	add("cl_ntoh16(IB_SA_MAD_STATUS_%s)", "NO_RESOURCES REQ_INVALID NO_RECORDS TOO_MANY_RECORDS INVALID_GID INSUF_COMPS DENIED PRIO_SUGGESTED",
		ints(mad.StatusNoResources, mad.StatusInvalidRequest, mad.StatusNoRecords, mad.StatusTooManyRecords, mad.StatusInvalidGID,
			mad.StatusInsufficientComponents, mad.StatusRequestDenied, mad.StatusPrioritySuggested)...)
	add("IB_MAD_METHOD_%s", "GET SET SEND TRAP REPORT TRAP_REPRESS GET_RESP REPORT_RESP GETTABLE GETTRACETABLE GETMULTI DELETE GETTABLE_RESP GETMULTI_RESP",
		ints(mad.MethodGet, mad.MethodSet, mad.MethodSend, mad.MethodTrap, mad.MethodReport, mad.MethodTrapRepress, mad.MethodGetResp, mad.MethodReportResp,
			mad.MethodGetTable, mad.MethodGetTraceTable, mad.MethodGetMulti, mad.MethodDelete, mad.MethodGetTableResp, mad.MethodGetMultiResp)...)
	add("cl_ntoh32(IB_SMINFO_ATTR_MOD_%s)", "HANDOVER ACKNOWLEDGE DISABLE STANDBY DISCOVER",
		ints(mad.ControlHandover, mad.ControlAcknowledge, mad.ControlDisable, mad.ControlStandby, mad.ControlDiscover)...)
	add("IB_LINK_WIDTH_ACTIVE_%s", "1X 2X 4X 8X 12X", ints(mad.Width1x, mad.Width2x, mad.Width4x, mad.Width8x, mad.Width12x)...)
	for rate := mad.Rate2_5; rate <= mad.Rate600; rate++ {
		add("IB_PATH_RECORD_RATE_%s_GBS", strings.NewReplacer(".", "_", " Gb/s", "").Replace(rate.String()), int(rate))
	}
	for mtu := mad.MTU256; mtu <= mad.MTU4096; mtu++ {
		add("IB_MTU_LEN_%s", mtu.String(), int(mtu))
	}
	var lines []string
	for expression := range want {
		lines = append(lines, fmt.Sprintf("VALUE(%q, %[1]s);", expression))
	}
	got := runProbe(t, lines)
	for expression, value := range want {
		assert.Equal(t, got[expression].first, value, expression)
	}
}

func ints[T ~uint8 | ~uint16 | ~uint32](values ...T) []int {
	var all []int
	for _, value := range values {
		all = append(all, int(value))
	}
	return all
}
