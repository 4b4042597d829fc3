rule_files: [../alerts.yml]
evaluation_interval: 1m
tests:
  - name: A sound pair, and another subnet, raise nothing
    interval: 1m
    input_series:
      - {series: 'ibkit_sm_role{role="master",subnet="a",instance="one"}', values: 1x20}
      - {series: 'ibkit_sm_peers{role="master",subnet="a",instance="one"}', values: 0x20}
      - {series: 'ibkit_sm_peers{role="standby",subnet="a",instance="one"}', values: 1x20}
      - {series: 'ibkit_sm_subnet_up{subnet="a",instance="one"}', values: 1x20}
      - {series: 'ibkit_sm_store_up{subnet="a",instance="one"}', values: 1x20}
      - {series: 'ibkit_sm_store_lag_seconds{subnet="a",instance="one"}', values: 0x20}
      - {series: 'ibkit_sm_role{role="master",subnet="a",instance="two"}', values: 0x20}
      - {series: 'ibkit_sm_peers{role="master",subnet="a",instance="two"}', values: 1x20}
      - {series: 'ibkit_sm_peers{role="standby",subnet="a",instance="two"}', values: 0x20}
      - {series: 'ibkit_sm_subnet_up{subnet="a",instance="two"}', values: 0x20}
      - {series: 'ibkit_sm_store_up{subnet="a",instance="two"}', values: 1x20}
      - {series: 'ibkit_sm_store_lag_seconds{subnet="a",instance="two"}', values: 0x20}
      - {series: 'ibkit_sm_role{role="master",subnet="b",instance="one"}', values: 1x20}
      - {series: 'ibkit_sm_peers{role="master",subnet="b",instance="one"}', values: 0x20}
      - {series: 'ibkit_sm_peers{role="standby",subnet="b",instance="one"}', values: 1x20}
      - {series: 'ibkit_sm_subnet_up{subnet="b",instance="one"}', values: 1x20}
    promql_expr_test:
      - expr: group by (alertname, subnet) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: []

  - name: A standby under a master of another make raises nothing
    interval: 1m
    input_series:
      - {series: 'ibkit_sm_role{role="master",subnet="a",instance="one"}', values: 0x20}
      - {series: 'ibkit_sm_peers{role="master",subnet="a",instance="one"}', values: 1x20}
      - {series: 'ibkit_sm_peers{role="standby",subnet="a",instance="one"}', values: 0x20}
      - {series: 'ibkit_sm_subnet_up{subnet="a",instance="one"}', values: 0x20}
    promql_expr_test:
      - expr: group by (alertname, subnet) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: []

  - name: No manager is master
    interval: 1m
    input_series:
      - {series: 'ibkit_sm_role{role="master",subnet="a",instance="one"}', values: 1x4 0x15}
      - {series: 'ibkit_sm_peers{role="master",subnet="a",instance="one"}', values: 0x20}
      - {series: 'ibkit_sm_peers{role="standby",subnet="a",instance="one"}', values: 1x20}
      - {series: 'ibkit_sm_subnet_up{subnet="a",instance="one"}', values: 1x20}
      - {series: 'ibkit_sm_role{role="master",subnet="b",instance="one"}', values: 1x20}
      - {series: 'ibkit_sm_peers{role="master",subnet="b",instance="one"}', values: 0x20}
      - {series: 'ibkit_sm_peers{role="standby",subnet="b",instance="one"}', values: 1x20}
      - {series: 'ibkit_sm_subnet_up{subnet="b",instance="one"}', values: 1x20}
    promql_expr_test:
      - expr: group by (alertname, subnet) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: []
      - expr: group by (alertname, subnet) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="InfiniBandNoMaster",subnet="a"}', value: 1}

  - name: No manager can be scraped
    interval: 1m
    input_series:
      - {series: 'ibkit_sm_role{role="master",subnet="a",instance="one"}', values: 1x4 stale}
      - {series: 'ibkit_sm_peers{role="master",subnet="a",instance="one"}', values: 0x4 stale}
      - {series: 'ibkit_sm_role{role="master",subnet="b",instance="one"}', values: 1x20}
      - {series: 'ibkit_sm_peers{role="master",subnet="b",instance="one"}', values: 0x20}
      - {series: 'ibkit_sm_peers{role="standby",subnet="b",instance="one"}', values: 1x20}
      - {series: 'ibkit_sm_subnet_up{subnet="b",instance="one"}', values: 1x20}
    promql_expr_test:
      - expr: group by (alertname, subnet) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples: []
      - expr: group by (alertname, subnet) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="InfiniBandNoMaster",subnet="a"}', value: 1}

  - name: The halves of a cut fabric each have a master
    interval: 1m
    input_series:
      - {series: 'ibkit_sm_role{role="master",subnet="a",instance="one"}', values: 1x20}
      - {series: 'ibkit_sm_peers{role="master",subnet="a",instance="one"}', values: 0x20}
      - {series: 'ibkit_sm_peers{role="standby",subnet="a",instance="one"}', values: 1x20}
      - {series: 'ibkit_sm_subnet_up{subnet="a",instance="one"}', values: 1x20}
      - {series: 'ibkit_sm_role{role="master",subnet="a",instance="two"}', values: 1x20}
      - {series: 'ibkit_sm_peers{role="master",subnet="a",instance="two"}', values: 0x20}
      - {series: 'ibkit_sm_peers{role="standby",subnet="a",instance="two"}', values: 1x20}
      - {series: 'ibkit_sm_subnet_up{subnet="a",instance="two"}', values: 1x20}
    promql_expr_test:
      - expr: group by (alertname, subnet) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="InfiniBandTwoMasters",subnet="a"}', value: 1}

  - name: A master of another make does not yield
    interval: 1m
    input_series:
      - {series: 'ibkit_sm_role{role="master",subnet="a",instance="one"}', values: 1x20}
      - {series: 'ibkit_sm_peers{role="master",subnet="a",instance="one"}', values: 1x20}
      - {series: 'ibkit_sm_peers{role="standby",subnet="a",instance="one"}', values: 1x20}
      - {series: 'ibkit_sm_subnet_up{subnet="a",instance="one"}', values: 1x20}
    promql_expr_test:
      - expr: group by (alertname, subnet) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="InfiniBandTwoMasters",subnet="a"}', value: 1}

  - name: The standby is gone for longer than a restart takes
    interval: 1m
    input_series:
      - {series: 'ibkit_sm_role{role="master",subnet="a",instance="one"}', values: 1x20}
      - {series: 'ibkit_sm_peers{role="master",subnet="a",instance="one"}', values: 0x20}
      - {series: 'ibkit_sm_peers{role="standby",subnet="a",instance="one"}', values: 0x20}
      - {series: 'ibkit_sm_subnet_up{subnet="a",instance="one"}', values: 1x20}
    promql_expr_test:
      - expr: group by (alertname, subnet) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples: []
      - expr: group by (alertname, subnet) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="InfiniBandNoStandby",subnet="a"}', value: 1}

  - name: The subnet stays degraded
    interval: 1m
    input_series:
      - {series: 'ibkit_sm_role{role="master",subnet="a",instance="one"}', values: 1x20}
      - {series: 'ibkit_sm_peers{role="master",subnet="a",instance="one"}', values: 0x20}
      - {series: 'ibkit_sm_peers{role="standby",subnet="a",instance="one"}', values: 1x20}
      - {series: 'ibkit_sm_subnet_up{subnet="a",instance="one"}', values: 1 0 1 0x10}
      - {series: 'ibkit_sm_role{role="master",subnet="a",instance="two"}', values: 0x20}
      - {series: 'ibkit_sm_peers{role="master",subnet="a",instance="two"}', values: 1x20}
      - {series: 'ibkit_sm_peers{role="standby",subnet="a",instance="two"}', values: 0x20}
      - {series: 'ibkit_sm_subnet_up{subnet="a",instance="two"}', values: 0x20}
    promql_expr_test:
      - expr: group by (alertname, subnet) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples: []
      - expr: group by (alertname, subnet) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="InfiniBandDegraded",subnet="a"}', value: 1}

  - name: The store fails
    interval: 1m
    input_series:
      - {series: 'ibkit_sm_store_up{subnet="a",instance="one"}', values: 0x20}
    promql_expr_test:
      - expr: group by (alertname, subnet) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="InfiniBandStoreDown",subnet="a"}', value: 1}

  - name: The store lags
    interval: 1m
    input_series:
      - {series: 'ibkit_sm_store_up{subnet="a",instance="one"}', values: 1x20}
      - {series: 'ibkit_sm_store_lag_seconds{subnet="a",instance="one"}', values: 0+20x10}
    promql_expr_test:
      - expr: group by (alertname, subnet) (ALERTS{alertstate="firing"})
        eval_time: 1m
        exp_samples: []
      - expr: group by (alertname, subnet) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples:
          - {labels: '{alertname="InfiniBandStoreDown",subnet="a"}', value: 1}

  - name: Sound links and a complete drain raise nothing, nor does one burst of errors
    interval: 1m
    input_series:
      - {series: 'ibkit_link_verdicts{state="degraded",subnet="a",instance="one"}', values: 9x75 0x75}
      - {series: 'ibkit_link_unhealthy{state="degraded",node="0x1",port="2",subnet="a",instance="one"}', values: 1x75 stale}
      - {series: 'ibkit_sm_switch_gone{subnet="a",instance="one"}', values: 0 1 1 1 0x146}
      - {series: 'ibkit_sm_drains{state="drained",cause="requested",subnet="a",instance="one"}', values: 1x150}
      - {series: 'ibkit_sm_drains{state="needed",cause="requested",subnet="a",instance="one"}', values: 0x150}
    promql_expr_test:
      - expr: group by (alertname, subnet) (present_over_time(ALERTS{alertstate="firing"}[150m]))
        eval_time: 150m
        exp_samples: []

  - name: Links are bad, a switch is gone and a drain is needed
    interval: 1m
    input_series:
      - {series: 'ibkit_link_verdicts{state="degraded",subnet="a",instance="one"}', values: 1x130}
      - {series: 'ibkit_link_unhealthy{state="failing",node="0x1",port="2",subnet="a",instance="one"}', values: 1x130}
      - {series: 'ibkit_link_below_ability{width="1x",node="0x1",port="3",subnet="a",instance="one"}', values: 1x130}
      - {series: 'ibkit_sm_switch_gone{subnet="a",instance="one"}', values: 1x130}
      - {series: 'ibkit_sm_drains{state="needed",cause="requested",subnet="a",instance="one"}', values: 1x130}
    promql_expr_test:
      - expr: group by (alertname, port) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="InfiniBandLinkFailing",port="2"}', value: 1}
      - expr: group by (alertname, port) (ALERTS{alertstate="firing"})
        eval_time: 125m
        exp_samples:
          - {labels: '{alertname="InfiniBandLinkFailing",port="2"}', value: 1}
          - {labels: '{alertname="InfiniBandLinkSlow",port="3"}', value: 1}
          - {labels: '{alertname="InfiniBandLinksDegraded"}', value: 1}
          - {labels: '{alertname="InfiniBandSwitchGone"}', value: 1}
          - {labels: '{alertname="InfiniBandDrainIncomplete"}', value: 1}
