"""Prometheus's Alertmanager."""

import re
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, ClassVar, Literal
from urllib.parse import quote, urlencode

from pydantic import Field, field_validator

from bsimon.monitor.alerts.notifiers.http import HttpNotifier
from bsimon.monitor.alerts.notifiers.notice import Notice, timestamp
from bsimon.monitor.alerts.notifiers.silences import Labels, keep_silences
from bsimon.monitor.config.spans import SECOND, DurationOrAuto
from bsimon.monitor.config.values import Secret

API = "/api/v2"
ALERT_NAMES = {"drift": "BsimonDrift", "change": "BsimonChange", "stale": "BsimonStreamStale"}
CHANGE_SEVERITY = "info"
"""A change is for working hours, so it never takes the severity that wakes someone."""
REPEATS_TO_MISS = 4
"""After so many, Alertmanager ends an alert by itself."""
_OWN_LABELS = ("alertname", "monitor", "stream")


class AlertmanagerNotifier(HttpNotifier):
    """One Alertmanager. Give each instance of a cluster an entry of its own."""

    REPEAT_SECONDS: ClassVar[float] = 60.0

    type: Literal["alertmanager"]
    url: Secret = Field(description="Such as `http://127.0.0.1:9093`.")
    labels: dict[str, str] = Field(
        {},
        description="Added to each alert. `severity` is `warning` unless set; a change has `info`.",
    )
    hold: DurationOrAuto = Field(
        None,
        description="How long an alert that could not be delivered in time is kept firing, so that it is "
        "passed on. Make it exceed the route's `group_wait` and `group_interval`. `auto` is `6m`.",
    )

    @field_validator("labels")
    @classmethod
    def _are_labels(cls, labels: dict[str, str]) -> dict[str, str]:
        if any(name in _OWN_LABELS or not re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9_]*", name) for name in labels):
            raise ValueError(f"need names of letters, digits and _, other than {', '.join(_OWN_LABELS)}")
        return labels

    @property
    def hold_seconds(self) -> float:
        return self.hold.length / SECOND if self.hold else 360.0

    async def send(self, notices: Sequence[Notice]) -> None:
        expiry = time.time() + REPEATS_TO_MISS * self.REPEAT_SECONDS
        await self._call("POST", "alerts", {}, [self._entry(notice, expiry) for notice in notices])

    async def silence(self, notices: Sequence[Notice]) -> None:
        by_monitor = defaultdict[str, dict[Labels, Notice]](dict)
        for notice in notices:
            by_monitor[notice.monitor][frozenset(self._labels(notice).items())] = notice
        for monitor, own in by_monitor.items():
            await keep_silences(self._call, monitor, own)

    async def _call(self, method: str, path: str, query: dict[str, str], content: object) -> bytes:
        address = self.address
        root = address.path.rstrip("/").removesuffix(f"{API}/alerts")
        both = "&".join(filter(None, (address.query, urlencode(query, quote_via=quote))))
        return await self.request(method, address._replace(path=f"{root}{API}/{path}", query=both), content)

    def _labels(self, notice: Notice) -> dict[str, str]:
        """They are an alert's identity, so whatever may differ at its end is an annotation."""
        alert = notice.alert
        name = "BsimonTest" if notice.is_test else ALERT_NAMES[alert.kind]
        labels = {"severity": "warning", **self.labels, "alertname": name, "monitor": notice.monitor}
        return (
            labels
            | {"stream": alert.stream}
            | ({"severity": CHANGE_SEVERITY} if alert.kind == "change" else {})
        )

    def _entry(self, notice: Notice, expiry: float) -> dict[str, Any]:
        alert = notice.alert
        known = {"id": alert.id, "began": alert.to_dict()["began"], "reason": alert.reason}
        description = "\n".join(cause.summary for cause in alert.causes) or alert.summary
        return {
            "labels": {name: text for name, text in self._labels(notice).items() if text},
            "annotations": {"summary": alert.summary, "description": description, "url": notice.link}
            | {name: text for name, text in known.items() if text},
            "generatorURL": notice.link,
            # Of two starts, Alertmanager keeps the earlier.
            "startsAt": timestamp(alert.raised_at),
            "endsAt": timestamp(expiry if alert.firing else alert.raised_at),
        }
