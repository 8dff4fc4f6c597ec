# Alerts that reach people:
#
#   bsimon notify configs/notifications.yaml      # sends a test alert to each
#   bsimon run configs/notifications.yaml
#
# docs/daemon.md#notifications says what each one gets.

state_dir: state
# external_url: https://bsimon.plant.example      # Where the links lead. Default: the listening address.

monitors:
  - name: pumps
    source: {type: http}
    fields: {time: ts, key: pump}

notify:
  # One entry for each instance of a cluster.
  - type: alertmanager
    url: http://127.0.0.1:9093
    labels: {site: north}
    # With TLS and a login:
    # url: https://alertmanager.example
    # username: bsimon
    # password: {file: /run/secrets/alertmanager}
    # tls: {ca: plant-ca.pem}

  - type: webhook
    name: tickets                 # Its label in the metrics. Under a name, its queue survives a new URL.
    url: http://127.0.0.1:8080/alerts
    monitors: [pumps]             # Default: all.
    # token: ${TICKETS_TOKEN}
    # headers: {X-Plant: north}

  # A Slack or Teams webhook is recognised, and gets a message in its own form.
  # - {type: webhook, name: chat, url: "${SLACK_HOOK}"}

  # A pager, whose incidents close by themselves. Needs the extra `apprise`.
  # - {type: apprise, name: pager, url: "pagerduty://${INTEGRATION_KEY}@${API_KEY}?severity=critical"}

  # Mail or chat. Needs the extra `apprise`.
  # - type: apprise
  #   url: mailtos://bsimon:${MAIL_PASSWORD}@mail.example?to=shift@plant.example
