"""The snapshots of several partitions as one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from itertools import chain
from operator import attrgetter
from typing import Any

import numpy as np

from bsimon.core.arrays import Ints
from bsimon.monitor.engine.events import latest_lines
from bsimon.monitor.engine.output import Shares, Snapshot
from bsimon.monitor.engine.records import Records


def merge(parts: Sequence[Snapshot]) -> Snapshot:
    """There must be a part. A key that several have shows once, as the one that was last heard from."""
    keys = tuple(chain.from_iterable(part.keys for part in parts))
    starts = np.cumsum([0, *(len(part.keys) for part in parts)])
    kept = np.arange(len(keys))
    if len(set(keys)) < len(keys):
        order = np.argsort(np.concatenate([part.last_seen for part in parts]), kind="stable").tolist()
        kept = np.sort(list({keys[place]: place for place in order}.values()))
        keys = tuple(keys[place] for place in kept)

    def joined(column: Callable[[Snapshot], Any]) -> Any:
        return np.concatenate([column(part) for part in parts])[kept]

    first, by_age = parts[0], attrgetter("raised_at")
    arrays = [each.name for each in fields(first) if isinstance(getattr(first, each.name), np.ndarray)]
    firing = sorted(chain.from_iterable(part.firing for part in parts), key=by_age)
    return replace(
        first,
        keys=keys,
        waiting=_Chained([part.waiting for part in parts], starts, kept),
        scores={name: np.concatenate([part.scores[name] for part in parts])[kept] for name in first.scores},
        bands={name: np.concatenate([part.bands[name] for part in parts])[kept] for name in first.bands},
        shares=_shares(parts, starts, kept),
        firing=tuple({(alert.stream, alert.kind): alert for alert in firing}.values()),
        recent=latest_lines(sorted(chain.from_iterable(part.recent for part in parts), key=by_age)),
        rejecting=max((part.rejecting for part in parts), key=attrgetter("share")),
        records=Records.join([part.records for part in parts]),
        **{name: joined(attrgetter(name)) for name in arrays},
    )


def _shares(parts: Sequence[Snapshot], starts: Ints, kept: Ints) -> Shares:
    places = np.full(starts[-1], -1)
    places[kept] = np.arange(len(kept))
    owners = [part.shares.stream + start for part, start in zip(parts, starts, strict=False)]
    stream = places[np.concatenate(owners)]
    columns = ([getattr(part.shares, name) for part in parts] for name in ("regime", "p", "q"))
    return Shares(stream[stream >= 0], *(np.concatenate(column)[stream >= 0] for column in columns))


@dataclass(frozen=True)
class _Chained(Sequence[str]):
    """The parts make their texts only when asked, and so does this."""

    parts: Sequence[Sequence[str]]
    starts: Ints
    kept: Ints

    def __len__(self) -> int:
        return len(self.kept)

    def __getitem__(self, index: Any) -> Any:
        place = self.kept[index]
        part = self.starts.searchsorted(place, "right") - 1
        return self.parts[part][place - self.starts[part]]
