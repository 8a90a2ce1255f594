# Prometheus rules for effect-bulkhead. docs/going-live.md says what to do about each alert.
# They need a scrape at least once a minute.
groups:
  - name: effect-bulkhead
    interval: 30s
    rules:
      # While a dependency observes, its policies' series show what would have been.
      - record: instance_compartment:not_enforcing
        expr: max by (namespace, job, instance, compartment) (dependency_mode{mode!="enforce"}) == 1

      # A balancer's member is left out: its callers see the outcome of the balancer, which tries another member.
      - record: compartment_outcome:calls:rate2m
        expr: |
          sum by (namespace, job, compartment, outcome) (
            rate(dependency_calls_total[2m])
            unless on (namespace, job, compartment) balancer_member_calls_total
          )

      # Every policy that counts both what it refuses and what it lets through, alone or in a dependency.
      - record: compartment_policy:refused:rate2m
        expr: |
          sum by (namespace, job, compartment, policy) (
            (
                 label_replace(rate(bulkhead_rejections_total[2m]), "policy", "bulkhead", "", "")
              or label_replace(rate(rate_limit_rejections_total[2m]), "policy", "rateLimit", "", "")
              or label_replace(rate(shed_rejections_total[2m]), "policy", "shed", "", "")
              or label_replace(rate(guard_rejections_total[2m]), "policy", "$1", "guard", "(.*)")
            )
            unless on (namespace, job, instance, compartment)
              (instance_compartment:not_enforcing or balancer_member_calls_total)
          )

      - record: compartment_policy:admitted:rate2m
        expr: |
          sum by (namespace, job, compartment, policy) (
            (
                 label_replace(rate(bulkhead_admitted_total[2m]), "policy", "bulkhead", "", "")
              or label_replace(rate(rate_limit_admitted_total[2m]), "policy", "rateLimit", "", "")
              or label_replace(rate(shed_admitted_total[2m]), "policy", "shed", "", "")
              or label_replace(rate(guard_admitted_total[2m]), "policy", "$1", "guard", "(.*)")
            )
            unless on (namespace, job, instance, compartment) instance_compartment:not_enforcing
          )

      # An alert waits for longer than its window, so that one failure or a short outage cannot fire it.
      - alert: CallsFailing
        expr: |
          sum without (outcome) (compartment_outcome:calls:rate2m{outcome=~"failed|timedOut|refused"})
          / sum without (outcome) (compartment_outcome:calls:rate2m{outcome!="interrupted"})
          > 0.25
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls to {{ $labels.compartment }} fail, time out or are refused."

      - alert: CallsUnreliable
        expr: |
          sum without (outcome) (sum_over_time(compartment_outcome:calls:rate2m{outcome=~"failed|timedOut|refused"}[8m]))
          / sum without (outcome) (sum_over_time(compartment_outcome:calls:rate2m{outcome!="interrupted"}[8m]))
          > 0.05
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls to {{ $labels.compartment }} have gone wrong for a quarter of an hour."

      - alert: CallersGivingUp
        expr: |
          sum without (outcome) (compartment_outcome:calls:rate2m{outcome="interrupted"})
          / sum without (outcome) (compartment_outcome:calls:rate2m)
          > 0.9
        for: 3m
        labels:
          severity: warning
        annotations:
          summary: "Nearly every caller of {{ $labels.compartment }} leaves before its answer."

      - alert: CallsRefused
        expr: |
          compartment_policy:refused:rate2m
          / (compartment_policy:refused:rate2m + compartment_policy:admitted:rate2m)
          > 0.05
        for: 4m
        labels:
          severity: warning
        annotations:
          summary: "The {{ $labels.policy }} of {{ $labels.compartment }} refuses {{ $value | humanizePercentage }} of its calls."

      # By its refusals and not its state: a scrape can keep missing a flapping breaker, and an idle one stays open.
      - alert: BreakerOpen
        expr: |
          sum by (namespace, job, compartment) (
            rate(breaker_rejections_total[2m])
            unless on (namespace, job, instance, compartment) instance_compartment:not_enforcing
          ) > 0
        for: 4m
        labels:
          severity: warning
        annotations:
          summary: "The breaker of {{ $labels.compartment }} keeps refusing calls."

      # A bulkhead's stuck calls may only follow from a timeout that is being observed. Before calls are overdue, a hang
      # then shows as calls that would be stopped, while none ends.
      - alert: CallsHanging
        expr: |
          max by (namespace, job, instance, compartment) (
               bulkhead_overdue > 0
            or dependency_overdue > 0
            or dependency_stuck > 0
            or bulkhead_stuck > 0
               unless on (namespace, job, instance, compartment) instance_compartment:not_enforcing
            or rate(dependency_observed_total[2m]) > 0
               unless on (namespace, job, instance, compartment) rate(dependency_calls_total[2m]) > 0
          )
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "Calls to {{ $labels.compartment }} on {{ $labels.instance }} do not end."

      - alert: PermitsLost
        expr: |
          (bulkhead_overdue + bulkhead_stuck) / (bulkhead_limit > 0) >= 0.5
          unless on (namespace, job, instance, compartment) instance_compartment:not_enforcing
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "Calls that do not end hold {{ $value | humanizePercentage }} of the permits of {{ $labels.compartment }} on {{ $labels.instance }}."

      - alert: BulkheadDeadlock
        expr: |
          sum by (namespace, job, compartment) (
            increase(bulkhead_rejections_total{reason="Deadlock"}[15m])
            unless on (namespace, job, instance, compartment) instance_compartment:not_enforcing
          ) > 0
        labels:
          severity: warning
        annotations:
          summary: "Calls that hold permits of {{ $labels.compartment }} wait for each other."

      - alert: BalancerMembersSick
        expr: max by (namespace, job, compartment) (max_over_time(balancer_sick[2m])) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.compartment }} leaves out {{ $value }} of its members for their failures."

      - alert: FleetStoreDown
        expr: max by (namespace, job, compartment) (bulkhead_fleet_store_down) > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.compartment }} cannot reach the store of its fleet's limit."

      - alert: WorkersDying
        expr: sum by (namespace, job, compartment) (increase(workers_lost_total[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.compartment }} keeps losing workers."

      - alert: JobsFailing
        expr: sum by (namespace, job, compartment) (increase(jobs_attempts_total{outcome="failed"}[15m])) > 0
        labels:
          severity: warning
        annotations:
          summary: "Jobs of {{ $labels.compartment }} have failed for good."

      - alert: PoliciesOff
        expr: max by (namespace, job, compartment) (dependency_mode{mode="off"}) == 1
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "The policies of {{ $labels.compartment }} have been off for an hour."
