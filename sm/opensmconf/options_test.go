package opensmconf_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/sm/opensmconf"
	"github.com/ibkit/ibkit/sm/qos"
)

// site writes pairs of a name and a text to a new working directory, and returns a Loader for its opensm.conf.
func site(t testing.TB, files ...string) *opensmconf.Loader {
	t.Chdir(t.TempDir())
	write(t, files...)
	return &opensmconf.Loader{File: "opensm.conf"}
}

func write(t testing.TB, files ...string) {
	for i := 0; i < len(files); i += 2 {
		require.NoError(t, os.WriteFile(files[i], []byte(files[i+1]), 0o600))
	}
}

func load(t *testing.T, loader *opensmconf.Loader) *opensmconf.Result {
	t.Helper()
	result, err := loader.Load()
	require.NoError(t, err)
	return result
}

const everyOption = `# A site's own.
guid 0x0002c90300000009
subnet_prefix 0xfec0000000000001
lmc 2
lmc_esp0 TRUE
m_key 0x11
sm_key 0
sa_key 0x33   # a comment
m_key_protection_level 2
m_key_lease_period 60
part_enforce "both"
allow_both_pkeys TRUE
max_op_vls 3
subnet_timeout 17
packet_life_time 0x13
head_of_queue_lifetime 0x14
leaf_head_of_queue_lifetime 0
vl_stall_count 6
leaf_vl_stall_count 5
local_phy_errors_threshold 0x04
overrun_errors_threshold 3
	sm_priority	7
master_sm_priority 15
sm_inactive TRUE
sminfo_polling_timeout 500
polling_retry_number 0
sweep_interval 30
sweep_on_trap FALSE
force_heavy_sweep TRUE
max_wire_smps 8
transaction_timeout 100
transaction_retries 5
max_wire_smps_per_device 3
long_transaction_timeout 700
use_optimized_slvl FALSE
use_mfttop FALSE
daemon TRUE
log_file /tmp/sm.log
accum_log_file FALSE
log_max_size 2
log_flags 0x07
consolidate_ipv6_snm_req TRUE
routing_engine (null)
qos TRUE
qos_high_limit 255
qos_ca_high_limit -1
qos_ca_vlarb_high 0:4, 1:8,
qos_swe_vlarb_low 2:64
qos_sw0_sl2vl 0,1,2,3,0,1,2,3,0,1,2,3,0,1,2,15
qos_rtr_high_limit 0
qos_rtr_sl2vl (null)
`

func TestEveryHonouredOption(t *testing.T) {
	process := opensmconf.Process{Daemon: true, LogFile: "/tmp/sm.log", EraseLog: true, LogLimit: 2 << 20, Verbose: true}
	want := &opensmconf.Result{Port: 0x0002c90300000009, Process: process, Config: sm.Config{
		Priority:  7,
		Addresses: sm.AddressConfig{Prefix: 0xfec0000000000001, LMC: 2, ForceLMC: true, SwitchLMC: true},
		Keys:      sm.KeyConfig{M: 0x11, SM: new(mad.Key(0)), SA: new(mad.Key(0x33)), Protection: 2, Lease: time.Minute},
		Isolation: sm.IsolationConfig{AllowBoth: true},
		Links: sm.LinkConfig{
			MaxVLs: mad.VLs4, SubnetTimeout: new(mad.Lifetime(17)), SwitchLifetime: new(mad.Lifetime(19)),
			HeadOfQueue: new(mad.Lifetime(20)), HostHeadOfQueue: new(mad.Lifetime(0)),
			VLStalls: new(uint8(6)), HostVLStalls: new(uint8(5)), PhyErrors: new(uint8(4)), OverrunErrors: new(uint8(3)),
			PlainSLToVL: true, NoMulticastTop: true,
		},
		Election: sm.ElectionConfig{MasterPriority: 15, Inactive: true, PollInterval: time.Second / 2, PollRetries: new(0)},
		Sweep: sm.SweepConfig{
			Interval: 30 * time.Second, FullInterval: 30 * time.Second, IgnoreTraps: true, Window: 8, Timeout: time.Second / 10, Attempts: 6,
			DeviceWindow: 3, LongTimeout: 700 * time.Millisecond,
		},
		SA: sm.SAConfig{ShareSolicitedNodeMLIDs: true},
		QoS: &qos.Settings{
			Default:     qos.PortSettings{HighLimit: new(uint8(255))},
			CA:          qos.PortSettings{High: []mad.VLWeight{{VL: 0, Weight: 4}, {VL: 1, Weight: 8}}},
			Switch:      qos.PortSettings{Low: []mad.VLWeight{{VL: 2, Weight: 64}}},
			SwitchPort0: qos.PortSettings{SLToVL: &mad.SLToVLTable{VLs: [16]mad.VL{0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 15}}},
			Router:      qos.PortSettings{HighLimit: new(uint8(0))},
		},
	}}
	for name, text := range map[string]string{
		"clean":             everyOption,
		"from Windows":      "\ufeff" + strings.ReplaceAll(everyOption, "\n", "\r\n"),
		"no final line end": strings.TrimSpace(everyOption),
	} {
		assert.Equal(t, want, load(t, site(t, "opensm.conf", text)), name)
	}
}

