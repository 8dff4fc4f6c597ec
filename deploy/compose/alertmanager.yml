route:
  receiver: operators
  group_by: [alertname, monitor]
  group_wait: 10s
  group_interval: 1m

receivers:
  # Alerts show on Alertmanager's page. To be told of them, add a way of sending here.
  - name: operators

inhibit_rules:
  # Every stream of a source that is down goes stale.
  - source_matchers: ['alertname=~"BsimonSourceDown|BsimonMonitorDown"']
    target_matchers: ['alertname="BsimonStreamStale"']
    equal: [monitor]
