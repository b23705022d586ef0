# For one installation. Each alert has an entry in docs/runbook.md.
# Every replica of `serve` reports the whole graph, so its gauges are joined with max or min, never summed.
groups:
  - name: streamlineage-freshness
    rules:
      # Measured by `serve` from Kafka, because a dead worker reports no lag.
      - alert: LineageWorkersStalled
        expr: max(streamlineage_backlog_age_seconds) > 300
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: An event has waited {{ $value | humanizeDuration }} to be processed.
          runbook: docs/runbook.md#lineageworkersstalled

      # Kafka's count of the group decides. Scrapes stand in while `serve` gives none.
      - alert: LineageWorkersAbsent
        expr: (max(streamlineage_workers) or sum(up{job="streamlineage-worker"}) or vector(0)) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No worker is running.
          runbook: docs/runbook.md#lineageworkersabsent

      - alert: LineageWorkerNotReady
        expr: streamlineage_worker_ready == 0 or up{job="streamlineage-worker"} == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The worker {{ $labels.instance }} is down or not ready.
          runbook: docs/runbook.md#lineageworkernotready

      - alert: LineageWorkerRetrying
        expr: increase(streamlineage_restarts_total[15m]) > 5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The worker {{ $labels.instance }} keeps failing and trying again ({{ $labels.cause }}).
          runbook: docs/runbook.md#lineageworkerretrying

      - alert: LineageHarvestLagHigh
        expr: histogram_quantile(0.95, sum by (le) (rate(streamlineage_harvest_lag_seconds_bucket[10m]))) > 600
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One event in twenty reaches the graph more than ten minutes after it happened.
          runbook: docs/runbook.md#lineageharvestlaghigh

  - name: streamlineage-completeness
    rules:
      # A fall and not a level, because some producers never send a START.
      - alert: LineageCompletenessFalling
        expr: |
          max by (namespace) (max_over_time(streamlineage_event_completeness_ratio[1d]))
            - max by (namespace) (streamlineage_event_completeness_ratio) > 0.03
          and
          sum by (namespace) (max by (namespace, completeness) (streamlineage_runs{completeness!="open"})) >= 50
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Event completeness in {{ $labels.namespace }} is {{ $value | humanizePercentage }} below the day's best.
          runbook: docs/runbook.md#lineagecompletenessfalling

      - alert: LineageProducerSilent
        expr: max by (namespace, producer) (streamlineage_producer_silent) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.producer }} has gone silent in {{ $labels.namespace }}."
          runbook: docs/runbook.md#lineageproducersilent

      - alert: LineageDeadLetters
        expr: sum by (reason) (increase(streamlineage_dead_letters_total[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Events were set aside as {{ $labels.reason }}.
          runbook: docs/runbook.md#lineagedeadletters

      # A worker finds the loss as it starts, before its first scrape, so its own counter may never be seen to rise.
      - alert: LineageInputLost
        expr: |
          max(streamlineage_input_records_lost)
            - (max(last_over_time(streamlineage_input_records_lost[1d] offset 6h)) or vector(0)) > 0
        labels: {severity: critical}
        annotations:
          summary: Kafka deleted {{ $value | humanize }} events before they were processed.
          runbook: docs/runbook.md#lineageinputlost

      - alert: LineageInputTopicMissing
        expr: max(streamlineage_input_topics_missing) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A topic of --input-topic is deleted or hidden, so its lag is not measured.
          runbook: docs/runbook.md#lineageinputtopicmissing

      - alert: LineageRunsUnreported
        expr: min(streamlineage_reconciliation_ratio) < 0.95
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Only {{ $value | humanizePercentage }} of the scheduler's runs were reported as they happened.
          runbook: docs/runbook.md#lineagerunsunreported

  - name: streamlineage-data
    rules:
      # The gauge is absent while our own workers are behind or down, so no pipeline is blamed for that.
      - alert: LineageDataLate
        expr: max by (namespace) (streamlineage_late_root_causes) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Data is late. Root causes among the jobs of {{ $labels.namespace }}: {{ $value }}."
          runbook: docs/runbook.md#lineagedatalate

  - name: streamlineage-monitoring
    rules:
      - alert: LineageServeDown
        expr: absent(up{job="streamlineage-serve"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No `serve` answers, so a stall or a hole in the graph would go unnoticed.
          runbook: docs/runbook.md#lineageservedown

      - alert: LineageServeBlind
        expr: |
          group by (instance) (
            streamlineage_kafka_reachable == 0
            or streamlineage_serve_ready == 0
            or time() - streamlineage_backlog_measured_timestamp_seconds > 120
          )
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The gauges of {{ $labels.instance }} are out of date.
          runbook: docs/runbook.md#lineageserveblind

      - alert: LineageReconciliationStale
        expr: |
          time() - max(streamlineage_reconciliation_success_timestamp_seconds) > 3 * 3600
          or
          (max(streamlineage_reconciliation_failures_total) > 0
            unless max(streamlineage_reconciliation_success_timestamp_seconds))
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Comparisons with the scheduler are failing.
          runbook: docs/runbook.md#lineagereconciliationstale
