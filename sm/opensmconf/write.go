package opensmconf

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// defaults holds what each honoured option means while it is not set. The lane options are left out.
const defaults = `guid 0x0000000000000000
lmc_esp0 FALSE
m_key 0x0000000000000000
m_key_protection_level 0
m_key_lease_period 0
sm_key 0x0000000000000001
sa_key 0x0000000000000001
allowed_sm_guids (null)
part_enforce both
no_partition_enforcement FALSE
allow_both_pkeys FALSE
qos FALSE
node_name_map_name (null)
routing_engine (null)
root_guid_file (null)
cn_guid_file (null)
max_op_vls 5
subnet_timeout 18
packet_life_time 0x12
head_of_queue_lifetime 0x12
leaf_head_of_queue_lifetime 0x10
vl_stall_count 0x07
leaf_vl_stall_count 0x07
local_phy_errors_threshold 0x08
overrun_errors_threshold 0x08
use_mfttop TRUE
sm_priority 0
sm_inactive FALSE
sminfo_polling_timeout 10000
polling_retry_number 4
sweep_interval 10
sweep_on_trap TRUE
force_heavy_sweep FALSE
transaction_timeout 200
transaction_retries 3
consolidate_ipv6_snm_req FALSE
virt_enabled 0
log_flags 0x03
log_max_size 0
accum_log_file TRUE
daemon FALSE
`

// examples holds the options for which every value says more than silence does. They are written as comments.
const examples = `subnet_prefix 0xfe80000000000000
lmc 0
partition_config_file /etc/opensm/partitions.conf
qos_policy_file /etc/opensm/qos-policy.conf
qos_sl2vl 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,7
master_sm_priority 15
max_wire_smps 4
max_wire_smps_per_device 2
long_transaction_timeout 1000
use_optimized_slvl FALSE
log_file /var/log/opensm.log
`

// Options returns an opensm.conf that says what File and Overrides say together, as "opensm -c" writes one.
// It keeps the lines of File, and adds the defaults of other options. It holds the keys, and reads
// none of the files that the options name.
func (l *Loader) Options() ([]byte, error) {
	r := l.readOptions(false)
	if err := errors.Join(r.errs...); err != nil {
		return nil, err
	}
	added := map[string]string{}
	// A file that was found beside opensm.conf need not lie beside the new one.
	for option, named := range map[string]namedFile{"partition_config_file": r.partitions, "qos_policy_file": r.qosPolicy} {
		if _, given := r.given[option]; !given && named.path != "" {
			added[option] = named.path
		}
	}
	maps.Copy(added, l.Overrides)
	var text []byte
	for line := range strings.Lines(r.optionsText) {
		if _, replaced := added[firstWord(line)]; !replaced {
			text = fmt.Appendln(text, strings.TrimSuffix(line, "\n"))
		}
	}
	for _, option := range slices.Sorted(maps.Keys(added)) {
		if strings.ContainsAny(added[option], "#\r\n") {
			return nil, fmt.Errorf("the value of %s cannot be written to opensm.conf: it holds a # or a line end", option)
		}
		text = fmt.Appendln(text, option, added[option])
	}
	for _, list := range []struct{ mark, lines string }{{"", defaults}, {"#", examples}} {
		for line := range strings.Lines(list.lines) {
			_, given := r.given[firstWord(line)]
			suggested := list.mark != "" && strings.Contains(r.optionsText, list.mark+line)
			if !given && !suggested && added[firstWord(line)] == "" {
				text = append(text, list.mark+line...)
			}
		}
	}
	return text, nil
}

func firstWord(line string) string {
	for word := range strings.FieldsSeq(line) {
		return word
	}
	return ""
}
