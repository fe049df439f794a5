# For `promtool test rules`. Each alert has a series that raises it, and one that just does not.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'colibri_node_up{node="attic"}', values: 1 0 0 }
      - { series: 'colibri_node_up{node="cellar"}', values: 1 1 0 }
      - { series: 'colibri_node_up{node="garage"}', values: 1 1 1 }
      - { series: 'colibri_node_up{node="kitchen"}', values: 1 1 1 }
      - { series: 'colibri_spend_usd{period="day"}', values: 20 20.01 }
      - { series: 'colibri_budget_usd{period="day"}', values: 20 20 }
      - { series: 'colibri_spend_usd{period="month"}', values: 900 900 }
      - { series: 'colibri_key_expiry_timestamp_seconds{key="attic",kind="node"}', values: 1209660 1209660 }
      - { series: 'colibri_node_on_two_machines{node="garage"}', values: _ 1 }
      - { series: 'colibri_key_quota_used_ratio{key="attic",kind="node"}', values: 0.99 1 }
      - { series: 'colibri_key_quota_used_ratio{key="mother-mcp-1",kind="shared"}', values: 0 1.2 }
      - { series: colibri_metrics_timestamp_seconds, values: 0+0x20 }
    promql_expr_test:
      - { eval_time: 0m, expr: ALERTS, exp_samples: [] }
    alert_rule_test:
      - eval_time: 1m
        alertname: ColibriNodeOffline
        exp_alerts:
          - exp_labels: { node: attic, severity: warning }
            exp_annotations: { summary: attic has missed three heartbeats }
      - { eval_time: 1m, alertname: ColibriHalfOffline }
      - eval_time: 2m
        alertname: ColibriHalfOffline
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: Half of the nodes or more are offline }
      - eval_time: 1m
        alertname: ColibriOverBudget
        exp_alerts:
          - exp_labels: { period: day, severity: critical }
            exp_annotations: { summary: The spend of this day is over its budget }
      - eval_time: 1m
        alertname: ColibriKeyExpiring
        exp_alerts:
          - exp_labels: { key: attic, kind: node, severity: warning }
            exp_annotations: { summary: "The key attic expires within 14 days, or has expired" }
      - eval_time: 1m
        alertname: ColibriKeyOnTwoMachines
        exp_alerts:
          - exp_labels: { node: garage, severity: warning }
            exp_annotations: { summary: The key of garage is in use on two machines }
      - eval_time: 1m
        alertname: ColibriQuotaUsedUp
        exp_alerts:
          - exp_labels: { key: attic, kind: node, severity: warning }
            exp_annotations: { summary: The key attic has used up its daily quota }
          - exp_labels: { key: mother-mcp-1, kind: shared, severity: critical }
            exp_annotations: { summary: The key mother-mcp-1 has used up its daily quota }
      - { eval_time: 15m, alertname: ColibriMetricsStale }
      - eval_time: 16m
        alertname: ColibriMetricsStale
        exp_alerts: &stale
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "The hive's metrics are old or missing, so no other alert can be trusted" }
  - interval: 1m
    alert_rule_test:
      - { eval_time: 5m, alertname: ColibriMetricsStale, exp_alerts: *stale }
