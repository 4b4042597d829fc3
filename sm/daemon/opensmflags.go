package daemon

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
)

// optionFlag is one of OpenSM's flags. Each sets an option of opensm.conf, and package opensmconf
// honours that or warns of it.
type optionFlag struct {
	long, short, option string
	// value is what a flag that takes no argument sets the option to.
	value string
	// usage is empty for a flag that has no effect, which the help leaves out.
	usage string
	// hexadecimal marks an argument that OpenSM reads so with or without "0x".
	hexadecimal bool
	// instead, if set, makes the flag an error, unless its argument is harmless. Its neglect would change the routes.
	instead, harmless string
}

const (
	useOwnRoutes    = "the engines compute all routes: a takeover keeps those that work, and \"routeplan --check\" judges a dump"
	useUpDown       = "use -R updn, which is free of deadlock on any fabric with one lane"
	useBalance      = "the engines spread the routes themselves: compare with \"routeplan\", and leave the flag out"
	useComputeNodes = "name the compute nodes with -u: all other hosts are routed too, wherever they are attached"
)

var optionFlags = []optionFlag{
	{long: "guid", short: "g", option: "guid", hexadecimal: true, usage: "use the local port with this `GUID`"},
	{long: "priority", short: "p", option: "sm_priority", usage: "the `PRIORITY`, from 0 to 15; the highest becomes master"},
	{long: "inactive", short: "I", option: "sm_inactive", value: "TRUE", usage: "take no part until a master says so"},
	{long: "smkey", short: "k", option: "sm_key", hexadecimal: true, usage: "the SM_Key; other users can see a `KEY` here, but not in -F"},
	{long: "subnet_prefix", option: "subnet_prefix", hexadecimal: true, usage: "the subnet `PREFIX` (default: that of the running fabric)"},
	{long: "lmc", short: "l", option: "lmc", usage: "give each host 2^`LMC` LIDs (default: as in the running fabric)"},
	{long: "routing_engine", short: "R", option: "routing_engine", usage: "the `ENGINES` to try in turn, of ftree, updn and minhop"},
	{long: "root_guid_file", short: "a", option: "root_guid_file", usage: "read the GUIDs of the root switches from `FILE`"},
	{long: "cn_guid_file", short: "u", option: "cn_guid_file", usage: "read the GUIDs of the compute nodes from `FILE`"},
	{long: "node-name-map", option: "node_name_map_name", usage: "take the names of hosts and switches from `FILE`"},
	{long: "Pconfig", short: "P", option: "partition_config_file", usage: "read the partitions from `FILE`"},
	{long: "part_enforce", short: "Z", option: "part_enforce", usage: "have switches check P_Keys in this `DIRECTION`: both, in, out or off"},
	{long: "no_part_enforce", short: "N", option: "no_partition_enforcement", value: "TRUE", usage: "the same as -Z off"},
	{long: "allow_both_pkeys", short: "W", option: "allow_both_pkeys", value: "TRUE", usage: "let a port hold a partition's limited and full key"},
	{long: "qos", short: "Q", option: "qos", value: "TRUE", usage: "program SL-to-VL maps and VL arbitration"},
	{long: "qos_policy_file", short: "Y", option: "qos_policy_file", usage: "read the QoS policy from `FILE`; needs -Q"},
	{long: "consolidate_ipv6_snm_req", option: "consolidate_ipv6_snm_req", value: "TRUE", usage: "put IPv6 solicited-node groups on one MLID"},
	{long: "sweep", short: "s", option: "sweep_interval", usage: "sweep every so many `SECONDS`; 0 is never"},
	{long: "timeout", short: "t", option: "transaction_timeout", usage: "wait so many `MILLISECONDS` for an answer"},
	{long: "retries", option: "transaction_retries", usage: "repeat a request this `NUMBER` of times"},
	{long: "maxsmps", short: "n", option: "max_wire_smps", usage: "keep at most this `NUMBER` of SMPs on the wire"},
	{long: "daemon", short: "B", option: "daemon", value: "TRUE", usage: "go to the background once the port is claimed"},
	{long: "log_file", short: "f", option: "log_file", usage: "log to `FILE` too, or to stdout instead; SIGUSR1 reopens it"},
	{long: "erase_log_file", short: "e", option: "accum_log_file", value: "FALSE", usage: "empty the log file at the start"},
	{long: "log_limit", short: "L", option: "log_max_size", usage: "empty the log file when it reaches `SIZE` MiB"},
	{long: "D", short: "D", option: "log_flags", usage: "the same as -v if `FLAGS` has 0x04 or 0x08"},
	{long: "V", short: "V", option: "log_flags", value: "0xff", usage: "the same as -v"},

	{long: "reassign_lids", short: "r", option: "reassign_lids", value: "TRUE"},
	{long: "honor_guid2lid", short: "x", option: "honor_guid2lid_file", value: "TRUE"},
	{long: "connect_roots", short: "z", option: "connect_roots", value: "TRUE"},
	{long: "ucast_cache", short: "A", option: "use_ucast_cache", value: "TRUE"},
	{long: "guid_routing_order_no_scatter", option: "guid_routing_order_no_scatter", value: "TRUE"},
	{long: "stay_on_fatal", short: "y", option: "exit_on_fatal", value: "FALSE"},
	{long: "sm_sl", option: "sm_sl"},
	{long: "sadb_file", short: "S", option: "sa_db_file"},
	{long: "prefix_routes_file", option: "prefix_routes_file"},
	{long: "console", short: "q", option: "console"},
	{long: "console-port", short: "C", option: "console_port"},
	{long: "dump_files_dir", option: "dump_files_dir"},
	{long: "log_prefix", option: "log_prefix"},
	{long: "congestion_control", option: "congestion_control", value: "TRUE"},
	{long: "cc_key", option: "cc_key"},
	{long: "perfmgr", option: "perfmgr", value: "TRUE"},
	{long: "perfmgr_sweep_time_s", option: "perfmgr_sweep_time_s"},

	{long: "lfts_file", short: "U", option: "lfts_file", instead: useOwnRoutes},
	{long: "lid_matrix_file", short: "M", option: "lid_matrix_dump_file", instead: useOwnRoutes},
	{long: "do_mesh_analysis", option: "do_mesh_analysis", value: "TRUE", instead: useUpDown},
	{long: "lash_start_vl", option: "lash_start_vl", instead: useUpDown, harmless: "0"},
	{long: "nue_max_num_vls", option: "nue_max_num_vls", instead: useUpDown, harmless: "1"},
	{long: "torus_config", option: "torus_config", instead: useUpDown},
	{long: "port_search_ordering_file", short: "O", option: "port_search_ordering_file", instead: useUpDown},
	{long: "dimn_ports_file", option: "dimn_ports_file", instead: useUpDown},
	{long: "ids_guid_file", short: "m", option: "ids_guid_file", instead: "name the root switches with -a"},
	{long: "io_guid_file", short: "G", option: "io_guid_file", instead: useComputeNodes},
	{long: "max_reverse_hops", short: "H", option: "max_reverse_hops", instead: useComputeNodes, harmless: "0"},
	{long: "ignore_guids", short: "i", option: "port_prof_ignore_file", instead: useComputeNodes},
	{long: "hop_weights_file", short: "w", option: "hop_weights_file", instead: useBalance},
	{long: "guid_routing_order_file", short: "X", option: "guid_routing_order_file", instead: useBalance},
	{long: "port-shifting", option: "port_shifting", value: "TRUE", instead: useBalance},
	{long: "scatter-ports", option: "scatter_ports", instead: useBalance, harmless: "0"},
}