func TestWhatIsNotSetStaysUnset(t *testing.T) {
	for _, text := range []string{"", "# nothing\n"} {
		assert.Equal(t, &opensmconf.Result{}, load(t, site(t, "opensm.conf", text)))
	}
	config := load(t, site(t, "opensm.conf", "lmc 0\n", "partitions.conf", "Default, ipoib : ALL=full; a=1, ipoib, mtu=4 : ALL=full;")).Config
	assert.Equal(t, sm.AddressConfig{ForceLMC: true}, config.Addresses)
	unset, set := config.Partitions.Partitions[0], config.Partitions.Partitions[1]
	assert.Equal(t, []mad.MTU{0, mad.MTU2048}, []mad.MTU{unset.MTU, set.MTU})
	assert.Equal(t, []mad.Rate{0, 0}, []mad.Rate{unset.Rate, set.Rate})
}

func TestOptionsAreWrittenAsTheyWereGiven(t *testing.T) {
	loader := site(t, "opensm.conf", "# ours\nsm_priority 3\nm_key 0x11\ncc_ca_cong_setting_ccti_min 0 0\ncc_ca_cong_setting_ccti_min 1 0", "partitions.conf", tenants)
	loader.Overrides = map[string]string{"sm_priority": "9"}
	text, err := loader.Options()
	require.NoError(t, err)
	assert.Regexp(t, `^# ours\nm_key 0x11\ncc_\w+ 0 0\ncc_\w+ 1 0\npartition_config_file partitions.conf\nsm_priority 9\n`, string(text))
	assert.Contains(t, string(text), "\nsweep_interval 10\n")

	write(t, "new.conf", string(text))
	again := &opensmconf.Loader{File: "new.conf"}
	config := load(t, again).Config
	assert.Equal(t, mad.Priority(9), config.Priority)
	assert.NotNil(t, config.Partitions)
	assert.Zero(t, config.Addresses, "the running fabric's prefix and LMC are still taken over")
	second, err := again.Options()
	require.NoError(t, err)
	assert.Equal(t, string(text), string(second))

	loader.Overrides["log_file"] = "a\nm_key 1"
	_, err = loader.Options()
	assert.ErrorContains(t, err, "cannot be written")
}

func TestSweepsCanBeTurnedOff(t *testing.T) {
	assert.Negative(t, load(t, site(t, "opensm.conf", "sweep_interval 0\n")).Config.Sweep.Interval)
}

func TestEnforcement(t *testing.T) {
	for text, want := range map[string]sm.Enforcement{
		"part_enforce in":  sm.EnforceInbound,
		"part_enforce out": sm.EnforceOutbound,
		"no_partition_enforcement TRUE\npart_enforce both": sm.EnforceOff,
		"no_partition_enforcement true":                    sm.EnforceBoth,
		"part_enforce=off":                                 sm.EnforceBoth,
	} {
		result := load(t, site(t, "opensm.conf", text))
		assert.Equal(t, want, result.Config.Isolation.Enforcement, text)
		assert.Len(t, result.Warnings, 1, text)
	}
}

