# The least that runs. Pipe rows in, as CSV, JSON Lines or columns of numbers:
#
#   your-logger | bsimon run configs/minimal.yaml
#
# The time column, the features, the baseline and the window are inferred, and the log says what was chosen.
# Scores are served at http://127.0.0.1:19464/metrics, also after the input ends.
monitors:
  - name: machine
    source: {type: stdin}
