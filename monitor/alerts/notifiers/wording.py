"""Alerts as plain text, for mail, chat and pagers."""

import re
from collections.abc import Sequence

from bsimon.monitor.alerts.notifiers.notice import Notice, headline

MOST_LISTED = 10
LONGEST_TITLE = 150
LONGEST_LIST = 1_600
"""In characters. With the title and a last line, it fits a chat that takes 2,000."""
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_LIVE_MARKUP = re.compile(r"(?<=@)|(?<=<)(?=[!#])|(?<=\])(?=\()|(?<=:)(?=//)")
"""Within a mention or a link. Apprise escapes the rest, but some chats act on these even in plain text."""


def title(notices: Sequence[Notice]) -> str:
    return plain(headline(notices))[:LONGEST_TITLE]


def body(notices: Sequence[Notice]) -> str:
    if len(notices) == 1:
        causes = [f"Also: {plain(cause.summary)}" for cause in notices[0].alert.causes[1:]]
        return "\n".join([plain(headline(notices)), *causes, notices[0].link])
    # An alert's latest state is the news, and those that stand matter most.
    latest = sorted(
        {each.identity: each for each in notices}.values(),
        key=lambda each: (not each.alert.firing, each.alert.kind == "change"),
    )
    parts = [f"{plain(headline([notice]))}\n{notice.link}" for notice in latest[:MOST_LISTED]]
    while len(parts) > 1 and sum(map(len, parts)) > LONGEST_LIST:
        parts.pop()
    if len(latest) > len(parts):
        parts.append(f"And {len(latest) - len(parts):,} more: {notices[0].site}/")
    return "\n\n".join(parts)


def plain(text: str) -> str:
    """Names come from the data, and must not forge a header, a line, a link or a mention."""
    return _LIVE_MARKUP.sub("\N{ZERO WIDTH SPACE}", _CONTROL.sub(" ", text))
