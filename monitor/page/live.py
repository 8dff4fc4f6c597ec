"""The views of a running daemon, from its monitors' statuses."""

from collections.abc import Mapping, Sequence
from typing import Any

from bsimon.monitor.engine.detail import StreamDetail
from bsimon.monitor.engine.incidents import Incident
from bsimon.monitor.page.fleet import PAGE, Entry, Roster, fleet_view, rank, within
from bsimon.monitor.page.incident import incident_view
from bsimon.monitor.page.incidents import count_standing, describe, matches, urgency
from bsimon.monitor.page.orders import Orders
from bsimon.monitor.page.rejections import LIVE_WARNING, describe_rejections
from bsimon.monitor.page.stream import stream_view
from bsimon.monitor.runtime.status import Status

Query = Mapping[str, str]


def overview(statuses: Sequence[Status]) -> dict[str, Any]:
    """What every view shows."""
    return {
        **count_standing(alert for status in statuses for alert in status.snapshot.firing),
        "monitors": [_describe_monitor(status) for status in statuses],
    }


def fleet(statuses: Sequence[Status], query: Query, orders: Orders) -> dict[str, Any]:
    rosters = list(map(_roster, statuses))
    search, state, sort = (query.get(name, "") for name in ("search", "state", "sort"))
    name, order = orders.pinned(query.get("order", ""), lambda: rank(rosters, search, state, sort))
    return fleet_view(rosters, order, search, _offset(query)) | {"order": name}


def alerts(statuses: Sequence[Status], query: Query, orders: Orders) -> dict[str, Any]:
    """Those whose monitor, stream or any cause holds the `search`."""
    known = {
        (each.name, incident.id): incident
        for each in statuses
        for incident in each.snapshot.records.incidents
    }

    def is_found(entry: Entry) -> bool:
        lines = known[entry].lines
        causes = (cause.summary for line in lines for cause in line.causes)
        return matches(query["search"], entry[0], known[entry].latest.summary, *causes)

    def ranked() -> list[Entry]:
        found = filter(is_found, known) if query.get("search") else known
        return sorted(found, key=lambda entry: urgency(known[entry]))

    name, order = orders.pinned(query.get("order", ""), ranked)
    offset, named = within(_offset(query), len(order)), {status.name: status for status in statuses}
    page = [(monitor, id) for monitor, id in order[offset : offset + PAGE] if (monitor, id) in known]
    items = [_describe(named[entry[0]], known[entry]) for entry in page]
    return {"total": len(order), "offset": offset, "items": items, "order": name}


def incident(statuses: Sequence[Status], query: Query) -> dict[str, Any] | None:
    for status in statuses:
        records = status.snapshot.records
        if query.get("monitor") in (None, status.name) and (found := records.find(query.get("id", ""))):
            summary = _describe(status, found) | {"can_undo": _can_undo(status, found)}
            return incident_view(summary, found, records.exhibit(found))
    return None


def stream(
    status: Status, key: str, detail: StreamDetail | None, is_busy: bool = False
) -> dict[str, Any] | None:
    """`is_busy` means that there may be a detail, which did not come in time."""
    if key not in status.snapshot.keys:
        return None
    summary = _roster(status).describe(status.snapshot.keys.index(key))
    incidents = sorted(
        (each for each in status.snapshot.records.incidents if each.fired.stream == key), key=urgency
    )
    view = stream_view(summary, detail, incidents, lambda each: _describe(status, each))
    return view | {"is_busy": is_busy}


def _can_undo(status: Status, incident: Incident) -> bool:
    """Whether what ended it is its stream's last accept or relearn."""
    keys, key = status.snapshot.keys, incident.fired.stream
    last = status.snapshot.undoable[keys.index(key)] if key in keys else None
    return bool(incident.resolved and last and incident.actions[-1:] == (last,))


def _roster(status: Status) -> Roster:
    return Roster(status.name, status.snapshot, status.snapshot.rejecting.share >= LIVE_WARNING)


def _describe(status: Status, incident: Incident) -> dict[str, Any]:
    return describe(status.name, incident) | {
        "silent_since": status.snapshot.silent_since(incident.fired.stream)
    }


def _describe_monitor(status: Status) -> dict[str, Any]:
    snapshot, lately = status.snapshot, status.snapshot.rejecting
    warning = lately.rejected if lately.share >= LIVE_WARNING else {}
    return {
        "monitor": status.name,
        "zone": status.timezone,
        "source": status.source,
        "source_up": status.source_up,
        "source_detail": status.source_detail,
        "problem": status.problem,
        "checkpointed_at": status.storage.checkpointed_at,
        "is_checkpoint_failing": status.storage.is_checkpoint_failing,
        "streams": len(snapshot.keys),
        "rows": int(snapshot.accepted),
        **describe_rejections(snapshot.rejected, lately.examples, warning, lately.share),
    }


def _offset(query: Query) -> int:
    text = query.get("offset", "")
    return int(text) if text.isdecimal() and len(text) < 10 else 0
