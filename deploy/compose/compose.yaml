# A simulated plant, and everything from its broker to a dashboard. In this folder:
#   GRAFANA_PASSWORD=... docker compose -p bsimon up --build

x-confined: &confined
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-build: &build
  context: ../..
  dockerfile: deploy/container/Containerfile

services:
  plant:
    <<: *confined
    build: *build
    command: [demo, --publish, "mqtt://mosquitto:1883"]
    healthcheck: {disable: true}
    depends_on: [mosquitto]

  # It has no login, so it has no port on the host.
  mosquitto:
    <<: *confined
    image: eclipse-mosquitto:2.0
    user: mosquitto
    volumes:
      - ./mosquitto.conf:/mosquitto/config/mosquitto.conf:ro
      - mosquitto:/mosquitto/data

  bsimon:
    <<: *confined
    build: *build
    ports: ["127.0.0.1:19464:19464"]
    volumes:
      - ./bsimon.yaml:/etc/bsimon/bsimon.yaml:ro
      - bsimon:/var/lib/bsimon
    depends_on: [mosquitto, alertmanager]

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/rules.yml:/etc/prometheus/rules.yml:ro
      - prometheus:/prometheus

  alertmanager:
    <<: *confined
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ./alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
      - alertmanager:/alertmanager

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.1
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose a password for the Grafana user admin}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/fleet.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana-datasource.yml:/etc/grafana/provisioning/datasources/prometheus.yml:ro
      - ./grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/bsimon.yml:ro
      - ../grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana

volumes:
  mosquitto:
  bsimon:
  prometheus:
  alertmanager:
  grafana:
