"""Mail, chat and push services, through Apprise."""

import logging
import re
from collections.abc import Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, ClassVar, Literal

from pydantic import Field, SecretStr, field_validator

from bsimon.monitor.alerts.notifiers.base import Failure, Notifier, failure_of
from bsimon.monitor.alerts.notifiers.notice import Notice, headline
from bsimon.monitor.config.values import Secret
from bsimon.monitor.threads import run_aside

if TYPE_CHECKING:
    from apprise import Apprise

MOST_LISTED = 10
LONGEST_TITLE = 150
LONGEST_LIST = 1_600
"""In characters. With the title and a last line, it fits a chat that takes 2,000."""
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_LIVE_MARKUP = re.compile(r"(?<=@)|(?<=<)(?=[!#])|(?<=\])(?=\()|(?<=:)(?=//)")
"""Within a mention or a link. Apprise escapes the rest, but some chats act on these even in plain text."""


class AppriseNotifier(Notifier):
    """Mail, chat or push, by [Apprise](https://github.com/caronc/apprise). Needs the extra `apprise`."""

    MOST_AT_ONCE: ClassVar[int] = 100_000
    SPACING_SECONDS: ClassVar[float] = 60.0

    type: Literal["apprise"]
    url: Secret = Field(description="One Apprise URL, such as `mailtos://...`. It is kept secret.")

    @field_validator("url")
    @classmethod
    def _is_known(cls, url: SecretStr) -> SecretStr:
        if find_spec("apprise") is None:
            raise ValueError("needs the extra 'apprise': install bsimon with [apprise] or [all]")
        if (services := len(_client(url))) != 1:
            raise ValueError("must be one URL" if services else "is not a URL that Apprise knows in full")
        return url

    async def send(self, notices: Sequence[Notice]) -> None:
        await run_aside(lambda: self._send(notices))

    def _send(self, notices: Sequence[Notice]) -> None:
        result = _client(self.url).notify(
            body=_body(notices),
            title=_plain(headline(notices))[:LONGEST_TITLE],
            notify_type=_tone(notices),
            body_format="text",
            log_level=logging.WARNING,
        )
        if result:
            return
        # Its words may quote the URL, so only a status is taken from them.
        if status := re.search(r"error=(\d{3})\b", " ".join(entry.message for entry in result.logs())):
            raise failure_of(int(status[1]))
        raise Failure("Apprise could not deliver it; `apprise -vv -b test URL` shows why")


def _client(url: SecretStr) -> "Apprise":
    for name in ("apprise", "urllib3"):  # Both log addresses.
        logging.getLogger(name).propagate = False
    from apprise import Apprise, AppriseAsset

    asset = AppriseAsset(
        app_id="bsimon", app_desc="bsimon", async_mode=False, http_redirects=False, interpret_emojis=False
    )
    return Apprise(url.get_secret_value().strip(), asset=asset)


def _tone(notices: Sequence[Notice]) -> str:
    alerts = [notice.alert for notice in notices]
    if any(alert.firing and alert.kind != "change" for alert in alerts):
        return "warning"
    return (
        "success"
        if all(not each.firing and each.reason in (None, "recovered") for each in alerts)
        else "info"
    )


def _body(notices: Sequence[Notice]) -> str:
    if len(notices) == 1:
        causes = [f"Also: {_plain(cause.summary)}" for cause in notices[0].alert.causes[1:]]
        return "\n".join([_plain(headline(notices)), *causes, notices[0].link])
    # An alert's latest state is the news, and those that stand matter most.
    latest = sorted(
        {each.identity: each for each in notices}.values(),
        key=lambda each: (not each.alert.firing, each.alert.kind == "change"),
    )
    parts = [f"{_plain(headline([notice]))}\n{notice.link}" for notice in latest[:MOST_LISTED]]
    while len(parts) > 1 and sum(map(len, parts)) > LONGEST_LIST:
        parts.pop()
    if len(latest) > len(parts):
        parts.append(f"And {len(latest) - len(parts):,} more: {notices[0].site}/")
    return "\n\n".join(parts)


def _plain(text: str) -> str:
    """Names come from the data, and must not forge a header, a line, a link or a mention."""
    return _LIVE_MARKUP.sub("\N{ZERO WIDTH SPACE}", _CONTROL.sub(" ", text))
