package opensmconf

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
)

// setting is an option as it was written.
type setting struct{ name, value textfile.Span }

type setter func(*reader, setting) error

// honoured holds the options that have an effect.
var honoured = withLaneOptions(map[string]setter{
	"guid":          number(math.MaxUint64, func(r *reader, guid mad.GUID) { r.Port = guid }),
	"subnet_prefix": number(math.MaxUint64, func(r *reader, prefix mad.SubnetPrefix) { r.Config.Addresses.Prefix = prefix }),
	"lmc":           number(mad.MaxLMC, func(r *reader, lmc mad.LMC) { r.Config.Addresses.LMC, r.Config.Addresses.ForceLMC = lmc, true }),
	"lmc_esp0":      boolean(func(r *reader, on bool) { r.Config.Addresses.SwitchLMC = on }),

	"m_key":                  key(func(r *reader, k mad.Key) { r.Config.Keys.M = k }),
	"sm_key":                 key(func(r *reader, k mad.Key) { r.Config.Keys.SM = &k }),
	"sa_key":                 key(func(r *reader, k mad.Key) { r.Config.Keys.SA = &k }),
	"allowed_sm_guids":       setAllowedManagers,
	"m_key_protection_level": number(3, func(r *reader, level uint8) { r.Config.Keys.Protection = level }),
	"m_key_lease_period":     number(math.MaxUint16, func(r *reader, n time.Duration) { r.Config.Keys.Lease = n * time.Second }),

	"partition_config_file":    file(func(r *reader) *namedFile { return &r.partitions }),
	"part_enforce":             setEnforcement,
	"allow_both_pkeys":         boolean(func(r *reader, on bool) { r.Config.Isolation.AllowBoth = on }),
	"no_partition_enforcement": boolean(func(r *reader, on bool) { r.noEnforcement = on }),

	"qos":             boolean(func(r *reader, on bool) { r.qos = on }),
	"qos_policy_file": file(func(r *reader) *namedFile { return &r.qosPolicy }),

	"node_name_map_name": file(func(r *reader) *namedFile { return &r.names }),

	"routing_engine": setEngines,
	"root_guid_file": file(func(r *reader) *namedFile { return &r.roots }),
	"cn_guid_file":   file(func(r *reader) *namedFile { return &r.computeNodes }),

	"max_op_vls":                  setMaxVLs,
	"subnet_timeout":              number(31, func(r *reader, t mad.Lifetime) { r.Config.Links.SubnetTimeout = &t }),
	"packet_life_time":            number(31, func(r *reader, t mad.Lifetime) { r.Config.Links.SwitchLifetime = &t }),
	"head_of_queue_lifetime":      number(31, func(r *reader, t mad.Lifetime) { r.Config.Links.HeadOfQueue = &t }),
	"leaf_head_of_queue_lifetime": number(31, func(r *reader, t mad.Lifetime) { r.Config.Links.HostHeadOfQueue = &t }),
	"vl_stall_count":              number(7, func(r *reader, n uint8) { r.Config.Links.VLStalls = &n }),
	"leaf_vl_stall_count":         number(7, func(r *reader, n uint8) { r.Config.Links.HostVLStalls = &n }),
	"local_phy_errors_threshold":  number(15, func(r *reader, n uint8) { r.Config.Links.PhyErrors = &n }),
	"overrun_errors_threshold":    number(15, func(r *reader, n uint8) { r.Config.Links.OverrunErrors = &n }),
	"use_optimized_slvl":          boolean(func(r *reader, on bool) { r.Config.Links.PlainSLToVL = !on }),
	"use_mfttop":                  boolean(func(r *reader, on bool) { r.Config.Links.NoMulticastTop = !on }),

	"sm_priority":            number(mad.MaxPriority, func(r *reader, p mad.Priority) { r.Config.Priority = p }),
	"master_sm_priority":     number(mad.MaxPriority, func(r *reader, p mad.Priority) { r.Config.Election.MasterPriority = p }),
	"sm_inactive":            boolean(func(r *reader, on bool) { r.Config.Election.Inactive = on }),
	"sminfo_polling_timeout": number(1<<16*1000, func(r *reader, n time.Duration) { r.Config.Election.PollInterval = n * time.Millisecond }),
	"polling_retry_number":   number(1<<16, func(r *reader, n int) { r.Config.Election.PollRetries = &n }),

	"sweep_interval":      number(math.MaxUint32, setSweepInterval),
	"sweep_on_trap":       boolean(func(r *reader, on bool) { r.Config.Sweep.IgnoreTraps = !on }),
	"force_heavy_sweep":   boolean(func(r *reader, on bool) { r.heavySweeps = on }),
	"max_wire_smps":       window(func(r *reader) *int { return &r.Config.Sweep.Window }),
	"transaction_timeout": number(math.MaxUint32, func(r *reader, n time.Duration) { r.Config.Sweep.Timeout = n * time.Millisecond }),
	"transaction_retries": number(1<<16, func(r *reader, n int) { r.Config.Sweep.Attempts = n + 1 }),

	"max_wire_smps_per_device": window(func(r *reader) *int { return &r.Config.Sweep.DeviceWindow }),
	"long_transaction_timeout": number(math.MaxUint32, func(r *reader, n time.Duration) { r.Config.Sweep.LongTimeout = n * time.Millisecond }),

	"virt_enabled": number(2, func(r *reader, mode uint8) { r.Config.Vendor.VirtualPorts = mode == 2 }),

	"consolidate_ipv6_snm_req": boolean(func(r *reader, on bool) { r.Config.SA.ShareSolicitedNodeMLIDs = on }),

	"daemon":         boolean(func(r *reader, on bool) { r.Process.Daemon = on }),
	"log_file":       setLogFile,
	"accum_log_file": boolean(func(r *reader, on bool) { r.Process.EraseLog = !on }),
	"log_max_size":   number(math.MaxUint32, func(r *reader, mebibytes int64) { r.Process.LogLimit = mebibytes << 20 }),
	"log_flags":      number(math.MaxUint8, func(r *reader, bits uint8) { r.Process.Verbose = bits&verboseLogFlags != 0 }),
})

