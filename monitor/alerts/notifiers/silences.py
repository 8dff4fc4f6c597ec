"""Alertmanager's silences, which stand for acknowledgements.

An acknowledged alert must still be repeated, or Alertmanager would report that it has resolved. A silence
stops the reminders meanwhile. Ours are known by their author and labels, so nothing about them is stored.
"""

import json
import time
from collections.abc import Awaitable, Callable, Mapping
from datetime import datetime
from typing import Any

import msgspec

from bsimon.monitor.alerts.notifiers.base import Failure
from bsimon.monitor.alerts.notifiers.notice import Notice, timestamp

AUTHOR = "bsimon"
LEASE_SECONDS = 1200.0
"""A silence is renewed when half of this is left, so it soon ends if the daemon is gone."""

Labels = frozenset[tuple[str, str]]
Call = Callable[[str, str, dict[str, str], object], Awaitable[bytes]]
"""Takes a method, a path below the API's root, a query and any content."""


class _Matcher(msgspec.Struct):
    name: str
    value: str


class _Silence(msgspec.Struct, rename="camel"):
    id: str
    created_by: str
    matchers: list[_Matcher]
    starts_at: str
    ends_at: datetime
    status: dict[str, Any]


async def keep_silences(call: Call, monitor: str, notices: Mapping[Labels, Notice]) -> None:
    """Silence those of a monitor's alerts that are acknowledged, and no others. Raises Failure."""
    standing: dict[Labels, _Silence] = {}
    for silence in await _ours(call, monitor):
        labels = frozenset((each.name, each.value) for each in silence.matchers)
        if labels in notices and not notices[labels].is_acknowledged:
            await call("DELETE", f"silence/{silence.id}", {}, None)
        standing[labels] = silence

    now = time.time()
    for labels, notice in notices.items():
        known = standing.get(labels)
        if notice.is_acknowledged and not (known and known.ends_at.timestamp() > now + LEASE_SECONDS / 2):
            content = {
                "matchers": [
                    {"name": name, "value": text, "isRegex": False} for name, text in sorted(labels)
                ],
                "startsAt": known.starts_at if known else timestamp(notice.alert.raised_at),
                "endsAt": timestamp(now + LEASE_SECONDS),
                "createdBy": AUTHOR,
                "comment": f"Acknowledged, until it gets worse or ends: {notice.link}",
            }
            await call("POST", "silences", {}, content | ({"id": known.id} if known else {}))


async def _ours(call: Call, monitor: str) -> list[_Silence]:
    answer = await call(
        "GET", "silences", {"filter": f"monitor={json.dumps(monitor, ensure_ascii=False)}"}, None
    )
    try:
        found = msgspec.json.decode(answer, type=list[_Silence])
    except msgspec.DecodeError:
        raise Failure("its answer was no list of silences") from None
    return [each for each in found if each.created_by == AUTHOR and each.status.get("state") != "expired"]
