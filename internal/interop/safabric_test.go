//go:build interop

package interop_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sa"
)

// saFabric has links of several rates, a host with two ports, and only one route
// between any two ports, so that every manager must describe the same paths.
const saFabric = `caguid=0x100
Ca 1 "sm"
[1] "left"[1] # lid 4 lmc 0 "left" lid 1 4xEDR

caguid=0x200
Ca 1 "alpha"
[1] "left"[2] # lid 8 lmc 0 "left" lid 1 4xEDR

caguid=0x300
Ca 2 "beta"
[1] "left"[3] # lid 12 lmc 0 "left" lid 1 4xFDR
[2] "right"[3] # lid 16 lmc 0 "right" lid 2 1xSDR

caguid=0x400
Ca 1 "gamma"
[1] "right"[1] # lid 20 lmc 0 "right" lid 2 4xEDR

caguid=0x500
Ca 1 "delta"
[1] "right"[2] # lid 24 lmc 0 "right" lid 2 4xDDR

switchguid=0x1000
Switch 6 "left" # "left" base port 0 lid 1 lmc 0
[1] "sm"[1] # "sm" lid 4 4xEDR
[2] "alpha"[1] # "alpha" lid 8 4xEDR
[3] "beta"[1] # "beta" lid 12 4xFDR
[5] "right"[5] # "right" lid 2 4xQDR

switchguid=0x2000
Switch 6 "right" # "right" base port 0 lid 2 lmc 0
[1] "gamma"[1] # "gamma" lid 20 4xEDR
[2] "delta"[1] # "delta" lid 24 4xDDR
[3] "beta"[2] # "beta" lid 16 1xSDR
[5] "left"[5] # "left" lid 1 4xQDR
`

// saKey is the SA_Key that OpenSM has by default. Under partitions that separate hosts we trust only one such as siteSAKey.
const saKey, siteSAKey mad.Key = 1, 0x5a17

var (
	alphaGID  = mad.NewGID(mad.DefaultSubnetPrefix, 0x201)
	gammaGID  = mad.NewGID(mad.DefaultSubnetPrefix, 0x401)
	broadcast = mad.IPoIBBroadcastGID(mad.DefaultPKey, mad.ScopeLink)
)

func startSAFabric(t testing.TB) *interop.Sim {
	return interop.StartIBSim(t, interop.TempFile(t, "fabric.net", saFabric))
}

// serveSA starts refsm with what would be OpenSM's files, and waits until the subnet is up.
func serveSA(t *testing.T, sim *interop.Sim, like interop.OpenSM) *interop.Process {
	args := []string{"--ibsim", "-F", interop.TempFile(t, "opensm.conf", strings.Join(append(like.Config, "sm_priority 0\n"), "\n"))}
	if like.Partitions != "" {
		args = append(args, "-P", interop.TempFile(t, "partitions.conf", like.Partitions))
	}
	refsm := sim.Start(like.Node, interop.Build(t, "refsm"), args...)
	refsm.Await("SUBNET UP")
	return refsm
}

// populate gives an SA two group members, a service and a subscription.
func populate(t *testing.T, sim *interop.Sim) {
	t.Helper()
	var client *sa.Client
	for _, node := range []string{"gamma", "alpha"} {
		client = sa.NewClient(sim.Dial(node))
		_, err := client.Join(t.Context(), sa.JoinRequest{MGID: broadcast})
		require.NoError(t, err)
	}
	_, err := client.SetService(t.Context(), mad.ServiceRecord{
		ID: 0x1234, Name: mad.NewServiceName("storage"), Key: mad.ServiceKey{0xab, 15: 0xcd},
		Data8: [16]byte{0xa, 15: 0xb}, Data16: [8]uint16{0xc, 7: 0xd}, Data32: [4]uint32{0xe, 3: 0xf},
	})
	require.NoError(t, err)
	_, err = client.Subscribe(t.Context(), sa.NoticeFilter{Traps: []mad.TrapNumber{mad.TrapGIDOutOfService}})
	require.NoError(t, err)
}
