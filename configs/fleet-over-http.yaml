# A fleet of pumps whose gateways post from other machines:
#
#   export BSIMON_TOKEN=$(openssl rand -hex 24)
#   bsimon run configs/fleet-over-http.yaml
#   curl -H "Authorization: Bearer $BSIMON_TOKEN" http://127.0.0.1:19464/ingest/pumps \
#        --data-binary '{"ts": "2025-03-01T08:00:00Z", "pump": "pump-7", "flow": 31.2, "vibration": 0.8}'

listen: 0.0.0.0:19464
token: "${BSIMON_TOKEN}"          # Or {file: /run/secrets/bsimon}. Beyond loopback, posting needs one.

monitors:
  - name: pumps
    source: {type: http, max_body: 16MiB}
    fields:
      time: ts
      key: pump                   # Each value is a stream with its own scores and alerts.
      ignore: [firmware]
    # Each pump learns from its own first rows. To watch a new pump from its first row, share a baseline:
    #   bsimon learn healthy.csv --key pump --out pumps.baseline
    # and write {file: pumps.baseline} here.
    baseline: {size: 5000}
    window: {size: 500, step: 50} # In rows.
    limits: {streams: 2000}
