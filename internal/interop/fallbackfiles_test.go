//go:build interop

package interop_test

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/ibkit/ibkit/mad"
)

// hostGUID returns the port GUID of a host on the first leaf of ft2-16.
func hostGUID(n int) mad.GUID { return 0x0002c90300000005 + 4*mad.GUID(n) }

// writer makes up files as people write them: mostly plain, with an odd habit here and there.
type writer struct {
	*rand.Rand
	text strings.Builder
}

func (w *writer) pick(forms ...string) string { return forms[w.IntN(len(forms))] }

// rarely returns the usual form, or one time in so many one of the others.
func (w *writer) rarely(times int, usual string, others ...string) string {
	if w.IntN(times) > 0 {
		return usual
	}
	return w.pick(others...)
}

func (w *writer) put(pieces ...string) { w.text.WriteString(strings.Join(pieces, "")) }

func (w *writer) space() string { return w.pick("", "", " ", " ", "\t") }

func (w *writer) endLine() {
	w.put(w.rarely(8, "", " ", " # a note", "\t# mtu=5, sl=3", "\n", "\n# once: a=0x9, ipoib, rate=7, sl=2 : ALL;"), w.rarely(400, "", "\u00a0", "\f"), "\n")
}

// saved returns the text as some editor would save it.
func (w *writer) saved() string {
	text := w.rarely(30, "", "\ufeff", "#"+strings.Repeat(" wide", 900)+"\n") + w.text.String()
	text = strings.ReplaceAll(text, "\n", w.rarely(30, "\n", "\r\n"))
	return w.rarely(8, text, strings.TrimSuffix(text, "\n"), text+"# the end")
}

func (w *writer) guid() string {
	guid := hostGUID(1 + w.IntN(3))
	return w.rarely(4, guid.String(), fmt.Sprintf("%#x", uint64(guid)), fmt.Sprintf("0X%X", uint64(guid)), fmt.Sprint(uint64(guid)))
}

func (w *writer) groupFlags() {
	for range w.IntN(3) {
		w.put(w.space(), ",", w.space(), w.rarely(20,
			w.pick("mtu=5", "mtu = 3", "m=0x4", "rate=7", "rate=6", "sl=1", "sl=2", "Q_Key=0x77", "TClass=3", "FlowLabel=9", "scope=2", "scope=5", ""),
			"mtu=4K", "mtu=1024", "rate=40G"))
	}
}

func (w *writer) partitionSite() map[string]string {
	long := strings.Repeat("tenant", 6)
	if w.IntN(4) > 0 {
		w.put(w.pick("Default=0x7fff", "Default", "Mgmt=0xffff"), w.pick("", ", ipoib", ", indx0"), " : ", w.pick("ALL=full", "ALL, SELF=full", "ALL_SWITCHES=full"), ";")
		w.endLine()
	}
	for range 1 + w.IntN(3) {
		w.put(w.pick("red", "blue", "my net", "", w.rarely(3, "green", long)), w.rarely(4, w.pick("=1", "=0x8002", " = 0x100", "=0x10"), "", "=0"))
		w.put(w.pick("", ",ipoib", ",ipoib", ", ipo"), w.pick("", "", ",defmember=full", ", def=both"), w.rarely(8, "", ",indx0", ",indx0", ", ind"))
		w.groupFlags()
		w.put(w.space(), ":")
		for range w.IntN(5) - 2 {
			w.endLine()
			w.put("  mgid=", w.pick("ff12:401b::1", "ff12:601b::16", "ff12::7", "ff15::8", "ff12:401b::ffff:ffff"))
			w.groupFlags()
			w.endLine()
		}
		for i := range 1 + w.IntN(4) {
			if i > 0 {
				w.put(w.pick(",", ", ", ",\n\t", "\n", " ,", ",,"))
			}
			w.put(w.space(), w.rarely(3, w.guid(), "ALL", "ALL_CAS", "ALL_SW", "SELF", w.rarely(5, "ALL_ROUTERS", "ALL_VCAS")), w.pick("", "=full", " = f", "=limi", "=both"))
		}
		w.put(w.rarely(20, w.pick(";", " ;", ",;", "\nNONE;"), "\n;", ";;", ", mgid=ff12::9;"))
		if w.IntN(6) > 0 {
			w.endLine()
		}
	}
	return map[string]string{"opensm.conf": "sa_db_dump TRUE\n" + w.pick("", "qos TRUE\n") + w.rarely(6, "", "allow_both_pkeys TRUE\n"), "partitions.conf": w.saved()}
}

func (w *writer) field(name string, items ...string) {
	w.put(w.space(), name, w.pick(": ", ":", " : "))
	for i, item := range items {
		if i > 0 {
			w.put(w.rarely(8, w.pick(",", ", ", " , "), ",\n  ", ",\n  ", ",,"))
		}
		w.put(item)
	}
	w.put(w.rarely(150, "", ","))
	w.endLine()
}

