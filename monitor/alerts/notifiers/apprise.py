"""Mail, chat and push services, through Apprise."""

import logging
import re
from collections.abc import Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, ClassVar, Literal

from pydantic import Field, SecretStr, field_validator

from bsimon.monitor.alerts.notifiers.base import Failure, Notifier, failure_of
from bsimon.monitor.alerts.notifiers.notice import Notice
from bsimon.monitor.alerts.notifiers.wording import body, title
from bsimon.monitor.config.values import Secret
from bsimon.monitor.threads import run_aside

if TYPE_CHECKING:
    from apprise import Apprise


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
        await run_aside(self._send, notices)

    def _send(self, notices: Sequence[Notice]) -> None:
        self._notify(self.client(), title(notices), body(notices), _tone(notices))

    def client(self) -> "Apprise":
        """A new one, with the URL's service as its only entry."""
        return _client(self.url)

    def _notify(self, client: "Apprise", subject: str, text: str, tone: str) -> None:
        result = client.notify(
            body=text,
            title=subject,
            notify_type=tone,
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