func TestWarnings(t *testing.T) {
	for text, want := range map[string]string{
		"sm_priorty 3":                            `1:1: unknown option "sm_priorty" has no effect; did you mean "sm_priority"?`,
		"SM_PRIORITY 3":                           `did you mean "sm_priority"?`,
		"sminterval 5":                            "no option sminterval, in OpenSM either: a standby's polling is set by sminfo_polling_timeout",
		"pkey_enforce TRUE":                       "part_enforce",
		"force_ipoib_sl 1":                        "sl=",
		"enable_extended_lids TRUE":               "49,151",
		"lmc = 1":                                 `no "="`,
		"qos true":                                "means FALSE, as in OpenSM",
		"lmc 1\nlmc 2":                            "2:1: lmc is set on line 1 too",
		"scatter_ports 8":                         "scatter_ports has no effect: the engines take no hint",
		"force_link_speed_ext 1":                  "force_link_speed_ext has no effect",
		"keep_pkey_indexes FALSE":                 "keep_pkey_indexes has no effect",
		"m_key_per_port TRUE":                     "each port gets an M_Key of its own",
		"m_key_per_port FALSE\nar_mode 3":         "only NVIDIA's subnet manager has these options, which have no effect: m_key_per_port, ar_mode",
		"routing_engine dfsssp,minhop":            "the engine dfsssp is passed over",
		"routing_engine ftre":                     `did you mean "ftree"?`,
		"root_guid_file ":                         "no file is read",
		"max_op_vls 8":                            "it is a code",
		"max_wire_smps 0":                         "the default holds",
		"m_key_protection_level 2":                "protects nothing",
		"sm_priority 9\nmaster_sm_priority 3":     "no effect below sm_priority",
		"\ufefflmc 1":                             "opensm.conf:1: OpenSM may pass over options, because of a byte order mark",
		"lmc 1\nqos\u00a0TRUE":                    "opensm.conf:2: OpenSM may pass over options, because of an unusual space",
		"lmc 1\rqos TRUE\r":                       "because of CR line ends",
		"\xff\xfel\x00m\x00c\x00 \x001\x00":       "because of UTF-16",
		"#" + strings.Repeat("-", 1022) + "lmc 1": "OpenSM breaks this line after 1022 bytes",
		"subnet_prefix 0":                         "sets no prefix",
		"qos TRUE\nqos_vlarb_low 0 :1":            "OpenSM shifts the entries",
		"m_key 1\nm_key_protection_level 1\nm_key_lease_period 5": "OpenSM changes m_key_lease_period",
		"routing_engine minhop\nroot_guid_file absent":            "only ftree or updn would read it",
		"routing_engine updn\ncn_guid_file absent":                "only ftree would read it",
		"root_guid_file absent":                                   "no such file",
		"qos_high_limit 4":                                        "no effect without qos TRUE",
		"qos TRUE\nqos_sl2vl 0,1":                                 "lists 2 of the 16",
		"qos TRUE\nqos_vlarb_low 15:1":                            "lane 15 takes no part",
		"qos_policy_file /elsewhere/levels.txt":                   "no effect without qos TRUE",
		"qos TRUE\nqos_vlarb_low " + strings.Repeat("1:1,", 70):   "more than 64 entries",
	} {
		warnings := load(t, site(t, "opensm.conf", text)).Warnings
		if assert.Len(t, warnings, 1, text) {
			assert.ErrorContains(t, warnings[0], want)
		}
	}
}

func TestRefusals(t *testing.T) {
	for text, want := range map[string]string{
		"a b\nc d\n":               "is it an opensm.conf?",
		"\nsm_priority 16":         `opensm.conf:2:13: invalid sm_priority "16": want a number from 0 to 15`,
		"lmc":                      `invalid lmc ""`,
		"sweep_interval 010":       "ambiguous",
		"sweep_interval 10s":       `invalid sweep_interval "10s"`,
		"qos TRU":                  "want TRUE or FALSE",
		"part_enforce bth":         "want both, in, out or off",
		"partition_config_file":    "has no value",
		"qos_sl2vl 0,1,16":         `1:15: invalid lane "16"`,
		"qos_sl2vl ,":              "has no value",
		"qos_vlarb_low 0:4,1":      `1:19: invalid entry "1"`,
		"qos_vlarb_high 0:256":     `invalid weight "256"`,
		"lmc 8\nsubnet_timeout 32": "0 to 7\nopensm.conf:2:16",
	} {
		_, err := site(t, "opensm.conf", text).Load()
		assert.ErrorContains(t, err, want, text)
		assert.ErrorAs(t, err, new(*opensmconf.ParseError), text)
	}
}

func TestOverridesWin(t *testing.T) {
	loader := site(t, "opensm.conf", "sm_priority 3\npartition_config_file absent\n", "a #1", "Default=0x7fff : ALL=full;")
	loader.Overrides = map[string]string{"sm_priority": "9", "partition_config_file": "a #1", "routing_engine": "minhop"}
	result := load(t, loader)
	assert.Equal(t, mad.Priority(9), result.Config.Priority)
	assert.NotNil(t, result.Config.Partitions)
	assert.Contains(t, result.Config.Routing.Name(), "minhop")
	assert.Empty(t, result.Warnings)

	for name, value := range map[string]string{"routing_engine": "lash", "sm_priorty": "1", "ar_mode": "1", "lmc": "9"} {
		_, err := (&opensmconf.Loader{Overrides: map[string]string{name: value}}).Load()
		assert.Error(t, err, name)
	}
}

