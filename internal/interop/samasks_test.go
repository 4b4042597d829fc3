//go:build interop

package interop_test

import (
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
)

// componentAliases gives our name of a component, where OpenSM's differs by more than case and underscores.
var componentAliases = pairs(`
	SERVICEIDMSB=ServiceID SERVICEIDLSB=ServiceID MPR.SERVICEIDMSB=ServiceIDHigh MPR.SERVICEIDLSB=ServiceIDLow
	NUMBPATH=NumPaths MTUSELEC=MTUSelector RATESELEC=RateSelector PKTLIFETIMESELEC=LifetimeSelector PKTLIFETIME=Lifetime
	INDEPSELEC=Independence VLA.OUTPORT=Port SYSIMAGEGUID=SystemImageGUID PARTCAP=PartitionCap DEVID=DeviceID REV=Revision
	NR.PORTNUM=LocalPort NR.VENDID=VendorID NODEDESC=Description SR.SID=ID SR.SGID=GID SPKEY=PKey SLEASE=Lease SKEY=Key SNAME=Name
	PIR.LID=EndPortLID PIR.PORTNUM=Port GIDPRE=GIDPrefix BASELID=LID SMLID=MasterSMLID CAPMASK=CapabilityMask
	MKEYLEASEPRD=MKeyLeasePeriod LOCALPORTNUM=LocalPort LNKWIDTHSUPPORT=LinkWidthSupported LNKWIDTHACTIVE=LinkWidthActive
	LNKSPEEDSUPPORT=LinkSpeedSupported PORTSTATE=State PORTPHYSTATE=PhysState LINKDWNDFLTSTATE=LinkDownDefaultState
	MKEYPROTBITS=MKeyProtectBits LINKSPEEDENABLE=LinkSpeedEnabled VLARBHIGHCAP=VLArbitrationHighCap VLARBLOWCAP=VLArbitrationLowCap
	VLSTALLCNT=VLStallCount OPVLS=OperationalVLs PARENFIN=PartitionEnforcementInbound PARENFOUT=PartitionEnforcementOutbound
	FILTERRAWIN=FilterRawInbound FILTERRAWOUT=FilterRawOutbound MKEYVIO=MKeyViolations PKEYVIO=PKeyViolations QKEYVIO=QKeyViolations
	CLIENTREREG=ClientReregister PIR.RESV3=MulticastPKeyTrapSuppression SUBNTO=SubnetTimeout RESPTIME=RespTimeValue
	LOCALPHYERR=LocalPhyErrors OVERRUNERR=OverrunErrors MAXCREDHINT=MaxCreditHint LINKRTLAT=LinkRoundTripLatency
	CAPMASK2=CapabilityMask2 LINKSPDEXTACT=LinkSpeedExtActive LINKSPDEXTSUPP=LinkSpeedExtSupported LINKSPDEXTENAB=LinkSpeedExtEnabled
	MCR.GID=MGID MTUSEL=MTUSelector RATESEL=RateSelector LIFESEL=LifetimeSelector LIFE=Lifetime FLOW=FlowLabel HOP=HopLimit
	PROXY=ProxyJoin BLOCKNUM=Block SMKEY=Key SMSTATE=State TRAPNUMB=Trap DEVICEID=Trap PRODTYPE=Producer IIR.VENDID=Producer`)

func pairs(text string) map[string]string {
	all := map[string]string{}
	for pair := range strings.FieldsSeq(text) {
		key, value, _ := strings.Cut(pair, "=")
		all[key] = value
	}
	return all
}

func TestComponentMasksAreOpenSMs(t *testing.T) {
	header, err := os.ReadFile("/usr/include/infiniband/iba/ib_types.h")
	require.NoError(t, err, "the header is in Debian's libopensm-dev")
	records := map[string]mad.Record{
		"PR": &mad.PathRecord{}, "LR": &mad.LinkRecord{}, "VLA": &mad.VLArbitrationRecord{}, "SLVL": &mad.SLToVLRecord{},
		"PKEY": &mad.PKeyTableRecord{}, "SWIR": &mad.SwitchInfoRecord{}, "LFTR": &mad.LFTRecord{}, "MFTR": &mad.MFTRecord{},
		"NR": &mad.NodeRecord{}, "SR": &mad.ServiceRecord{}, "PIR": &mad.PortInfoRecord{}, "MCR": &mad.MCMemberRecord{},
		"GIR": &mad.GUIDInfoRecord{}, "MPR": &mad.MultiPathRecord{}, "SMIR": &mad.SMInfoRecord{}, "IIR": &mad.InformInfoRecord{},
	}
	defines := regexp.MustCompile(`#define\s+IB_(\w+)_COMPMASK_(\w+)\s+\(CL_HTON64\(\(\(uint64_t\)1\)<<(\d+)\)\)`).FindAllStringSubmatch(string(header), -1)
	require.Greater(t, len(defines), 200)
	for _, define := range defines {
		bit, _ := strconv.Atoi(define[3])
		path := records[define[1]].Components()[bit].Name
		assert.Equal(t, strings.ToLower(ourComponent(define[1], define[2])), strings.ToLower(path[strings.LastIndex(path, ".")+1:]), define[0])
	}
	t.Logf("%d masks of %d records", len(defines), len(records))
}

func ourComponent(record, name string) string {
	if element := regexp.MustCompile(`^S(DATA\d+)_\d+$`).FindStringSubmatch(name); element != nil {
		return element[1]
	}
	name = strings.ReplaceAll(name, "_", "")
	for _, key := range []string{record + "." + name, name} {
		if alias, ok := componentAliases[key]; ok {
			return alias
		}
	}
	switch {
	case regexp.MustCompile(`^RES(V|ERVED)?\d$`).MatchString(name):
		return ""
	case record == "GIR" && strings.HasPrefix(name, "GID"):
		return "GUIDs"
	}
	return name
}
