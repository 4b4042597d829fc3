package opensmconf

import (
	"maps"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/ibkit/ibkit/internal/textfile"
)

type optionKind uint8

const (
	unknownOption optionKind = iota
	honouredOption
	ignoredOption // OpenSM's, with no effect here
	vendorOption
)

func kindOf(name string) optionKind { return kinds()[name] }

var kinds = sync.OnceValue(func() map[string]optionKind {
	all := map[string]optionKind{}
	for _, name := range slices.AppendSeq(strings.Fields(vendorTuning), maps.Keys(vendorFeatures)) {
		all[name] = vendorOption
	}
	for name := range ignoredOptions() {
		all[name] = ignoredOption
	}
	for name := range honoured {
		all[name] = honouredOption
	}
	return all
})

// optionNames lists those that have an effect first, so that they win a tie among suggestions.
var optionNames = sync.OnceValue(func() []string {
	names := slices.Sorted(maps.Keys(kinds()))
	slices.SortStableFunc(names, func(a, b string) int { return int(kindOf(a)) - int(kindOf(b)) })
	return names
})

// myths holds the truth about options that guides describe and no manager has.
var myths = map[string]string{
	"sminterval":           "a standby's polling is set by sminfo_polling_timeout and polling_retry_number, and sweeps by sweep_interval",
	"pkey_enforce":         "the real one is part_enforce, and it is on by default",
	"force_ipoib_sl":       "give the partition an sl= flag in partitions.conf",
	"enable_extended_lids": "LIDs have 16 bits, and a subnet has 49,151 unicast ones",
	"priority":             "the real one is sm_priority",
}

// ignoredGroups lists OpenSM's options that have no effect, by what happens instead. After
// "=" come the values that ask for nothing else than that; a bare name means any "off" value.
var ignoredGroups = []struct{ instead, options string }{
	{"there is one log, whose every line is written at once, and there are no dump files",
		`force_log_flush=TRUE|FALSE log_prefix dump_files_dir=log per_module_logging_file=per-module-logging.conf`},
	{"there is no console and no plug-in",
		`console console_port=10000 single_thread event_plugin_name event_plugin_options event_db_dump_file`},
	{"the manager reads no counters; package counters and fabricscan do",
		`perfmgr perfmgr_redir=TRUE perfmgr_sweep_time_s=180 perfmgr_max_outstanding_queries=500 perfmgr_ignore_cas
		perfmgr_rm_nodes=TRUE perfmgr_log_errors=TRUE perfmgr_query_cpi=TRUE|FALSE perfmgr_xmit_wait_log perfmgr_xmit_wait_threshold=65535`},
	{"congestion control is left as it is",
		`congestion_control cc_key cc_max_outstanding_mads=500 cc_cct cc_sw_cong_setting_control_map cc_sw_cong_setting_victim_mask
		cc_sw_cong_setting_credit_mask cc_sw_cong_setting_threshold cc_sw_cong_setting_packet_size cc_sw_cong_setting_marking_rate
		cc_sw_cong_setting_credit_starvation_threshold cc_sw_cong_setting_credit_starvation_return_delay
		cc_ca_cong_setting_port_control cc_ca_cong_setting_control_map cc_ca_cong_setting_ccti_timer cc_ca_cong_setting_ccti_increase
		cc_ca_cong_setting_trigger_threshold cc_ca_cong_setting_ccti_min`},
	{"the engines take no hint but the root and compute-node files",
		`port_prof_ignore_file hop_weights_file dimn_ports_file port_search_ordering_file port_profile_switch_nodes
		avoid_throttled_links lid_matrix_dump_file lfts_file io_guid_file port_shifting scatter_ports max_reverse_hops
		ids_guid_file guid_routing_order_file guid_routing_order_no_scatter quasi_ftree_indexing do_mesh_analysis lash_start_vl
		nue_max_num_vls=1 nue_include_switches torus_config=torus-2QoS.conf`},
	{"every switch always has a route to every other", `connect_roots=TRUE|FALSE`},
	{"routes that still work are always kept", `use_ucast_cache=TRUE|FALSE`},
	{"links keep the speeds and widths that their ports enable",
		`force_link_speed=15|0 force_link_speed_ext=31|0 force_link_width=255|0 fdr10=1|0|255`},
	{"a port keeps the LID that it has, or had", `reassign_lids honor_guid2lid_file`},
	{"a key keeps its index while it is in use", `keep_pkey_indexes=TRUE`},
	{"every known M_Key is tried", `m_key_lookup=TRUE`},
	{"the manager always takes part in the election", `ignore_other_sm`},
	{"a fault on the fabric never ends the manager", `exit_on_fatal=TRUE|FALSE`},
	{"the Store keeps memberships, services and subscriptions, and syncs every write", `sa_db_file sa_db_dump fsync_high_avail_files=TRUE`},
	{"max_wire_smps applies to all SMPs", `max_wire_smps2=4 max_smps_timeout=600000`},
	{"max_op_vls limits the lanes; in OpenSM too only torus-2QoS reads this option",
		`qos_max_vls=0|15 qos_ca_max_vls=0|15 qos_sw0_max_vls=0|15 qos_swe_max_vls=0|15 qos_rtr_max_vls=0|15`},
	{"a lane table that a device refuses is always reported", `suppress_sl2vl_mad_status_errors`},
	{"hosts reach the manager on SL 0", `sm_sl`},
	{"no paths are given to other subnets", `prefix_routes_file=prefix-routes.conf`},
	{"a port that sends many traps stays enabled", `babbling_port_policy`},
	{"subnet administration behaves as with OpenSM's default",
		`disable_multicast no_clients_rereg drop_event_subscriptions ipoib_mcgroup_creation_validation=TRUE mcgroup_join_validation=TRUE
		use_original_extended_sa_rates_only max_rate_enum=63 enable_quirks sm_assigned_guid max_msg_fifo_timeout=10000`},
}

type ignoredValues struct {
	instead string
	quiet   []string
}

var ignoredOptions = sync.OnceValue(func() map[string]ignoredValues {
	options := map[string]ignoredValues{}
	for _, group := range ignoredGroups {
		for entry := range strings.FieldsSeq(group.options) {
			name, values, _ := strings.Cut(entry, "=")
			options[name] = ignoredValues{group.instead, strings.FieldsFunc(values, func(r rune) bool { return r == '|' })}
		}
	}
	return options
})

// ignored warns of an option with no effect, unless its value asks for nothing. The value is not shown: it may be a key.
func ignored(r *reader, name, value textfile.Span) {
	option, text := ignoredOptions()[name.Text], value.Text
	if n, err := strconv.ParseUint(text, 0, 64); err == nil {
		text = strconv.FormatUint(n, 10)
	}
	// Distributions put the stock files in different directories.
	quiet := slices.Contains(option.quiet, path.Base(text)) || text == null || len(option.quiet) == 0 && isOff(text)
	if quiet && strings.HasSuffix(text, ".conf") {
		_, err := os.Stat(text)
		quiet = err != nil
	}
	if !quiet {
		r.warn(name, "%s has no effect: %s", name.Text, option.instead)
	}
}

// isOff recognises the ways to write "nothing": (null), FALSE, and zeros such as "0x00" and "0:0".
func isOff(value string) bool {
	return slices.Contains([]string{null, "false", "off", "no"}, strings.ToLower(value)) || strings.Trim(value, "0x: \t") == ""
}
