# Follow the CSV that a data logger appends to. docs/configuration.md describes every key.
monitors:
  - name: compressor
    source:
      type: file
      path: compressor.csv        # Relative to this file. It may appear later, and may be rotated.
    fields:
      time: timestamp
      timezone: Europe/Berlin     # For stamps that name no zone.
      ignore: [batch_number]      # Every other numeric column is watched.
    baseline: {size: 24h}         # The first day is taken as healthy. It should show every mode of operation.
    window: {size: 10m, step: 30s}
    alerts:
      false_alarm_rate: 0.001     # A healthy machine may spend this share of its time alerting.
      for: 2m                     # Drift must last this long.
      stale_after: 15m            # Also alert when the logger falls silent.
