"""Gathering a monitor's state into a `Snapshot`."""

import numpy as np

from bsimon.core.arrays import Floats, Ints
from bsimon.monitor.engine.fleet import Fleet
from bsimon.monitor.engine.output import INDICES, SCORES, Shares, Snapshot
from bsimon.monitor.engine.records import Records


def take_snapshot(fleet: Fleet, now: float) -> Snapshot:
    streams, timeline, events = fleet.streams.live, fleet.intake.timeline, fleet.events
    progress = fleet.baselines.learners.progress(streams)
    stale = fleet.staleness.overdue(streams, now)
    scored = fleet.latest["fresh"][streams] & ~stale
    scores = np.where(scored, fleet.latest["scores"][streams].T, np.nan)
    bands, shares = _from_watches(fleet, streams, np.flatnonzero(scored))
    undoable = np.empty(fleet.streams.places, object)
    undoable[list(fleet.undos.by_stream)] = [undo.action for undo in fleet.undos.by_stream.values()]
    return Snapshot(
        keys=fleet.streams.live_keys,
        rows=timeline.rows(streams),
        time=timeline.latest(streams),
        last_seen=fleet.staleness.state["last_seen"][streams],
        progress=progress.shares,
        learning=progress.learning,
        waiting=progress,
        stale=stale,
        running=fleet.config.running,
        stopped=fleet.stops.stopped(streams),
        stopped_rows=fleet.stops.rows(streams),
        paused_until=fleet.pauses.until(streams),
        undoable=undoable[streams],
        scored=scored,
        scores=dict(zip(SCORES, scores, strict=True)),
        bands={name: bands[:, place] for place, name in enumerate(INDICES)},
        shares=shares,
        firing=tuple(events.firing.values()),
        recent=events.recent,
        accepted=events.accepted,
        rejected=dict(events.rejected),
        rejecting=events.rejecting,
        records=fleet.recorder.records() if fleet.recorder else Records(),
    )


def _from_watches(fleet: Fleet, streams: Ints, scored: Ints) -> tuple[Floats, Shares]:
    bands = np.full((len(streams), len(INDICES), 2), np.nan)
    watches = list(fleet.baselines.watches(streams[scored]))
    if not watches:
        return bands, Shares(np.zeros(0, np.int64), np.zeros(0, object), np.zeros(0), np.zeros(0))
    members = scored[np.concatenate([places for _, places, _ in watches])]
    sizes = np.array([len(slots) for _, _, slots in watches])
    bands[members] = np.concatenate([watch.bands(slots) for watch, _, slots in watches])

    regimes, p, q = zip(*(watch.shares(slots) for watch, _, slots in watches), strict=True)
    owners = members.repeat((np.array(list(map(len, p))) // sizes).repeat(sizes))
    order = np.argsort(owners, kind="stable")
    return bands, Shares(owners[order], *(np.concatenate(column)[order] for column in (regimes, p, q)))
