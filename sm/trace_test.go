package sm_test

import (
	"flag"
	"fmt"
	"log/slog"
	"time"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/isolation"
	"github.com/ibkit/ibkit/topology"
)

var tracing = flag.Bool("trace.smps", false, "have a failing seed of the chaos and isolation tests list every SMP that reached a device")

const clock = "04:05.000000"

// note logs what a test does, with the simulated time.
func (r *rig) note(format string, args ...any) {
	fmt.Fprintln(r.t.Output(), time.Now().Format(clock), fmt.Sprintf(format, args...))
}

// logger returns a log for the manager on a port, which is shown if the test fails.
func (r *rig) logger(port *topology.Port) *slog.Logger {
	return slog.New(slog.NewTextHandler(r.t.Output(), &slog.HandlerOptions{ReplaceAttr: finerTime})).With("at", port.GUID)
}

func finerTime(_ []string, a slog.Attr) slog.Attr {
	if a.Key == slog.TimeKey {
		return slog.String(a.Key, a.Value.Time().Format(clock))
	}
	return a
}

// traceSMPs follows the flag -trace.smps. A failure that depends on the order of goroutines may never come back, so a long run must record it.
func (r *rig) traceSMPs() {
	if *tracing {
		r.SetFirmware(testfabric.Firmware{Sees: func(q testfabric.Request) {
			r.note("%s: %v %s %#x %s", q.Node.Description, q.Method, q.AttributeID.Name(q.Class), q.Modifier, written(q))
		}})
	}
}

// written shows those fields of a Set that decide who can talk.
func written(q testfabric.Request) string {
	var (
		port    mad.PortInfo
		virtual mad.VPortInfo
		table   mad.PKeyTable
	)
	switch id := q.AttributeID; {
	case !q.IsSet():
	case id == mad.AttrPortInfo && port.Decode(q.Payload) == nil:
		return fmt.Sprintf("state=%v lid=%v sm=%v", port.State, port.LID, port.MasterSMLID)
	case id == mad.AttrVPortInfo && virtual.Decode(q.Payload) == nil:
		return fmt.Sprintf("state=%v guid=%v", virtual.State, virtual.GUID)
	case (id == mad.AttrPKeyTable || id == mad.AttrVPortPKeyTable) && table.Decode(q.Payload) == nil:
		return fmt.Sprint(isolation.Valid(table.Keys[:]))
	}
	return ""
}
