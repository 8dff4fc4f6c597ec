# docs/runbook.md has an entry for each alert.
groups:
  # A daemon that posts to Alertmanager sends these three itself, with their causes. So that nobody is paged twice,
  # the rules pass over the monitors that such a notifier serves, unless its messages have been stuck for five minutes.
  # An acknowledged alert ends here, and fires anew if it gets worse.
  - name: bsimon-streams
    rules:
      - record: monitor:bsimon_alertmanager_delivering:count
        expr: |
          count by (job, instance, monitor) (
            bsimon_notifier_info{type="alertmanager"}
              and on (job, instance, notifier) min_over_time(bsimon_notifications_queued[5m]) == 0
          )

      - alert: BsimonDrift
        expr: |
          bsimon_alerting == 1
            unless ignoring (kind) bsimon_acknowledged{kind="drift"}
            unless on (job, instance, monitor) monitor:bsimon_alertmanager_delivering:count
        labels: {severity: warning}
        annotations:
          summary: "{{ or $labels.stream $labels.monitor }} has drifted from its baseline"
          description: "The stream's page, or bsimon status, names the causes."

      # For working hours: route severity=info to a ticket or a chat, and not to a pager.
      - alert: BsimonChange
        expr: |
          bsimon_changed == 1
            unless ignoring (kind) bsimon_acknowledged{kind="change"}
            unless on (job, instance, monitor) monitor:bsimon_alertmanager_delivering:count
        labels: {severity: info}
        annotations:
          summary: "{{ or $labels.stream $labels.monitor }} has lastingly left its baseline"
          description: "It is not urgent. The stream's page, or bsimon status, names the causes."

      - alert: BsimonStreamStale
        expr: |
          bsimon_stale == 1
            unless ignoring (kind) bsimon_acknowledged{kind="stale"}
            unless on (job, instance, monitor) monitor:bsimon_alertmanager_delivering:count
        labels: {severity: warning}
        annotations:
          summary: "{{ or $labels.stream $labels.monitor }} has stopped sending rows"
          description: "It is not watched until rows come again."

  - name: bsimon-daemon
    rules:
      # A daemon is known by its job, by the label of its Kubernetes pod, or by what it has served. Pods that are
      # found by their annotations share a job, such as kubernetes-pods, with all others.
      - record: instance:bsimon_up
        expr: |
          up and on (job, instance) (
            up{job="bsimon"} or up{app_kubernetes_io_name="bsimon"} or last_over_time(bsimon_build_info[1d])
          )

      - alert: BsimonAbsent
        expr: instance:bsimon_up == 0 or absent(up{job="bsimon"}) unless on () instance:bsimon_up
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "bsimon cannot be scraped{{ with $labels.instance }} at {{ . }}{{ end }}"
          description: "If it is down, no machine is watched."

      - alert: BsimonMonitorDown
        expr: bsimon_monitor_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Monitor {{ $labels.monitor }} is not scoring"
          description: "It could not start, or cannot write its journal. The log says which."

      - alert: BsimonSourceDown
        expr: bsimon_source_up == 0 unless on (job, instance, monitor) bsimon_monitor_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The source of {{ $labels.monitor }} is down"
          description: "Rows cannot arrive. bsimon keeps trying, and logs why it fails."

      - alert: BsimonSourceSaturated
        expr: rate(bsimon_source_saturated_seconds_total[5m]) > 0.1
        labels: {severity: warning}
        annotations:
          summary: "The broker of {{ $labels.monitor }} may be dropping messages"
          description: "Its window of unacknowledged messages stays full. It drops what does not fit its queue."

      - alert: BsimonRowsRejected
        expr: |
          sum without (reason) (rate(bsimon_rows_rejected_total[10m]))
            / (sum without (reason) (rate(bsimon_rows_rejected_total[10m])) + rate(bsimon_rows_total[10m]))
            > 0.01
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.monitor }} rejects {{ $value | humanizePercentage }} of its records"
          description: "The log gives the reason and an example."

      - alert: BsimonScoringFailing
        expr: increase(bsimon_scoring_failures_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Scoring has failed in {{ $labels.monitor }}"
          description: "This is a fault in bsimon. The log has its traceback."

      - alert: BsimonCheckpointsFailing
        expr: bsimon_last_checkpoint_successful == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.monitor }} cannot write checkpoints"
          description: "Nothing is lost yet, but its journal grows until it can."

      - alert: BsimonStateDamaged
        expr: bsimon_state_damage_total > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.monitor }} found its stored state damaged"
          description: "Rows may be lost, or a stream unwatched. The log of its start says which."

      - alert: BsimonNotificationsFailing
        expr: increase(bsimon_notification_failures_total[10m]) > 0
        for: 12m
        labels: {severity: critical}
        annotations:
          summary: "Notifier {{ $labels.notifier }} keeps failing"
          description: "Alerts may be reaching nobody. The log says why."

      - alert: BsimonNotificationsDropped
        expr: increase(bsimon_notifications_dropped_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Notifier {{ $labels.notifier }} has given up on an alert"
          description: "It is still in the log."

      - alert: BsimonReloadFailed
        expr: bsimon_config_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "bsimon could not reload its config"
          description: "It runs on as it was, but may not survive a restart."
