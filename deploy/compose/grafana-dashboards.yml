apiVersion: 1
providers:
  - name: bsimon
    folder: bsimon
    type: file
    options: {path: /etc/grafana/dashboards}
