package opensmconf

// vendorFeatures holds the options of NVIDIA's manager whose loss a site would notice, and what happens instead.
var vendorFeatures = map[string]string{
	"m_key_per_port":            "each port gets an M_Key of its own if the partitions separate hosts and m_key is 0",
	"sa_enhanced_trust_model":   "subnet administration checks partitions and the SA_Key only",
	"service_name2key_map_file": "services are not held to these keys",
	"tenants_policy_enabled":    "only the partition policy separates tenants",
	"topo_config_enabled":       "any device that is plugged in is configured",
	"cc_key_enable":             "no congestion control key is set",
	"vs_key_enable":             "no vendor-specific key is set",
	"n2n_key_enable":            "no node-to-node key is set",
	"sharp_enabled":             "SHARP is not enabled on switches",
	"ar_sl_mask":                "adaptive routing is switched off, unless --adaptive-routing asks for it",
	"shield_mode":               "a failed link is routed round by the manager, not by the switches, unless --adaptive-routing is given",
	"mlnx_congestion_control":   "congestion control is left as it is",
	"enhanced_qos_policy_file":  "no bandwidth limits are set",
	"pgrp_policy_file":          "there are no routing chains",
	"topo_policy_file":          "there are no routing chains",
	"rch_policy_file":           "there are no routing chains",
	"held_back_sw_file":         "all switches are routed through",
	"router_policy_enabled":     "no paths are given to other subnets",
}

// vendorTuning lists its other options.
const vendorTuning = `
	activity_report_subjects adaptive_timeout_sl_mask additional_gi_supporting_devices additional_mepi_force_devices
	adv_routing_engine aguid_default_hop_limit aguid_inout_notice allow_sm_port_reset ar_mode ar_transport_mask
	ar_tree_asymmetric_flow auto_join_hca_wo_topo cache_ar_group_id calculate_missing_routes cc_key_lease_period
	cc_key_protect_bit client_rereg_mode congestion_control_policy_file consolidate_ipv4_mask default_mcg_mtu default_mcg_rate
	device_configuration_file dfp_down_up_turns_mode dfp_find_roots_color_algorithm dfp_max_cas_on_spine
	disable_default_gi_support dor_hyper_cube_mode drop_subscr_on_report_fail dump_ar enable_ar_by_device_cap enable_crashd
	enable_inc_mc_routing enable_performance_logging enable_queries_during_routing enable_sm_port_failover enable_subnet_lst
	enable_virt_rec_ext enable_vl_packing enhanced_qos_vport0_unlimit_default_rl fast_recovery_conf_file fast_recovery_enabled
	find_roots_color_algorithm force_heavy_sweep_window force_link_speed_ext2 ftree_ca_order_dump_file get_mft_tables
	gmp_threads gmp_traps_threads_num hbf_hash_fields hbf_hash_type hbf_seed hbf_seed_type hbf_sl_mask hbf_weights
	hm_ca_flapping_action hm_ca_illegal_action hm_ca_manual_action hm_ca_noisy_action hm_ca_reboot_action hm_ca_seterr_action
	hm_ca_unresponsive_action hm_num_flapping_sweeps hm_num_flapping_sweeps_window hm_num_illegal hm_num_no_resp_sweeps
	hm_num_no_resp_sweeps_window hm_num_reboots hm_num_set_err_sweeps hm_num_set_err_sweeps_window hm_num_traps
	hm_num_traps_period_secs hm_ports_health_policy_file hm_reboots_period_secs hm_sw_flapping_action hm_sw_illegal_action
	hm_sw_manual_action hm_sw_noisy_action hm_sw_reboot_action hm_sw_seterr_action hm_sw_unresponsive_action
	hm_unhealthy_ports_checks improved_lmc_path_distribution key_mgr_seed lids_per_rtr load_inform_info_from_sadb master_sm_lid
	max_alt_dr_path_retries max_cas_on_spine max_msg_fifo_len max_neighbor_mtu max_op_vls_ca max_op_vls_rtr max_op_vls_sw
	max_sa_reports_on_wire max_sa_reports_queued max_seq_redisc max_threads_per_core max_topologies_per_sw
	mc_primary_root_guid mc_roots_file mc_secondary_root_guid mepi_cache_enabled mepi_enabled_speeds
	mlnx_enhanced_link_enable multicast_optimization n2n_key_lease_period n2n_key_protect_bit n2n_max_outstanding_mads
	offsweep_balancing_enabled offsweep_balancing_window osm_perflog_dump_limit osm_stats_dump_limit osm_stats_dump_per_sm_port
	osm_stats_interval override_create_mcg_sl pfrn_mask_clear_timeout pfrn_mask_force_clear_timeout pfrn_sl plugin_name
	port_ame_bit_change_action port_ext_speed2_change_action port_ext_speed_change_action port_mepi_speed_change_action
	port_mtu_change_action port_speed_change_action port_vl_change_action ppcc_algo_dir pqft_structure reports
	rereg_on_guid_migr router_policy_file routing_flags routing_threads_num rtr_aguid_enable rtr_pr_flow_label rtr_pr_mtu
	rtr_pr_rate rtr_pr_sl rtr_pr_tclass rtr_selection_algo_parameters rtr_selection_function rtr_selection_seed
	sa_check_sgid_spoofing sa_db_dump_file sa_etm_allow_guidinfo_rec_by_vf sa_etm_allow_untrusted_guidinfo_rec
	sa_etm_allow_untrusted_proxy_requests sa_etm_max_num_event_subs sa_etm_max_num_mcgs sa_etm_max_num_srvcs
	sa_pr_full_world_queries_allowed sa_rate_threshold sm_assign_guid_func sm_db_dump smp_threads standalone subnet_lst_file
	support_mepi_speeds support_mlnx_enhanced_link suppress_mc_pkey_traps sweep_every_hup_signal syslog_log_flags
	tenants_policy_file topo_config_file updn_lid_tracking_converge_routes updn_lid_tracking_mode
	updn_lid_tracking_prefer_total_routes use_optimized_port_mask_slvl use_scatter_for_switch_lid validate_smps
	verbose_bypass_policy_file virt_default_hop_limit virt_dump_file virt_max_ports_in_process vs_key_ci_protect_bits
	vs_key_lease_period vs_max_outstanding_mads`
