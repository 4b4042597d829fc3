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
