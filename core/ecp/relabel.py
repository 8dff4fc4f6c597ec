"""The index of the same rows under other labels, from each regime's count, sums and sum of squares."""

import math

import numpy as np
from numpy.typing import NDArray

from bsimon.core.arrays import Floats, Ints
from bsimon.core.dbi import dbi
from bsimon.core.jit import kernel
from bsimon.core.simd import WIDTH, aligned, load, padded, store

TIE = 1e-9
"""Indices this close, relatively, differ by the order of summing alone."""
_BLOCK = 1 << 18
_MOST_DRAWS = 32
_CYCLIC_SHARE = 0.015
_RUNS_PER_PART = 4
_MOST_PARTS = 16


def summands(values: Floats) -> Floats:
    """What each of the centred rows (n, d) adds to its regime: 1, its squared length, then itself. Padded."""
    terms = np.zeros((len(values), padded(values.shape[1] + 2)))
    terms[:, 0], terms[:, 1] = 1.0, np.einsum("ij,ij->i", values, values)
    terms[:, 2 : values.shape[1] + 2] = values
    return terms


def score(terms: Floats, labels: Ints) -> float:
    """The index under compact `labels` (n,)."""
    return float(_scores(terms, labels[None])[0])


def shuffled_scores(terms: Floats, labels: Ints, count: int, random: np.random.Generator) -> Floats:
    """The index under each of `count` full shuffles of the labels."""
    order, blocks = labels.copy(), []
    for size in _block_sizes(count, len(labels)):
        shuffles = np.empty((size, len(labels)), np.int64)
        bits = random.bit_generator.random_raw((size, len(labels) // 2 + 1)).view(np.uint32)
        _shuffle(order, bits, shuffles)
        blocks.append(_scores(terms, shuffles))
    return np.concatenate(blocks)


def shifted_scores(terms: Floats, labels: Ints, count: int, random: np.random.Generator) -> Floats:
    """The index under `count` circular shifts of the labels, or under all if there are no more."""
    scores = _rotated(terms, labels, 1 + random.permutation(len(labels) - 1)[:count, None])
    # Labels on a short, strict cycle meet themselves again so often that no result could stand out.
    repeats = np.isclose(scores, score(terms, labels), rtol=TIE, atol=0).mean()
    parts = min(int(np.count_nonzero(np.diff(labels))) // _RUNS_PER_PART, _MOST_PARTS)
    if repeats > _CYCLIC_SHARE and parts > 1:
        return _rotated(terms, labels, random.integers(len(labels) // parts, size=(count, parts)))
    return scores


def _rotated(terms: Floats, labels: Ints, offsets: Ints) -> Floats:
    """For `offsets` (N, parts): each part of the labels is turned by its own."""
    turns = [
        np.lib.stride_tricks.sliding_window_view(np.tile(part, 2), len(part))
        for part in np.array_split(labels, offsets.shape[1])
    ]
    blocks = np.split(offsets, np.cumsum(_block_sizes(len(offsets), len(labels)))[:-1])
    shifts = (np.hstack([own[by] for own, by in zip(turns, block.T, strict=True)]) for block in blocks)
    return np.concatenate([_scores(terms, block) for block in shifts])


def _block_sizes(count: int, rows: int) -> list[int]:
    size = min(max(_BLOCK // rows, 1), _MOST_DRAWS)
    return [min(size, count - done) for done in range(0, count, size)]


def _scores(terms: Floats, labellings: Ints) -> Floats:
    count, width = int(labellings[0].max()) + 1, terms.shape[1]
    scores, radii = np.empty(len(labellings)), np.full(padded(count), np.nan)
    sums = aligned((len(labellings) * count, width))
    _add_up(terms, np.ascontiguousarray(labellings, np.int64), count, sums)
    _score_each(sums.reshape(-1, count, width), np.zeros((width - 2, len(radii))), radii, scores)
    return scores


@kernel
def _shuffle(order: Ints, bits: NDArray[np.uint32], shuffles: Ints) -> None:
    """Fisher and Yates, with 32 random bits for each place."""
    for draw in range(len(shuffles)):
        for last in range(len(order) - 1, -1, -1):
            place = np.uint64(last)  # Unsigned indices spare the check for negative ones.
            other = (np.uint64(bits[draw, place]) * np.uint64(last + 1)) >> np.uint64(32)
            order[place], order[other] = order[other], order[place]
            shuffles[draw, place] = order[place]


@kernel
def _add_up(terms: Floats, labellings: Ints, count: int, sums: Floats) -> None:
    """`sums` is (N count, width). Each row is read once for all N labellings."""
    for row in range(len(terms)):
        for j in range(0, terms.shape[1], WIDTH):
            term = load(terms, (row, j))
            for draw in range(len(labellings)):
                line = draw * count + labellings[draw, row]
                store(sums, (line, j), load(sums, (line, j)) + term)


@kernel
def _score_each(sums: Floats, centroids: Floats, radii: Floats, scores: Floats) -> None:
    for draw in range(len(sums)):
        for k in range(sums.shape[1]):
            variance = sums[draw, k, 1] / sums[draw, k, 0]
            for feature in range(len(centroids)):
                centroids[feature, k] = sums[draw, k, feature + 2] / sums[draw, k, 0]
                variance -= centroids[feature, k] ** 2
            radii[k] = math.sqrt(max(variance, 0.0))
        scores[draw] = dbi(centroids, radii, sums.shape[1])
