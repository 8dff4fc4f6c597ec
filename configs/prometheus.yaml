# The hosts of a Prometheus that scrapes node_exporter: one stream for each instance.
# The first start reads about two days of history, so there are scores at once. To try it on the past:
#   bsimon replay --config prometheus.yaml --from 2024-03-01 --until 2024-03-15 --report hosts.html

state_dir: state

monitors:
  - name: hosts
    source:
      type: prometheus
      url: http://127.0.0.1:9090
      key: instance
      step: 1m                    # No shorter than the scrape interval.
      queries:
        # Each must give one series for each instance. A range should span at least two scrapes.
        cpu_user: avg by (instance) (rate(node_cpu_seconds_total{mode="user"}[2m]))
        cpu_system: avg by (instance) (rate(node_cpu_seconds_total{mode="system"}[2m]))
        cpu_iowait: avg by (instance) (rate(node_cpu_seconds_total{mode="iowait"}[2m]))
        load: max by (instance) (node_load1)
        memory_used: max by (instance) (1 - node_memory_MemAvailable_bytes / node_memory_MemTotal_bytes)
        context_switches: sum by (instance) (rate(node_context_switches_total[2m]))
        disk_busy: max by (instance) (rate(node_disk_io_time_seconds_total[2m]))
        network_in: sum by (instance) (rate(node_network_receive_bytes_total[2m]))
        network_out: sum by (instance) (rate(node_network_transmit_bytes_total[2m]))
      # username: bsimon
      # password: {file: /run/secrets/prometheus}
      # headers: {X-Scope-OrgID: plant}     # The tenant, in Mimir or Cortex.
