"""Gathering a monitor's state into a `Snapshot`."""

import numpy as np

from core.arrays import Flags
from monitor.engine.baselines import Baselines
from monitor.engine.intake import Intake
from monitor.engine.journal import Journal
from monitor.engine.output import INDICES, SCORES, Shares, Snapshot
from monitor.engine.staleness import Staleness


def take_snapshot(
    intake: Intake, baselines: Baselines, staleness: Staleness, journal: Journal, fresh: Flags, now: float
) -> Snapshot:
    """`fresh` marks the streams that have closed a window since they were last stale."""
    count = len(intake.streams)
    streams = np.arange(count)
    progress, learning, waiting = np.ones(count), np.zeros(count, bool), np.full(count, "", object)
    for stream, learner in baselines.learners.items():
        progress[stream], learning[stream], waiting[stream] = learner.progress, True, learner.waiting

    stale = staleness.overdue(count, now)
    scored = fresh[:count] & ~stale
    scores = {name: np.full(count, np.nan) for name in SCORES}
    alerting = np.zeros(count, bool)
    bands = np.full((count, len(INDICES), 2), np.nan)
    shares = [(np.zeros(0, np.int64), np.zeros(0, object), np.zeros(0), np.zeros(0))]
    for watch, members, slots in baselines.watches(np.flatnonzero(scored)):
        latest = watch.latest(slots)
        for name in SCORES:
            scores[name][members] = getattr(latest, name)
        alerting[members], bands[members] = latest.alerting, watch.bands
        names = watch.regime_names(latest.p.shape[1])
        p, q = latest.p[:, : len(names)].ravel(), latest.q[:, : len(names)].ravel()
        shares.append((members.repeat(len(names)), np.tile(names, len(members)), p, q))

    return Snapshot(
        keys=intake.streams.keys,
        rows=intake.timeline.rows(streams),
        time=intake.timeline.latest(streams),
        last_seen=staleness.state["last_seen"][streams],
        progress=progress,
        learning=learning,
        waiting=waiting,
        stale=stale,
        scored=scored,
        scores=scores,
        alerting=alerting,
        bands={name: bands[:, place] for place, name in enumerate(INDICES)},
        shares=Shares(*(np.concatenate(column) for column in zip(*shares, strict=True))),
        firing=tuple(journal.firing.values()),
        recent=tuple(journal.recent),
        accepted=journal.accepted,
        rejected=dict(journal.rejected),
    )
