# A Prometheus rule file. The chart wraps it in a PrometheusRule when `monitoring.alerts` is true.
groups:
  - name: hwprofiles
    rules:
      - alert: HwprofilesAdmissionDown
        expr: absent(hwprofiles_ready{component="admission"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No admission server is ready, so new workloads that name a profile are refused. Look at its pods and their /readyz.
      # This one needs the API server's own metrics.
      - alert: HwprofilesUnreachable
        expr: |
          sum(rate(apiserver_admission_webhook_rejection_count{name=~".+[.]hwprofiles[.]dev", error_type="calling_webhook_error"}[5m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The API server keeps failing to call the admission server. Check that it can reach the pods' port.
      - alert: HwprofilesAdmissionSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(hwprofiles_admission_duration_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            One review in a hundred takes more than half a second, and the API server gives up after five. Check the
            admission server's CPU, and the API server's latency, because a refusal waits for a fresh read.
      - alert: HwprofilesReviewsFailing
        expr: sum(increase(hwprofiles_admission_failures_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A bug in hwprofiles refused a workload. Search the admission log for "review failed".
      - alert: HwprofilesCacheStale
        expr: hwprofiles_cache_age_seconds > 60
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.instance }} has lost touch with the API server, and works from old profiles.
            Search its log for "watch lost".
      - alert: HwprofilesNoLeader
        expr: absent(hwprofiles_leader == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            No controller leads, so Settings, status and the certificate are not kept.
            Search its log for "lease not renewed".
      - alert: HwprofilesReconcileFailing
        expr: |
          sum by (loop) (rate(hwprofiles_reconciles_total{outcome="failed"}[5m])) > 0
          unless sum by (loop) (rate(hwprofiles_reconciles_total{outcome="done"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Every run of the controller's loop {{ $labels.loop }} fails. Search its log for "reconcile failed".
      - alert: HwprofilesWebhooksOutdated
        expr: max(hwprofiles_webhooks_outdated and on (instance) hwprofiles_leader == 1) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The webhooks cannot be written, so new Settings, queues and kinds are not guarded. Run hwp doctor.
      - alert: HwprofilesCertificateExpiring
        expr: (hwprofiles_certificate_expiry_timestamp_seconds > 0) - time() < 7 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The admission certificate expires within a week, and should have been renewed.
      - alert: HwprofilesQuotaGateStuck
        expr: min by (project, profile) (hwprofiles_quota_overdue_workloads) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: >-
            Pods of {{ $labels.project }} are held although their quota has room.
            Search the controller's log for "gate not removed".
      - alert: HwprofilesAcceleratorsExhausted
        expr: max by (resource, model) (hwprofiles_accelerators_free) == 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: No {{ $labels.resource }} of the model {{ $labels.model }} has been free for an hour.
