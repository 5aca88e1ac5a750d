# Example alert rules for Prometheus. Every gateway gives the same gauges, hence `max`, and counts for itself, hence `sum`.
# Scrape with a token for `default` or for all projects: others get no figures of the install, and would seem to have lost the store.
# A scrape has no gauges while the store is slow to answer. `max_over_time` keeps that from restarting a rule's `for`.
groups:
  - name: porpoise
    rules:
      - alert: PorpoiseGatewayDown
        expr: up{job="porpoise"} == 0
        for: 2m
        annotations:
          summary: "The gateway {{ $labels.instance }} cannot be scraped"
      - alert: PorpoiseStoreUnreadable
        expr: up{job="porpoise"} == 1 unless on (instance) porpoise_workers
        for: 2m
        annotations:
          summary: "The gateway {{ $labels.instance }} cannot read its store"
      - alert: PorpoiseRunFailed
        # The second part is for a workflow's first failure, before which it has no series.
        expr: >
          sum by (project, cicd_pipeline_name) (
            increase(porpoise_runs_total{cicd_pipeline_result=~"failure|timeout"}[10m]) > 0
            or (porpoise_runs_total{cicd_pipeline_result=~"failure|timeout"} unless porpoise_runs_total offset 10m)
          )
        annotations:
          summary: "A run of {{ with $labels.project }}{{ . }}/{{ end }}{{ $labels.cicd_pipeline_name }} has failed"
      - alert: PorpoiseRunsLate
        expr: >
          sum by (project, cicd_pipeline_name) (
            increase(porpoise_runs_late_total[10m]) > 0 or (porpoise_runs_late_total unless porpoise_runs_late_total offset 10m)
          )
        annotations:
          summary: "A run of {{ with $labels.project }}{{ . }}/{{ end }}{{ $labels.cicd_pipeline_name }} has passed its deadline"
      - alert: PorpoiseChannelFailing
        expr: max by (project, channel) (max_over_time(porpoise_channel_failing[2m])) > 0
        for: 5m
        annotations:
          summary: "Alerts cannot be sent to the channel {{ with $labels.project }}{{ . }}/{{ end }}{{ $labels.channel }}"
      - alert: PorpoiseTasksWait
        expr: max by (project, group) (max_over_time(porpoise_queue_oldest_wait_seconds[2m])) > 900
        for: 5m
        annotations:
          summary: "A task {{ with $labels.project }}of {{ . }} {{ end }}has waited over 15 minutes for a worker of group {{ $labels.group }}"
      - alert: PorpoiseWorkerSilent
        expr: max(porpoise_workers{cicd_worker_state="offline"}) > 0
        annotations:
          summary: A worker has missed its heartbeats
      - alert: PorpoiseSchedulesLate
        expr: histogram_quantile(0.9, sum by (le) (rate(porpoise_schedule_delay_seconds_bucket[15m]))) > 60
        annotations:
          summary: Scheduled runs start over a minute late
      - alert: PorpoiseCommitsSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(porpoise_store_commit_duration_seconds_bucket[5m]))) > 0.25
        for: 10m
        annotations:
          summary: Commits take over 250 ms
      - alert: PorpoiseSpansDropped
        expr: sum(increase(porpoise_spans_dropped_total[15m])) > 0
        annotations:
          summary: The collector has refused spans, or not taken them in time
