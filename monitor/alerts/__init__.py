"""From a worker to the people on call.

Each worker appends its alerts to a `notification_log`. The daemon's one `dispatcher` has a `sender` for each
of the config's `notifiers`, which takes them from every log.
"""
