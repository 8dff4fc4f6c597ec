"""A JSON webhook."""

import math
from collections.abc import Sequence
from typing import Any, Literal

from pydantic import Field

from bsimon.monitor.alerts.notifiers.http import HttpNotifier
from bsimon.monitor.alerts.notifiers.notice import Notice, headline, timestamp
from bsimon.monitor.config.values import Secret


class WebhookNotifier(HttpNotifier):
    """Posts each change of state as [JSON](notifications.md#webhook)."""

    type: Literal["webhook"]
    url: Secret = Field(description="Where to post. It is kept secret.")

    async def send(self, notices: Sequence[Notice]) -> None:
        message = {
            "version": 1,
            "status": "firing" if any(notice.alert.firing for notice in notices) else "resolved",
            "summary": headline(notices),
            "alerts": [_entry(notice) for notice in notices],
        }
        await self.post(self.address, message)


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
