# For `promtool test rules`. Samples are a minute apart.
rule_files: [../../deploy/prometheus/alerts.yml]
evaluation_interval: 1m

tests:
  - name: a backlog that ages, and is then processed
    interval: 1m
    input_series:
      - {series: 'streamlineage_backlog_age_seconds{instance="a"}', values: 0+60x10 0x5}
      - {series: 'streamlineage_backlog_age_seconds{instance="b"}', values: 0+60x10 0x5}
    alert_rule_test:
      - {alertname: LineageWorkersStalled, eval_time: 7m}
      - alertname: LineageWorkersStalled
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: An event has waited 8m 0s to be processed.
              runbook: docs/runbook.md#lineageworkersstalled
      - {alertname: LineageWorkersStalled, eval_time: 11m}

  - name: a worker that answers scrapes but has left the group
    interval: 1m
    input_series:
      - {series: streamlineage_workers, values: 1x9 0x9}
      - {series: 'up{job="streamlineage-worker", instance="w"}', values: 1x19}
    alert_rule_test:
      - {alertname: LineageWorkersAbsent, eval_time: 14m}
      - alertname: LineageWorkersAbsent
        eval_time: 15m
        exp_alerts: &no-worker
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No worker is running.
              runbook: docs/runbook.md#lineageworkersabsent

  - name: serve goes down, and later the worker's target vanishes
    interval: 1m
    input_series:
      - {series: 'up{job="streamlineage-serve", instance="a"}', values: 0x30}
      - {series: 'up{job="streamlineage-serve", instance="b"}', values: 1x9 0x20}
      - {series: 'up{job="streamlineage-worker", instance="w"}', values: 1x19 stale}
    alert_rule_test:
      - {alertname: LineageServeDown, eval_time: 14m}
      - alertname: LineageServeDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No `serve` answers, so a stall or a hole in the graph would go unnoticed.
              runbook: docs/runbook.md#lineageservedown
      - {alertname: LineageWorkersAbsent, eval_time: 19m}
      - {alertname: LineageWorkersAbsent, eval_time: 25m, exp_alerts: *no-worker}

  - name: a worker that crashes in the middle of each restore, beside one that finishes
    interval: 1m
    input_series:
      - {series: 'streamlineage_worker_ready{job="streamlineage-worker", instance="a"}', values: 0x5 stale _ 0x12}
      - {series: 'up{job="streamlineage-worker", instance="a"}', values: 1x5 0 0 1x12}
      - {series: 'streamlineage_worker_ready{job="streamlineage-worker", instance="b"}', values: 0x10 1x10}
    alert_rule_test:
      - {alertname: LineageWorkerNotReady, eval_time: 14m}
      - alertname: LineageWorkerNotReady
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: streamlineage-worker, instance: a}
            exp_annotations:
              summary: The worker a is down or not ready.
              runbook: docs/runbook.md#lineageworkernotready

  - name: a full disk, and one passing failure of Kafka
    interval: 1m
    input_series:
      - {series: 'streamlineage_restarts_total{instance="w", cause="disk"}', values: 0+4x20}
      - {series: 'streamlineage_restarts_total{instance="w", cause="kafka"}', values: 0 2x19}
    alert_rule_test:
      - {alertname: LineageWorkerRetrying, eval_time: 4m}
      - alertname: LineageWorkerRetrying
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: w, cause: disk}
            exp_annotations:
              summary: The worker w keeps failing and trying again (disk).
              runbook: docs/runbook.md#lineageworkerretrying

  - name: one event in a hundred is late, then half are, then none come
    interval: 1m
    input_series:
      - {series: 'streamlineage_harvest_lag_seconds_bucket{le="600.0"}', values: 0+99x30 3020+50x29 4470x20}
      - {series: 'streamlineage_harvest_lag_seconds_bucket{le="1800.0"}', values: 0+100x60 6000x20}
      - {series: 'streamlineage_harvest_lag_seconds_bucket{le="+Inf"}', values: 0+100x60 6000x20}
    alert_rule_test:
      - {alertname: LineageHarvestLagHigh, eval_time: 30m}
      - alertname: LineageHarvestLagHigh
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: One event in twenty reaches the graph more than ten minutes after it happened.
              runbook: docs/runbook.md#lineageharvestlaghigh
      - {alertname: LineageHarvestLagHigh, eval_time: 75m}

  - name: completeness falls in a busy namespace and in a tiny one, and was always low in a third
    interval: 1m
    input_series:
      - {series: 'streamlineage_event_completeness_ratio{namespace="busy"}', values: 1x9 0.9x40}
      - {series: 'streamlineage_runs{namespace="busy", completeness="whole"}', values: 900x50}
      - {series: 'streamlineage_event_completeness_ratio{namespace="tiny"}', values: 1x9 0.9x40}
      - {series: 'streamlineage_runs{namespace="tiny", completeness="whole", instance="a"}', values: 30x50}
      - {series: 'streamlineage_runs{namespace="tiny", completeness="whole", instance="b"}', values: 30x50}
      - {series: 'streamlineage_runs{namespace="tiny", completeness="open"}', values: 100x50}
      - {series: 'streamlineage_event_completeness_ratio{namespace="scripts"}', values: 0x50}
      - {series: 'streamlineage_runs{namespace="scripts", completeness="no_start"}', values: 900x50}
    alert_rule_test:
      - {alertname: LineageCompletenessFalling, eval_time: 39m}
      - alertname: LineageCompletenessFalling
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: busy}
            exp_annotations:
              summary: Event completeness in busy is 10% below the day's best.
              runbook: docs/runbook.md#lineagecompletenessfalling

  - name: one producer of two goes silent
    interval: 1m
    input_series:
      - {series: 'streamlineage_producer_silent{namespace="shop", producer="dbt"}', values: 0x4 1x20}
      - {series: 'streamlineage_producer_silent{namespace="shop", producer="spark"}', values: 0x25}
    alert_rule_test:
      - {alertname: LineageProducerSilent, eval_time: 19m}
      - alertname: LineageProducerSilent
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, producer: dbt}
            exp_annotations:
              summary: dbt has gone silent in shop.
              runbook: docs/runbook.md#lineageproducersilent

  - name: one dead letter, and a counter that a restart resets
    interval: 1m
    input_series:
      - {series: 'streamlineage_dead_letters_total{reason="not-json"}', values: 0x4 1x40}
      - {series: 'streamlineage_dead_letters_total{reason="too-large"}', values: 7x4 0x40}
    alert_rule_test:
      - {alertname: LineageDeadLetters, eval_time: 4m}
      - alertname: LineageDeadLetters
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, reason: not-json}
            exp_annotations:
              summary: Events were set aside as not-json.
              runbook: docs/runbook.md#lineagedeadletters
      - {alertname: LineageDeadLetters, eval_time: 40m}

  - name: a loss alerts for six hours, and a later one alerts anew
    interval: 1m
    input_series:
      - {series: streamlineage_input_records_lost, values: 0x4 40x400 80x10}
    alert_rule_test:
      - {alertname: LineageInputLost, eval_time: 4m}
      - alertname: LineageInputLost
        eval_time: 5m
        exp_alerts: &forty-lost
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Kafka deleted 40 events before they were processed.
              runbook: docs/runbook.md#lineageinputlost
      - {alertname: LineageInputLost, eval_time: 370m}
      - {alertname: LineageInputLost, eval_time: 410m, exp_alerts: *forty-lost}

  - name: an input topic that stays missing
    interval: 1m
    input_series:
      - {series: streamlineage_input_topics_missing, values: 0x4 1x10}
    alert_rule_test:
      - {alertname: LineageInputTopicMissing, eval_time: 9m}
      - alertname: LineageInputTopicMissing
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: A topic of --input-topic is deleted or hidden, so its lag is not measured.
              runbook: docs/runbook.md#lineageinputtopicmissing

  - name: each way for serve to go blind, beside one that sees
    interval: 1m
    input_series:
      - {series: 'streamlineage_kafka_reachable{instance="cut-off"}', values: 0x20}
      - {series: 'streamlineage_serve_ready{instance="behind"}', values: 0x20}
      - {series: 'streamlineage_backlog_measured_timestamp_seconds{instance="hung"}', values: 0x20}
      - {series: 'streamlineage_kafka_reachable{instance="well"}', values: 1x20}
      - {series: 'streamlineage_serve_ready{instance="well"}', values: 1x20}
      - {series: 'streamlineage_backlog_measured_timestamp_seconds{instance="well"}', values: 0+60x20}
    alert_rule_test:
      - {alertname: LineageServeBlind, eval_time: 9m}
      - alertname: LineageServeBlind
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, instance: cut-off}
            exp_annotations:
              summary: The gauges of cut-off are out of date.
              runbook: docs/runbook.md#lineageserveblind
          - exp_labels: {severity: critical, instance: behind}
            exp_annotations:
              summary: The gauges of behind are out of date.
              runbook: docs/runbook.md#lineageserveblind
          - exp_labels: {severity: critical, instance: hung}
            exp_annotations:
              summary: The gauges of hung are out of date.
              runbook: docs/runbook.md#lineageserveblind
      - {alertname: LineageReconciliationStale, eval_time: 15m}

  - name: reconciliation finds runs missing, and then stops succeeding
    interval: 1m
    input_series:
      - {series: streamlineage_reconciliation_ratio, values: 0.99x9 0.8x300}
      - {series: streamlineage_reconciliation_success_timestamp_seconds, values: 0+60x70 4200x240}
      - {series: streamlineage_reconciliation_failures_total, values: 1x310}
    alert_rule_test:
      - {alertname: LineageRunsUnreported, eval_time: 69m}
      - alertname: LineageRunsUnreported
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Only 80% of the scheduler's runs were reported as they happened.
              runbook: docs/runbook.md#lineagerunsunreported
      - {alertname: LineageReconciliationStale, eval_time: 270m}
      - alertname: LineageReconciliationStale
        eval_time: 290m
        exp_alerts: &failing
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Comparisons with the scheduler are failing.
              runbook: docs/runbook.md#lineagereconciliationstale

  - name: reconciliation has never succeeded
    interval: 1m
    input_series:
      - {series: streamlineage_reconciliation_failures_total, values: 1x40}
    alert_rule_test:
      - {alertname: LineageReconciliationStale, eval_time: 30m, exp_alerts: *failing}

  - name: a load that is soon retried, and one that stays failed until our workers stall
    interval: 1m
    input_series:
      - {series: 'streamlineage_late_root_causes{instance="a", namespace="dbt"}', values: 0 1x10 0x20}
      - {series: 'streamlineage_late_root_causes{instance="a", namespace="airflow"}', values: 0 2x20 stale}
      - {series: 'streamlineage_late_root_causes{instance="b", namespace="airflow"}', values: 0 2x20 stale}
    alert_rule_test:
      - {alertname: LineageDataLate, eval_time: 15m}
      - alertname: LineageDataLate
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: airflow}
            exp_annotations:
              summary: "Data is late. Root causes among the jobs of airflow: 2."
              runbook: docs/runbook.md#lineagedatalate
      - {alertname: LineageDataLate, eval_time: 23m}
