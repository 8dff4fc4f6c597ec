"""One incident in depth."""

from dataclasses import asdict
from typing import Any

from bsimon.monitor.engine.exhibit import Exhibit, Sensor
from bsimon.monitor.engine.history import PastWindows
from bsimon.monitor.engine.incidents import Incident
from bsimon.monitor.page.history import can_be_axis, describe_history, has_moved, in_seconds
from bsimon.monitor.page.incidents import describe_causes, ending, moment, without_name
from bsimon.monitor.page.regime_map import describe_map
from bsimon.monitor.page.stream import describe_balance

_DIGITS = 3


def incident_view(summary: dict[str, Any], incident: Incident, exhibit: Exhibit | None) -> dict[str, Any]:
    course = [
        moment(line)
        | {
            "kind": line.kind,
            "reason": ending(incident, line),
            "summary": without_name(line),
            "causes": describe_causes(line),
        }
        for line in incident.lines
    ]
    return {
        **summary,
        "course": course,
        "actions": list(map(asdict, incident.actions)),
        "exhibit": exhibit and _describe(exhibit, incident),
    }


def _describe(exhibit: Exhibit, incident: Incident) -> dict[str, Any]:
    windows, chain = PastWindows.of(exhibit.windows), exhibit.chain
    is_timed = has_moved(exhibit.time) and can_be_axis(exhibit.time) and can_be_axis(windows.time)
    return {
        "row": exhibit.row.tolist(),
        "seconds": in_seconds(exhibit.time).tolist() if is_timed else None,
        "sensors": list(map(_describe_sensor, exhibit.sensors)),
        "history": describe_history(windows, [incident], is_timed),
        "bands": {},
        **(describe_balance(exhibit.balance) if exhibit.balance else {}),
        "map": exhibit.map and describe_map(exhibit.map),
        "chain": chain
        and {"states": chain.states, "during": chain.during.tolist(), "baseline": chain.baseline.tolist()},
    }


def _describe_sensor(sensor: Sensor) -> dict[str, Any]:
    return {"feature": sensor.feature, "basis": sensor.basis, **sensor.lists(_DIGITS)}
