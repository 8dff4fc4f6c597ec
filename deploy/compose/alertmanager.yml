route:
  receiver: operators
  group_by: [alertname, monitor]
  group_wait: 10s
  group_interval: 1m
  routes:
    # A change can stand for weeks, and should wake nobody.
    - matchers: ['alertname="BsimonChange"']
      receiver: working-hours
      repeat_interval: 3d

receivers:
  # Alerts show on Alertmanager's page. To be told of them, add a way of sending here.
  - name: operators
  - name: working-hours

inhibit_rules:
  # Every stream of a source that is down goes stale.
  - source_matchers: ['alertname=~"BsimonSourceDown|BsimonMonitorDown"']
    target_matchers: ['alertname="BsimonStreamStale"']
    equal: [monitor]
