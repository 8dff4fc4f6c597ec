import logging

from bsimon.monitor.batch import Rejection
from bsimon.monitor.logs import OneLineFormatter, RejectionLog


def test_a_flood_of_bad_records_is_summed_and_hides_no_other_reason(caplog):
    rejections = RejectionLog(logging.getLogger("test"), "pumps")
    for line in range(1000):
        rejections.add(Rejection("malformed", 1, f"line {line}"), now=1.0)
    rejections.add(Rejection("late", 2, "an hour behind"), now=2.0)
    rejections.tick(now=1.0 + RejectionLog.PERIOD_SECONDS)
    assert caplog.messages[0] == "pumps: rejected 1 record (malformed): line 0"
    assert caplog.messages[RejectionLog.LINES :] == [
        "pumps: rejected 2 records (late): an hour behind",
        "pumps: rejected 990 more records (malformed): line 999",
    ]


def test_a_name_cannot_forge_a_line_or_steer_the_terminal():
    record = logging.makeLogRecord({"msg": "stream %s", "args": ("a\nINFO ready\x1b[2J",)})
    assert OneLineFormatter().format(record) == r"stream a\nINFO ready\x1b[2J"
