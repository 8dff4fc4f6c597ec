"""What `sar` prints: a table whose header begins with the clock, as its rows do."""

import re

from bsimon.monitor.formats.lines import Lines
from bsimon.monitor.formats.schema import TextLayout

_NAME = rb" %[a-z]|/s\b|-(?:sz|nr)\b"
"""As in `%idle`, `rxkB/s` and `runq-sz`. A line of a log may begin with the clock too."""
_HEADER = re.compile(rb"(?m)^\d\d:\d\d:\d\d(?: ?[AP]M)?(?=.*(?:%b))(?=(?: +[%%A-Za-z]\S*)+ *\r?$)" % _NAME)
_REWRITTEN = re.compile(rb"(?m)^time  .*(?:%b)" % _NAME)
_AVERAGE = re.compile(rb"(?m)^Average:.*")
_TWELVE_HOURS = re.compile(rb"(?m)^(\d\d:\d\d:\d\d) ([AP]M) ")
_REACH = 512


def as_plain_table(lines: Lines, layout: TextLayout | None) -> Lines:
    """With `time` in each header, each clock in one cell, and no averages. Other text stays as it is."""
    head = "".join(layout.head[:1]).encode() if layout else lines.data[:_REACH]
    if not (_REWRITTEN.search(head) or _HEADER.search(head)):
        return lines
    data = _AVERAGE.sub(b"", _HEADER.sub(b"time ", lines.data))
    return lines.rewritten(_TWELVE_HOURS.sub(rb"\1\2 ", data))
