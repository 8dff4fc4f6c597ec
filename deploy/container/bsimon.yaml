# The image's config, until you mount your own over it. It takes rows at /ingest/default.
token: ${BSIMON_TOKEN}
monitors:
  - name: default
    source: {type: http}
