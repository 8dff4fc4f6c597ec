"""The views of a running daemon, from its monitors' statuses."""

from collections.abc import Sequence
from typing import Any

from bsimon.monitor.engine.detail import StreamDetail
from bsimon.monitor.page.fleet import PAGE, Roster, fleet_view, within
from bsimon.monitor.page.incidents import Incident, by_urgency, count_standing, gather
from bsimon.monitor.page.stream import stream_view
from bsimon.monitor.runtime.status import Status


def overview(statuses: Sequence[Status]) -> dict[str, Any]:
    """What every view shows."""
    return {
        **count_standing(alert for status in statuses for alert in status.snapshot.firing),
        "monitors": [
            {
                "monitor": status.name,
                "source": status.source,
                "source_up": status.source_up,
                "problem": status.problem,
                "checkpointed_at": status.storage.checkpointed_at,
                "is_checkpoint_failing": status.storage.is_checkpoint_failing,
                "streams": len(status.snapshot.keys),
                "rows": int(status.snapshot.accepted),
                "rejected": [
                    {"reason": reason, "count": int(count)}
                    for reason, count in status.snapshot.rejected.items()
                    if count
                ],
            }
            for status in statuses
        ],
    }


def fleet(statuses: Sequence[Status], search: str = "", state: str = "", offset: int = 0) -> dict[str, Any]:
    return fleet_view([Roster(status.name, status.snapshot) for status in statuses], search, state, offset)


def alerts(statuses: Sequence[Status], search: str = "", offset: int = 0) -> dict[str, Any]:
    """Those whose monitor or sentence holds `search`."""
    search = search.lower()
    found = by_urgency(
        each
        for status in statuses
        for each in _incidents(status)
        if search in each.monitor.lower() or search in each.latest.summary.lower()
    )
    offset = within(offset, len(found))
    return {
        "total": len(found),
        "offset": offset,
        "items": [each.describe() for each in found[offset:][:PAGE]],
    }


def stream(
    status: Status, key: str, detail: StreamDetail | None, is_busy: bool = False
) -> dict[str, Any] | None:
    """`is_busy` means that there may be a detail, which did not come in time."""
    if key not in status.snapshot.keys:
        return None
    summary = Roster(status.name, status.snapshot).describe(status.snapshot.keys.index(key))
    incidents = by_urgency(each for each in _incidents(status) if each.fired.stream == key)
    return stream_view(summary, detail, incidents) | {"is_busy": is_busy}


def _incidents(status: Status) -> list[Incident]:
    return gather(status.name, status.snapshot.recent, status.snapshot.firing)
