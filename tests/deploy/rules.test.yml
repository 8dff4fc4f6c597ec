# For `promtool test rules`.
rule_files: [../../deploy/prometheus/rules.yml]
group_eval_order: [bsimon-streams, bsimon-daemon]
tests:
  - name: drift, change and staleness are told once unless acknowledged, whether or not the daemon posts to Alertmanager
    interval: 1m
    input_series:
      - {series: 'bsimon_alerting{instance="plain", monitor="m", stream="ill"}', values: 1x20}
      - {series: 'bsimon_alerting{instance="plain", monitor="m", stream="well"}', values: 0x20}
      - {series: 'bsimon_changed{instance="plain", monitor="m", stream="worn"}', values: 1x20}
      - {series: 'bsimon_changed{instance="plain", monitor="m", stream="well"}', values: 0x20}
      - {series: 'bsimon_changed{instance="posting", monitor="m", stream="worn"}', values: 1x20}
      - {series: 'bsimon_stale{instance="plain", monitor="keyless"}', values: 1x20}
      - {series: 'bsimon_stale{instance="plain", monitor="m", stream="well"}', values: 0x20}
      - {series: 'bsimon_alerting{instance="plain", monitor="m", stream="seen"}', values: 1x20}
      - {series: 'bsimon_changed{instance="plain", monitor="m", stream="seen"}', values: 1x20}
      - {series: 'bsimon_stale{instance="plain", monitor="m", stream="seen"}', values: 1x20}
      - {series: 'bsimon_acknowledged{instance="plain", monitor="m", stream="seen", kind="drift"}', values: 1x20}
      - {series: 'bsimon_acknowledged{instance="plain", monitor="m", stream="seen", kind="change"}', values: 1x20}
      - {series: 'bsimon_acknowledged{instance="plain", monitor="m", stream="seen", kind="stale"}', values: 1x20}
      - {series: 'bsimon_acknowledged{instance="plain", monitor="m", stream="ill", kind="change"}', values: 1x20}
      - {series: 'bsimon_notifications_queued{instance="plain", notifier="webhook"}', values: 0x20}
      - {series: 'bsimon_alerting{instance="posting", monitor="m", stream="ill"}', values: 1x20}
      - {series: 'bsimon_stale{instance="posting", monitor="m", stream="mute"}', values: 1x20}
      - {series: 'bsimon_notifications_queued{instance="posting", notifier="alertmanager"}', values: 0x9 2x10}
      - {series: 'bsimon_notifier_info{instance="posting", monitor="m", notifier="alertmanager", type="alertmanager"}', values: 1x20}
      - {series: 'bsimon_notifier_info{instance="plain", monitor="m", notifier="webhook", type="webhook"}', values: 1x20}
    alert_rule_test:
      - alertname: BsimonDrift
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, instance: plain, monitor: m, stream: ill}
            exp_annotations: &drift
              summary: ill has drifted from its baseline
              description: The stream's page, or bsimon status, names the causes.
      - alertname: BsimonChange
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: info, instance: plain, monitor: m, stream: worn}
            exp_annotations:
              summary: worn has lastingly left its baseline
              description: It is not urgent. The stream's page, or bsimon status, names the causes.
      - alertname: BsimonStreamStale
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, instance: plain, monitor: keyless}
            exp_annotations:
              summary: keyless has stopped sending rows
              description: It is not watched until rows come again.
      # The posting daemon's messages are now stuck.
      - alertname: BsimonDrift
        eval_time: 16m
        exp_alerts:
          - {exp_labels: {severity: warning, instance: plain, monitor: m, stream: ill}, exp_annotations: *drift}
          - {exp_labels: {severity: warning, instance: posting, monitor: m, stream: ill}, exp_annotations: *drift}

  - name: the rules cover the monitors that an Alertmanager notifier does not serve, whatever its name
    interval: 1m
    input_series:
      - {series: 'bsimon_alerting{monitor="pumps", stream="ill"}', values: 1x9}
      - {series: 'bsimon_alerting{monitor="fans", stream="ill"}', values: 1x9}
      - {series: 'bsimon_notifier_info{monitor="pumps", notifier="pager", type="alertmanager"}', values: 1x9}
      - {series: 'bsimon_notifications_queued{notifier="pager"}', values: 0x9}
    alert_rule_test:
      - alertname: BsimonDrift
        eval_time: 6m
        exp_alerts:
          - {exp_labels: {severity: warning, monitor: fans, stream: ill}, exp_annotations: *drift}

  - name: damage that was found at the start is told
    interval: 1m
    input_series:
      - {series: 'bsimon_state_damage_total{monitor="harmed"}', values: 1x2}
      - {series: 'bsimon_state_damage_total{monitor="sound"}', values: 0x2}
    alert_rule_test:
      - alertname: BsimonStateDamaged
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, monitor: harmed}
            exp_annotations:
              summary: harmed found its stored state damaged
              description: Rows may be lost, or a stream unwatched. The log of its start says which.

  - name: a daemon that stays away pages, and a restart does not
    interval: 1m
    input_series:
      - {series: 'up{job="bsimon", instance="gone"}', values: 1 0x9}
      - {series: 'up{job="bsimon", instance="restarted"}', values: 1 1 1 1 0 0 1x4}
    alert_rule_test:
      - alertname: BsimonAbsent
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: bsimon, instance: gone}
            exp_annotations:
              summary: bsimon cannot be scraped at gone
              description: If it is down, no machine is watched.

  - name: so does one that is no target at all
    interval: 1m
    alert_rule_test:
      - alertname: BsimonAbsent
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: bsimon}
            exp_annotations:
              summary: bsimon cannot be scraped
              description: If it is down, no machine is watched.

  - name: under another job, daemons that run are not absent, whatever other pods do
    interval: 1m
    input_series:
      - {series: 'up{job="kubernetes-pods", instance="ours"}', values: 1x9}
      - {series: 'bsimon_build_info{job="kubernetes-pods", instance="ours"}', values: 1x9}
      - {series: 'up{job="kubernetes-pods", instance="replaced"}', values: 1 0 stale}
      - {series: 'bsimon_build_info{job="kubernetes-pods", instance="replaced"}', values: 1 stale}
      - {series: 'up{job="kubernetes-pods", instance="theirs"}', values: 0x9}
    alert_rule_test:
      - {alertname: BsimonAbsent, eval_time: 9m, exp_alerts: []}

  - name: under another job, one that has gone down or never came up pages
    interval: 1m
    input_series:
      - {series: 'up{job="kubernetes-pods", instance="gone"}', values: 1 0x20}
      - {series: 'bsimon_build_info{job="kubernetes-pods", instance="gone"}', values: 1 stale}
      - {series: 'up{job="kubernetes-pods", instance="new", app_kubernetes_io_name="bsimon"}', values: 0x20}
    alert_rule_test:
      - alertname: BsimonAbsent
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, job: kubernetes-pods, instance: gone}
            exp_annotations:
              summary: bsimon cannot be scraped at gone
              description: If it is down, no machine is watched.
          - exp_labels: {severity: critical, job: kubernetes-pods, instance: new, app_kubernetes_io_name: bsimon}
            exp_annotations:
              summary: bsimon cannot be scraped at new
              description: If it is down, no machine is watched.

  - name: and so does the loss of its last pod
    interval: 1m
    input_series:
      - {series: 'up{job="kubernetes-pods", instance="ours"}', values: 1 stale}
      - {series: 'bsimon_build_info{job="kubernetes-pods", instance="ours"}', values: 1 stale}
      - {series: 'up{job="kubernetes-pods", instance="theirs"}', values: 1x9}
    alert_rule_test:
      - alertname: BsimonAbsent
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: bsimon}
            exp_annotations:
              summary: bsimon cannot be scraped
              description: If it is down, no machine is watched.

  - name: a monitor that is down is not also a source that is down
    interval: 1m
    input_series:
      - {series: 'bsimon_monitor_up{monitor="broken"}', values: 0x9}
      - {series: 'bsimon_source_up{monitor="broken"}', values: 0x9}
      - {series: 'bsimon_monitor_up{monitor="cut-off"}', values: 1x9}
      - {series: 'bsimon_source_up{monitor="cut-off"}', values: 0x9}
      - {series: 'bsimon_source_up{monitor="blip"}', values: 1x4 0 0 1 1}
    alert_rule_test:
      - alertname: BsimonMonitorDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, monitor: broken}
            exp_annotations:
              summary: Monitor broken is not scoring
              description: It could not start, or cannot write its journal. The log says which.
      - alertname: BsimonSourceDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, monitor: cut-off}
            exp_annotations:
              summary: The source of cut-off is down
              description: Rows cannot arrive. bsimon keeps trying, and logs why it fails.

  - name: a broker's window that stays full is reported, and a moment of it is not
    interval: 1m
    input_series:
      - {series: 'bsimon_source_saturated_seconds_total{monitor="full"}', values: 0+60x9}
      - {series: 'bsimon_source_saturated_seconds_total{monitor="burst"}', values: 0x4 5x4}
    alert_rule_test:
      - alertname: BsimonSourceSaturated
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, monitor: full}
            exp_annotations:
              summary: The broker of full may be dropping messages
              description: Its window of unacknowledged messages stays full. It drops what does not fit its queue.

  - name: rejections count as a share, over all reasons
    interval: 1m
    input_series:
      - {series: 'bsimon_rows_total{monitor="bad"}', values: 0+90x30}
      - {series: 'bsimon_rows_rejected_total{monitor="bad", reason="time"}', values: 0+4x30}
      - {series: 'bsimon_rows_rejected_total{monitor="bad", reason="syntax"}', values: 0+6x30}
      - {series: 'bsimon_rows_total{monitor="all"}', values: 0x30}
      - {series: 'bsimon_rows_rejected_total{monitor="all", reason="syntax"}', values: 0+6x30}
      - {series: 'bsimon_rows_total{monitor="few"}', values: 0+1000x30}
      - {series: 'bsimon_rows_rejected_total{monitor="few", reason="time"}', values: 0+1x30}
    alert_rule_test:
      - alertname: BsimonRowsRejected
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, monitor: bad}
            exp_annotations:
              summary: bad rejects 10% of its records
              description: The log gives the reason and an example.
          - exp_labels: {severity: warning, monitor: all}
            exp_annotations:
              summary: all rejects 100% of its records
              description: The log gives the reason and an example.

  - name: failures that last page, and one that passes does not
    interval: 1m
    input_series:
      - {series: 'bsimon_last_checkpoint_successful{monitor="full"}', values: 0x20}
      - {series: 'bsimon_last_checkpoint_successful{monitor="once"}', values: 1x13 0 0 1x4}
      - {series: 'bsimon_notification_failures_total{notifier="webhook"}', values: 0+1x20}
      - {series: 'bsimon_notification_failures_total{notifier="apprise"}', values: 0x5 1x14}
      - {series: 'bsimon_notifications_dropped_total{notifier="webhook"}', values: 2x20}
      - {series: 'bsimon_notifications_dropped_total{notifier="apprise"}', values: 0x5 1x14}
      - {series: 'bsimon_config_last_reload_successful{instance="typo"}', values: 0x20}
      - {series: 'bsimon_config_last_reload_successful{instance="mended"}', values: 1x13 0 0 1x4}
      - {series: 'bsimon_scoring_failures_total{monitor="buggy"}', values: 0x9 1x10}
      - {series: 'bsimon_scoring_failures_total{monitor="long-ago"}', values: 3x20}
    alert_rule_test:
      - alertname: BsimonCheckpointsFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, monitor: full}
            exp_annotations:
              summary: full cannot write checkpoints
              description: Nothing is lost yet, but its journal grows until it can.
      - alertname: BsimonNotificationsFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, notifier: webhook}
            exp_annotations:
              summary: Notifier webhook keeps failing
              description: Alerts may be reaching nobody. The log says why.
      - alertname: BsimonNotificationsDropped
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, notifier: apprise}
            exp_annotations:
              summary: Notifier apprise has given up on an alert
              description: It is still in the log.
      - alertname: BsimonReloadFailed
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: typo}
            exp_annotations:
              summary: bsimon could not reload its config
              description: It runs on as it was, but may not survive a restart.
      - alertname: BsimonScoringFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, monitor: buggy}
            exp_annotations:
              summary: Scoring has failed in buggy
              description: This is a fault in bsimon. The log has its traceback.
