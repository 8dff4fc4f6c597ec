"""What River's learners share. They see every row of a baseline, one at a time, and keep none."""

from collections.abc import Iterator

import numpy as np

from bsimon.core.arrays import Floats
from bsimon.core.regimes.sample import Sample
from bsimon.core.regimes.views import complete

_BLOCK_ROWS = 4_096


def one_by_one(sample: Sample) -> Iterator[dict[int, float]]:
    """The whole baseline in the user's metric. River has no missing readings, so they are filled in."""
    for start in range(0, len(sample.baseline), _BLOCK_ROWS):
        block = sample.baseline[start : start + _BLOCK_ROWS, sample.features]
        block = np.where(np.abs(block) <= sample.reach, block, np.nan)
        block = block[~np.isnan(block).all(axis=1)]
        if len(block):
            yield from as_records(complete(block) * sample.metric)


def as_records(rows: Floats) -> Iterator[dict[int, float]]:
    """`rows` (n, u) as River takes them."""
    return (dict(enumerate(row)) for row in rows.tolist())
