# Alert rules for ibkit's subnet managers. Scrape every manager of a subnet, at least every 30 s.
groups:
  - name: ibkit
    rules:
      # A master of another make counts. The second half is for a subnet of which no manager can be scraped.
      - alert: InfiniBandNoMaster
        expr: >
          sum by (subnet) (ibkit_sm_role{role="master"} + ibkit_sm_peers{role="master"}) == 0
          or
          (group by (subnet) (present_over_time(ibkit_sm_role{role="master"}[1d])) unless on (subnet) ibkit_sm_role)
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "Subnet {{ $labels.subnet }} has no master"

      # The halves of a cut fabric do not see each other, and a rival of another make is not scraped.
      - alert: InfiniBandTwoMasters
        expr: sum by (subnet) (ibkit_sm_role{role="master"} * (1 + ibkit_sm_peers{role="master"})) > 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Subnet {{ $labels.subnet }} has more than one master"

      - alert: InfiniBandNoStandby
        expr: >
          max by (subnet) (ibkit_sm_peers{role="standby"} and ignoring (role) ibkit_sm_role{role="master"} == 1) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The master of subnet {{ $labels.subnet }} has no standby"

      - alert: InfiniBandDegraded
        expr: max by (subnet) (ibkit_sm_subnet_up and ignoring (role) ibkit_sm_role{role="master"} == 1) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Subnet {{ $labels.subnet }} is degraded: see /v1/problems"

      - alert: InfiniBandStoreDown
        expr: min by (subnet) (ibkit_sm_store_up) == 0 or max by (subnet) (ibkit_sm_store_lag_seconds) > 30
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A manager of subnet {{ $labels.subnet }} cannot use its store"

      # A failing cable between switches is drained as well, if the fabric can spare it. It still needs replacing.
      - alert: InfiniBandLinkFailing
        expr: max by (subnet, node, port, description, peer_description) (ibkit_link_unhealthy{state="failing"})
        labels: {severity: warning}
        annotations:
          summary: "Replace the cable from {{ $labels.description }} port {{ $labels.port }} to {{ $labels.peer_description }}"

      # One burst of errors makes a link degraded for five rounds, which is 75 minutes by default.
      - alert: InfiniBandLinksDegraded
        expr: max by (subnet) (ibkit_link_verdicts{state="degraded"}) > 0
        for: 2h
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} links of subnet {{ $labels.subnet }} are degraded: see ibkit_link_unhealthy"

      - alert: InfiniBandLinkSlow
        expr: group by (subnet, node, port, description, peer_description) (ibkit_link_below_ability)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The link from {{ $labels.description }} port {{ $labels.port }} to {{ $labels.peer_description }} is narrower or slower than it can be"

      - alert: InfiniBandSwitchGone
        expr: max by (subnet) (ibkit_sm_switch_gone) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A switch of subnet {{ $labels.subnet }} has gone, and was not drained"

      - alert: InfiniBandDrainIncomplete
        expr: sum by (subnet) (ibkit_sm_drains{state!="drained"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Traffic of subnet {{ $labels.subnet }} still uses a switch or a cable that should be drained"
