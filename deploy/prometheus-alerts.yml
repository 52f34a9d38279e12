# Alerts for any Millrace service. docs/monitoring.md says what to do about each.
groups:
  - name: millrace
    rules:
      - alert: MillraceGone
        expr: max by (app) (max_over_time(millrace_ready[1h])) unless on (app) millrace_ready
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No instance of {{ $labels.app }} is reporting"
      - alert: MillraceNotReady
        expr: millrace_ready == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.app }} on {{ $labels.instance }} is not ready; /readyz says why"
      - alert: MillraceInputMissing
        expr: millrace_input_missing == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.app }} waits for an input topic that does not exist"
      - alert: MillraceStuck
        expr: millrace_loop_age_seconds > 60 or millrace_commit_in_flight_seconds > 60
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.app }} on {{ $labels.instance }} is blocked in user code or on Kafka"
      - alert: MillraceLagGrowing
        expr: >-
          sum by (app, topic) (millrace_lag_offsets) > 10000
          and sum by (app, topic) (millrace_lag_offsets) > sum by (app, topic) (millrace_lag_offsets offset 10m)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.app }} is falling behind on {{ $labels.topic }}"
      - alert: MillraceWatermarkBehind
        expr: max by (app, operator) (millrace_watermark_delay_seconds) > 600
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Event time at {{ $labels.operator }} of {{ $labels.app }} is {{ $value | humanizeDuration }} behind; the console names the partition"
      - alert: MillraceDeadLetters
        expr: sum by (app, operator) (increase(millrace_dead_letters_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Records fail in {{ $labels.operator }} of {{ $labels.app }}"
      - alert: MillraceManyLateRecords
        expr: sum by (app) (rate(millrace_late_records_total[10m])) > 0.1 * sum by (app) (rate(millrace_records_read_total[10m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over a tenth of the records of {{ $labels.app }} are late"
      - alert: MillraceCommitsFailing
        expr: increase(millrace_commit_failures_total[15m]) > 3
        labels: {severity: warning}
        annotations:
          summary: "Commits of {{ $labels.app }} on {{ $labels.instance }} keep failing"
      - alert: MillraceOperatorBlocked
        expr: max by (app, operator) (millrace_operator_blocked) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.operator }} of {{ $labels.app }} cannot reach its database or schema registry"