func (w *writer) block(keyword string, contents func()) {
	w.put(keyword)
	w.endLine()
	contents()
	w.put("end-", keyword)
	w.endLine()
}

// name returns a name as it stands in one place.
func (w *writer) name(name string) string {
	return w.rarely(10, name, `"`+name+`"`, strings.ToUpper(name))
}

func (w *writer) portGroup(name string) {
	w.field("name", w.name(name))
	if w.IntN(3) == 0 {
		w.field("use", w.rarely(6, "our port-group: all, 2 of them", "", `the "big" ones`, `19" racks`))
	}
	portName := func() string {
		name := fmt.Sprintf("node0000%d mlx5_0/%s1", w.IntN(4), w.pick("P", "p"))
		return w.rarely(8, `"`+name+`"`, name, `"leaf000/P0"`)
	}
	switch w.IntN(5) {
	case 0:
		w.field("port-guid", w.guid(), w.guid()+w.pick("-", " - ")+w.guid())
	case 1:
		w.field("port-name", portName(), portName())
	case 2:
		w.field("partition", w.rarely(4, w.pick("red", `"my net"`, "Default"), "my net"))
	case 3:
		w.field("pkey", w.pick("1", "0x8001", "1-2"))
	default:
		w.field("node-type", w.pick("SELF", "ca"), w.pick("Switch", "ROUTER"))
	}
}

func (w *writer) qosSite() map[string]string {
	groups := []string{w.pick("Storage", "Virtual Servers", "rack-1"), w.rarely(15, w.pick("ca", "2nd", "default"), "port-group-b", "a:b")}
	levels := []string{"DEFAULT", w.pick("bulk", "Low Latency"), "3"}
	w.block("port-groups", func() {
		for _, name := range groups {
			w.block("port-group", func() { w.portGroup(name) })
		}
	})
	w.block("qos-levels", func() {
		for i, name := range levels {
			w.block("qos-level", func() {
				w.field("name", w.name(name))
				w.field("sl", fmt.Sprint(i+1))
				if w.IntN(4) == 0 {
					w.field("mtu-limit", w.rarely(6, w.pick("2", "0x3"), "1K", "512"))
				}
			})
		}
	})
	w.block("qos-match-rules", func() {
		for range 1 + w.IntN(3) {
			w.block("qos-match-rule", func() {
				w.field(w.pick("source", "destination"), []string{w.name(groups[0]), w.name(groups[1])}[w.IntN(2):]...)
				if extra := w.IntN(6); extra < 3 {
					w.field([]string{"pkey", "qos-class", "service-id"}[extra], w.pick("1-5", "0x7"), []string{"9", "0x9", "0x10000-0x10009"}[extra])
				}
				w.field("qos-level-name", w.name(w.pick(levels[1:]...)))
			})
		}
	})
	w.block("qos-ulps", func() {
		for range min(w.IntN(20), 1+w.IntN(2)) {
			w.field(w.pick("sdp", "RDS", "sdp, port-num 5, 7-9", "ipoib", "ipoib, pkey 1", "ipoib,pkey 2", "any, pkey 0x8001", "any, service-id 0x10005",
				"srp, target-port-guid "+w.guid(), "any, source-port-guid "+w.guid(), "any, source-target-port-guid "+w.guid()+","+w.guid(), "default"),
				fmt.Sprint(4+w.IntN(3)))
		}
	})
	return map[string]string{
		"opensm.conf": "qos TRUE\n", "qos-policy.conf": w.saved(),
		"partitions.conf": fmt.Sprintf("Default=0x7fff, ipoib : ALL=full;\nred=1 : %v=full, %v=full;\nmy net=2 : %v=full, %v;\n", hostGUID(1), hostGUID(2), hostGUID(3), hostGUID(1)),
	}
}

func (w *writer) optionsSite() map[string]string {
	// A value in the file keeps our own default, which is to leave the option unset, out of the comparison.
	for _, option := range [][]string{
		{"sm_priority", "7", "0xf", "03"},
		{"sweep_interval", "30", "5", "0"},
		{"lmc", "1", "0X2"},
		{"m_key", "0x1234", "99"},
		{"m_key_protection_level", "0", "0", "1"},
		{"m_key_lease_period", "0", "20"},
		{"part_enforce", "both", "in", "off"},
		{"allow_both_pkeys", "TRUE", "true", "FALSE", "1"},
		{"qos", "TRUE", "Yes", "false"},
		{"routing_engine", "updn", "ftree,updn", "ftree, minhop", "(null)"},
	} {
		quote := w.rarely(6, "", `"`, "'")
		w.put(w.space(), option[0], w.pick(" ", "\t", "   "), w.space(), quote, w.pick(option[1:]...), quote)
		w.endLine()
		w.put(w.rarely(10, "", "lmc=3\n", "LMC 3\n", "sm_priority 2\n", "; lmc 3\n", "#"+strings.Repeat("-", 1021)+"lmc 4\n"))
	}
	return map[string]string{"opensm.conf": w.saved()}
}
