"""A JSON webhook."""

import math
import re
from collections.abc import Sequence
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from bsimon.monitor.alerts.notifiers.chats import suited_to
from bsimon.monitor.alerts.notifiers.http import HttpNotifier
from bsimon.monitor.alerts.notifiers.notice import Notice, headline, timestamp
from bsimon.monitor.config.values import Secret

_NEED_APPRISE = {
    r"events(\.eu)?\.pagerduty\.com/v2/enqueue": "pagerduty://INTEGRATION_KEY@API_KEY",
    r"api(\.eu)?\.opsgenie\.com/v2/alerts": "opsgenie://API_KEY",
    r"api\.atlassian\.com/jsm/ops/integration/v2/alerts": "jira://API_KEY",
    r"(\w+\.)?discord(app)?\.com/api/webhooks/": "this same URL",
    r"chat\.googleapis\.com/": "this same URL",
}
"""Services that refuse any JSON but their own, each with its Apprise URL."""


class WebhookNotifier(HttpNotifier):
    """Posts each change of state as [JSON](daemon.md#webhook), or as a message to Slack or Teams."""

    type: Literal["webhook"]
    url: Secret = Field(description="Where to post. It is kept secret.")

    @model_validator(mode="after")
    def _would_be_understood(self) -> Self:
        for pattern, url in _NEED_APPRISE.items():
            if re.match(pattern, f"{self.address.hostname}{self.address.path}"):
                raise ValueError(
                    f"{self.address.hostname} would refuse a webhook's JSON; use `type: apprise` with {url}"
                )
        return self

    async def send(self, notices: Sequence[Notice]) -> None:
        message = {
            "version": 1,
            "status": "firing" if any(notice.alert.firing for notice in notices) else "resolved",
            "summary": headline(notices),
            "alerts": [_entry(notice) for notice in notices],
        }
        await self.request("POST", self.address, suited_to(self.address, notices, message))


def _entry(notice: Notice) -> dict[str, Any]:
    alert = notice.alert.to_dict()
    for cause in alert["causes"]:
        cause |= {name: None for name in ("value", "expected") if not math.isfinite(cause[name])}
    return {
        "monitor": notice.monitor,
        **alert,
        "url": notice.link,
        "raised_at": timestamp(notice.alert.raised_at),
        "sequence": notice.sequence,
        "test": notice.is_test,
    }