func TestNoMessageShowsAKey(t *testing.T) {
	const secret = "5ec4e7"
	for _, form := range []string{
		"m_key 0x%sg", "sm_key %s", "sa_key=0x%s", "m_kye 0x%s", "m_kye=0x%s", "m_key0x%s", "m_key\n0x%s", "cc_key 0x%s",
		"m_key 0x%s\nm_key 1", "key_mgr_seed 0x%s", "m_key:0x%s",
	} {
		warnings, err := site(t, "opensm.conf", fmt.Sprintf(form, secret)).Check()
		all := errors.Join(append(warnings, err)...)
		require.Error(t, all, form)
		assert.NotContains(t, all.Error(), secret)
	}
}

func TestCorpus(t *testing.T) {
	paths, _ := filepath.Glob(interop.Corpus(t, "opensm-conf", "*.conf"))
	require.NotEmpty(t, paths)
	for _, path := range paths {
		warnings, err := (&opensmconf.Loader{File: path, Overrides: map[string]string{"root_guid_file": "(null)"}}).Check()
		require.NoError(t, err)
		for _, warning := range warnings {
			assert.NotContains(t, warning.Error(), "unknown")
		}
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(everyOption)
	f.Add("0x1 0x2 0x3\n\n0x4 0x5 0x6\n")
	f.Add("0x1 0x2\n")
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "_file") || strings.Contains(text, ".conf") {
			t.Skip("it would read other files")
		}
		dir := t.TempDir()
		for _, name := range []string{"any", "guid2lid", "guid2mkey"} {
			write(t, filepath.Join(dir, name), text)
		}
		path := filepath.Join(dir, "any")
		for _, loader := range []opensmconf.Loader{{File: path}, {CacheDir: dir}, {Overrides: map[string]string{"root_guid_file": path}}} {
			if result, err := loader.Load(); err == nil {
				require.NoError(t, result.Config.Validate())
			} else {
				require.ErrorAs(t, err, new(*opensmconf.ParseError))
			}
		}
	})
}

// The speed in MB/s does not fall as the files grow.
func BenchmarkLoad(b *testing.B) {
	for _, form := range []struct{ name, file, line string }{
		{"options", "opensm.conf", "sweep_interval %d\n"},
		{"unknown", "opensm.conf", "no_such_option_%d 1\n"},
		{"engines", "opensm.conf", "routing_engine e%d,ar_updn\n"},
		{"roots", "roots", "0x0002c903%08x\n"},
		{"lids", "guid2lid", "0x0002c903%08x 0x0001 0x0001\n\n"},
		{"mkeys", "guid2mkey", "0x0002c903%08x 0x1234\n\n"},
	} {
		for _, size := range []int{sizeLimit / 16, sizeLimit - 100} {
			b.Run(fmt.Sprintf("%s/%dKiB", form.name, size>>10), func(b *testing.B) {
				var text []byte
				for i := 1; len(text) < size; i++ {
					text = fmt.Appendf(text, form.line, i)
				}
				loader := site(b, "opensm.conf", "lmc 0", "roots", "0x1", "guid2lid", "", form.file, string(text))
				loader.CacheDir, loader.Overrides = ".", map[string]string{"root_guid_file": "roots"}
				b.SetBytes(int64(len(text)))
				for b.Loop() {
					_, _ = loader.Check()
				}
			})
		}
	}
}

func TestAllowedManagers(t *testing.T) {
	for text, want := range map[string][]mad.GUID{
		"(null)": nil, "0": nil, "0x0002c90300000009": {0x2c90300000009}, "0x9,0xa": {9, 10}, "0x9, 0xa, # the pair": {9, 10}, `"0x9 0xa"`: {9, 10},
	} {
		assert.Equal(t, want, load(t, site(t, "opensm.conf", "allowed_sm_guids "+text)).Config.Keys.AllowedManagers, text)
	}
	_, err := site(t, "opensm.conf", "lmc 0\nallowed_sm_guids 0x9,0002c90300000009").Load()
	assert.ErrorContains(t, err, "opensm.conf:2:22")
}