// debugOptions holds the option that each number after -d turns on.
var debugOptions = []string{"ignore_other_sm", "single_thread", "force_log_flush", "disable_multicast"}

// otherOpenSMFlags are those of OpenSM's flags that set no one option.
var otherOpenSMFlags = []string{"config", "create-config", "debug", "help", "once", "pidfile", "verbose", "version"}

func (f *optionFlag) add(set *pflag.FlagSet) {
	if f.value == "" {
		set.StringP(f.long, f.short, "", f.usage)
	} else {
		set.BoolP(f.long, f.short, false, f.usage)
	}
	set.Lookup(f.long).Hidden = f.usage == ""
}

// apply adds what the flag says, if it was given, to the overrides of opensm.conf.
func (f *optionFlag) apply(set *pflag.FlagSet, overrides map[string]string) error {
	if !set.Changed(f.long) {
		return nil
	}
	value := set.Lookup(f.long).Value.String()
	switch {
	case f.value != "" && value == "true":
		value = f.value
	case f.value == "TRUE":
		value = "FALSE"
	case f.value != "":
		return nil
	case f.hexadecimal && value != "" && !strings.HasPrefix(strings.ToLower(value), "0x"):
		value = "0x" + value
	}
	if f.instead != "" && !slices.Contains([]string{f.harmless, "FALSE", "(null)"}, value) {
		name := "--" + f.long
		if f.short != "" {
			name += fmt.Sprintf(" (-%s)", f.short)
		}
		return Usagef("%s is not supported, and the routes would differ without it; %s", name, f.instead)
	}
	overrides[f.option] = value
	return nil
}

// applyDebug passes over a number that stands for no option, as OpenSM does.
func applyDebug(numbers []string, overrides map[string]string) {
	for _, number := range numbers {
		n, err := strconv.ParseUint(number, 0, 8)
		if err == nil && int(n) < len(debugOptions) {
			overrides[debugOptions[n]] = "TRUE"
		}
	}
}

// spellOut rewrites the forms that OpenSM takes and pflag does not: a long flag after one dash,
// one of OpenSM's that is cut to a unique prefix, and -?.
func spellOut(set *pflag.FlagSet, args []string) []string {
	args = slices.Clone(args)
	for i := 0; i < len(args) && args[i] != "--"; i++ {
		word, isFlag := strings.CutPrefix(args[i], "-")
		word, twoDashes := strings.CutPrefix(word, "-")
		name, _, hasValue := strings.Cut(word, "=")
		long := ""
		if twoDashes || len(word) > 1 {
			long = longFlag(set, name)
		}
		switch {
		case !isFlag:
		case word == "?":
			args[i] = "--help"
		case long != "":
			args[i] = "--" + long + word[len(name):]
			if !hasValue && needsValue(set.Lookup(long)) {
				i++
			}
		case !twoDashes && endsWantingValue(set, word):
			i++
		}
	}
	return args
}

// longFlag returns the flag that name stands for, or "".
func longFlag(set *pflag.FlagSet, name string) string {
	if set.Lookup(name) != nil {
		return name
	}
	names := slices.Clone(otherOpenSMFlags)
	for _, flag := range optionFlags {
		names = append(names, flag.long)
	}
	names = slices.DeleteFunc(names, func(long string) bool { return !strings.HasPrefix(long, name) })
	if len(names) != 1 {
		return ""
	}
	return names[0]
}

func needsValue(flag *pflag.Flag) bool { return flag != nil && flag.NoOptDefVal == "" }

// endsWantingValue reports whether the next argument belongs to a run of short flags, as after -oF.
func endsWantingValue(set *pflag.FlagSet, letters string) bool {
	for i := range len(letters) {
		if needsValue(set.ShorthandLookup(letters[i : i+1])) {
			return i == len(letters)-1
		}
	}
	return false
}
