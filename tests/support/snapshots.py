"""Made-up states of a monitor, for testing what presents them."""

from dataclasses import replace

import numpy as np

from bsimon.monitor.engine.incidents import from_lines
from bsimon.monitor.engine.output import INDICES, SCORES, Alert, NamedCause, Shares, Snapshot
from bsimon.monitor.engine.records import Records
from bsimon.monitor.engine.rejections import Rejecting
from bsimon.monitor.runtime.status import Status

HOSTILE_NAMES = (
    'say "hi"',
    "back\\slash\\n",
    "two\nlines\r",
    "} 1\nforged 2",
    "<script>a()</script>",
    "泵 7",
    "",
)


def alert_of(stream, row, kind="drift", id="", blamed=(), reason=None, **more):
    """A line that fires, or with a `reason` resolves. Each `blamed` sensor is too high."""
    causes = tuple(NamedCause("position", None, name, 2.0, 1.0, f"{name} is high") for name in blamed)
    summary, status = f"{stream}: {causes[0].summary if causes else kind}", "resolved" if reason else "firing"
    return Alert(stream, row, None, status, summary, causes, kind, float(row), id, reason=reason, **more)


def status_of(keys, regimes=("0", "1"), name="pumps", **changes):
    """Every stream is scored and normal, unless `changes` to the snapshot say otherwise."""
    count, random = len(keys), np.random.default_rng(3)
    pairs = count * len(regimes)
    snapshot = Snapshot(
        keys=tuple(keys),
        rows=np.full(count, 700),
        time=np.full(count, 1_700_000_000 * 10**9),
        last_seen=np.full(count, 1_700_000_000.25),
        progress=np.ones(count),
        learning=np.zeros(count, bool),
        waiting=np.full(count, "", object),
        stale=np.zeros(count, bool),
        running=None,
        stopped=np.zeros(count, bool),
        stopped_rows=np.zeros(count, int),
        paused_until=np.full(count, np.nan),
        undoable=np.empty(count, object),
        scored=np.ones(count, bool),
        scores={score: random.random(count) for score in SCORES},
        bands={index: np.tile([0.25, 0.75], (count, 1)) for index in INDICES},
        shares=Shares(
            np.arange(count).repeat(len(regimes)),
            np.tile(np.array(regimes, object), count),
            random.random(pairs),
            random.random(pairs),
        ),
        firing=(),
        recent=(),
        accepted=700 * count,
        rejected={"late": 2},
        rejecting=Rejecting(),
        records=Records(tuple(from_lines(changes.get("recent", ()), changes.get("firing", ())))),
    )
    return Status(name, "http", True, 0, 0, replace(snapshot, **changes))