// verboseLogFlags are the bits of log_flags that OpenSM calls VERBOSE and DEBUG.
const verboseLogFlags = 0x0c

func number[T ~uint8 | ~uint64 | ~int | ~int64](most T, set func(*reader, T)) setter {
	return func(r *reader, s setting) error {
		n, err := s.value.Number(s.name.Text, uint64(most))
		if err == nil {
			set(r, T(n))
		}
		return err
	}
}

// boolean reads as OpenSM does, so that a site's "true" does not start to mean something else.
func boolean(set func(*reader, bool)) setter {
	return func(r *reader, s setting) error {
		switch text := s.value.Text; {
		case text == "TRUE":
			set(r, true)
			return nil
		case slices.Contains([]string{"true", "yes", "on", "1"}, strings.ToLower(text)):
			r.warn(s.value, "%s %s means FALSE, as in OpenSM: write TRUE in capitals", s.name.Text, text)
		case text == "" || !isOff(text):
			return s.value.Errorf("invalid %s %s: want TRUE or FALSE", s.name.Text, s.value.Quoted())
		}
		set(r, false)
		return nil
	}
}

func key(set func(*reader, mad.Key)) setter {
	return func(r *reader, s setting) error {
		k, err := readKey(s.value, s.name.Text)
		set(r, k)
		return err
	}
}

// readKey keeps the text out of its error.
func readKey(value textfile.Span, what string) (mad.Key, error) {
	n, err := value.Number(what, math.MaxUint64)
	if err != nil {
		return 0, value.Errorf("invalid %s: want 0x and up to 16 hexadecimal digits", what)
	}
	return mad.Key(n), nil
}

func file(field func(*reader) *namedFile) setter {
	return func(r *reader, s setting) error {
		named := namedFile{option: s.name.Text, path: s.value.Text, at: s.value}
		switch {
		case named.path == null:
			named = namedFile{}
		case named.path != "":
		case !inFile(s.name) || field(r) == &r.partitions:
			return s.value.Errorf("%s has no value: want a path, or %s for no file", s.name.Text, null)
		default: // A template may leave the value so.
			r.warn(s.value, "%s has no value, so no file is read", s.name.Text)
		}
		*field(r) = named
		return nil
	}
}

// setAllowedManagers reads port GUIDs with commas between them. NVIDIA's manager writes (null) or 0 for none.
func setAllowedManagers(r *reader, s setting) error {
	var allowed []mad.GUID
	for rest, more := s.value, s.value.Text != null; more; {
		var item textfile.Span
		item, rest, more = rest.Cut(", \t")
		if item.Text == "" {
			continue
		}
		guid, err := item.Number("port GUID in "+s.name.Text, math.MaxUint64)
		if err != nil {
			return err
		}
		if guid != 0 {
			allowed = append(allowed, mad.GUID(guid))
		}
	}
	r.Config.Keys.AllowedManagers = allowed
	return nil
}

func setEnforcement(r *reader, s setting) error {
	names := []string{sm.EnforceBoth: "both", sm.EnforceInbound: "in", sm.EnforceOutbound: "out", sm.EnforceOff: "off"}
	kind := slices.Index(names, s.value.Text)
	if kind < 0 {
		return s.value.Errorf("invalid part_enforce %s: want both, in, out or off", s.value.Quoted())
	}
	r.Config.Isolation.Enforcement = sm.Enforcement(kind)
	return nil
}

func setMaxVLs(r *reader, s setting) error {
	code, err := s.value.Number(s.name.Text, math.MaxUint8)
	if code > uint64(mad.VLs15) {
		r.warn(s.value, "max_op_vls %d sets no limit: it is a code, and 1 to 5 stand for 1, 2, 4, 8 and 15 lanes", code)
		code = 0
	}
	r.Config.Links.MaxVLs = mad.VLCount(code)
	return err
}

func setSweepInterval(r *reader, seconds time.Duration) {
	r.Config.Sweep.Interval = seconds * time.Second
	if seconds == 0 {
		r.Config.Sweep.Interval = -1
	}
}

func window(field func(*reader) *int) setter {
	const widest = 1024
	return func(r *reader, s setting) error {
		n, err := s.value.Number(s.name.Text, math.MaxUint32)
		if err == nil && (n == 0 || n > widest) {
			r.warn(s.value, "%s %d has no effect: switches drop SMPs that come with no limit, so the default holds", s.name.Text, n)
			n = 0
		}
		*field(r) = int(n)
		return err
	}
}

func setLogFile(r *reader, s setting) error {
	switch s.value.Text {
	case null:
		r.Process.LogFile = ""
	case "-":
		r.Process.LogFile = "stdout"
	default:
		r.Process.LogFile = s.value.Text
	}
	return nil
}
