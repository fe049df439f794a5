# Prometheus alert rules for the output of `colibri-bridge hive metrics`. Parked and retired nodes raise none of them.
groups:
  - name: colibri
    rules:
      - alert: ColibriNodeOffline
        expr: colibri_node_up == 0
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.node }} has missed three heartbeats" }
      - alert: ColibriHalfOffline
        expr: avg without (node) (colibri_node_up) <= 0.5
        labels: { severity: critical }
        annotations: { summary: "Half of the nodes or more are offline" }
      - alert: ColibriOverBudget
        expr: colibri_spend_usd > colibri_budget_usd
        labels: { severity: critical }
        annotations: { summary: "The spend of this {{ $labels.period }} is over its budget" }
      - alert: ColibriKeyExpiring
        expr: colibri_key_expiry_timestamp_seconds - time() <= 14 * 86400
        labels: { severity: warning }
        annotations: { summary: "The key {{ $labels.key }} expires within 14 days, or has expired" }
      - alert: ColibriKeyOnTwoMachines
        expr: colibri_node_on_two_machines == 1
        labels: { severity: warning }
        annotations: { summary: "The key of {{ $labels.node }} is in use on two machines" }
      - alert: ColibriQuotaUsedUp
        expr: colibri_key_quota_used_ratio >= 1
        labels: { severity: '{{ if eq $labels.kind "shared" }}critical{{ else }}warning{{ end }}' }
        annotations: { summary: "The key {{ $labels.key }} has used up its daily quota" }
      # The collector goes on serving the last file when PostgreSQL is down or cron has stopped.
      - alert: ColibriMetricsStale
        expr: time() - colibri_metrics_timestamp_seconds > 600 or absent(colibri_metrics_timestamp_seconds)
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "The hive's metrics are old or missing, so no other alert can be trusted" }
