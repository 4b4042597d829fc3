// Package filekind names the files that InfiniBand tools write, so that a reader which is
// given the wrong one can say what it got.
package filekind

import "regexp"

// kinds holds a line that is typical of each kind. The first that matches counts.
var kinds = []struct{ line, name string }{
	{`START_(NODES|PORTS|LINKS|RUN_INFO)\b`, "ibdiagnet's database (db_csv)"},
	{`#\s*:\s*IB#\s*:\s*Sta\b`, "ibdiagnet's network dump (net_dump)"},
	{`Unicast lids\s|\w*dump_ucast_routes:`, UnicastTables},
	{`Multicast mlids\s|LID\s*:\s*Out Port`, "a dump of multicast forwarding tables"},
	{`Switch: guid 0x`, "OpenSM's matrix of hop counts"},
	{`(Switch|Ca|Rt)\s*: 0x[[:xdigit:]]+ ports \d`, "a list of nodes without cables, as ibnodes prints it"},
	{`CA '.*'$|Infiniband device '|hca_id:`, "the status of local adapters"},
	{`Errors for |## Summary: \d+ nodes checked`, "the output of ibqueryerrors"},
	{`\w+Record dump:`, "the output of saquery"},
	{`\S+\s+-(\w+-)?([\d.]+G-)?>\s+\S+\s+\S+\s+\S+`, "an ibdm topology file"},
	{`SwitchName=`, "Slurm's topology.conf"},
	{`(strict\s+)?(di)?graph\b.*\{`, "a Graphviz picture"},
	{`0x[[:xdigit:]]+\s+"[^"]*"\s*(#.*)?$`, "a node name map"},
	{`0x[[:xdigit:]]{16} 0x[[:xdigit:]]{4} 0x[[:xdigit:]]{4}$`, "OpenSM's guid2lid"},
	{`(vendid|switchguid|caguid)=|(SW|CA)\s+\d+\s+\d+\s+0x`, Topology},
	{`.*\] ==\(.*\)==>`, "the output of iblinkinfo"},
	{`\{ \S+ Ports:`, "a list of links"},
	{`\{\s*"format"\s*:\s*"ibkit-fabric"`, "a snapshot of a fabric"},
	{`\A\s*(\[\s*)?\{\s*"`, "JSON of another program"},
	{`<\?xml\b`, "XML"},
}

// The kinds that a reader takes for its own.
const (
	Topology      = "the output of ibnetdiscover"
	UnicastTables = "a dump of unicast forwarding tables"
)

// Of returns a phrase such as "a node name map" for the file that starts with text, or "" if it knows none.
func Of(text string) string {
	const enough = 64 << 10
	text = text[:min(len(text), enough)]
	for _, kind := range kinds {
		// Only a file that is being refused gets here, so no program pays for the patterns at its start.
		if regexp.MustCompile(`(?m)^[ \t]*(?:` + kind.line + `)`).MatchString(text) {
			return kind.name
		}
	}
	return ""
}
