"""Tells regimes from the clumps that slow noise leaves.

A regime that is seen now and then, while its sensors wander, leaves clumps with clear gaps between them.
"""

from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Flags, Floats, Ints

_CHANCE = 30.0
"""Times the squared distance between two means of one population. Clumps were picked for lying apart."""
_STEP_NOISE = 3.0
_LEAST_JUMPED = 0.5
_MANY_VISITS = 30
_TIE = 1e-6


class Track(NamedTuple):
    """Rows in time order."""

    view: Floats
    """(m, r)"""
    labels: Ints
    stretch: Ints
    """(m,) rows follow one another only within a stretch."""


class _Motion(NamedTuple):
    noise: Floats
    """(r, r) the covariance of a step within a group."""
    jumps: Floats
    """(K, r) the steps into each group, less those out of it."""
    laplacian: Floats
    """(K, K) of the graph that has an edge for each change of group."""


def same_regime(track: Track, means: Floats, covariances: Floats) -> Flags:
    """Which pairs (K, K) of groups, with `means` (K, r) and `covariances` (K, r, r), are clumps of one."""
    count, dimensions = means.shape
    follows = track.stretch[1:] == track.stretch[:-1]
    steps, before, after = track.view[1:] - track.view[:-1], track.labels[:-1], track.labels[1:]
    moved, within = follows & (before != after), steps.compress(follows & (before == after), axis=0)
    if len(within) <= 2 * dimensions:
        return np.zeros((count, count), bool)
    incidence = np.eye(count)[after[moved]] - np.eye(count)[before[moved]]
    motion = _Motion(
        noise=within.T @ within / len(within) + 1e-12 * np.eye(dimensions),
        jumps=incidence.T @ steps.compress(moved, axis=0),
        laplacian=incidence.T @ incidence,
    )
    gaps, sizes = means[:, None] - means, np.bincount(track.labels, minlength=count)
    return _never_jumped(motion, gaps, covariances) | _apart_by_chance(motion, gaps, covariances, sizes)


def _never_jumped(motion: _Motion, gaps: Floats, covariances: Floats) -> Flags:
    """A wander has no time to move in one step, so placed by the jumps alone, a regime's clumps coincide."""
    count, dimensions = motion.jumps.shape
    # Least squares on the graph of jumps. The variance of a gap is the resistance between its two nodes.
    inverse = np.linalg.inv(motion.laplacian + _TIE * np.eye(count))
    resistance = np.add.outer(np.diag(inverse), np.diag(inverse)) - 2 * inverse
    places = inverse @ motion.jumps
    jumped = places[:, None] - places
    lengths = (jumped @ np.linalg.inv(motion.noise) * jumped).sum(axis=2)
    coincide = (lengths < _STEP_NOISE * (dimensions + 2) * resistance) & (resistance < count)

    directions = np.linalg.solve(covariances[:, None] + covariances, gaps[..., None])[..., 0]
    wandered = (directions * jumped).sum(axis=2) < _LEAST_JUMPED * (directions * gaps).sum(axis=2)

    # A gap that stays empty over many visits, is real even if it is crossed slowly.
    visits = np.diag(motion.laplacian) / 2
    proven = np.minimum.outer(visits, visits) >= _MANY_VISITS
    return np.asarray(coincide & wandered & ~proven)


def _apart_by_chance(motion: _Motion, gaps: Floats, covariances: Floats, sizes: Ints) -> Flags:
    """Slow noise gives a group few independent rows, and so few can lie far from the rest by chance."""
    count, dimensions = motion.jumps.shape
    pooled = np.einsum("k,kij->ij", sizes / sizes.sum(), covariances)
    memory = max(1 - np.trace(np.linalg.solve(pooled, motion.noise)) / (2 * dimensions), 0.0)
    visits = np.maximum(np.diag(motion.laplacian) / 2, 1.0)
    independent = visits + np.maximum(sizes - visits, 0) * (1 - memory) / (1 + memory)

    trust = (independent / (independent + dimensions))[:, None, None]
    likely = trust * covariances + (1 - trust) * pooled
    lengths = (np.linalg.solve((likely[:, None] + likely) / 2, gaps[..., None])[..., 0] * gaps).sum(axis=2)
    by_chance = lengths < _CHANCE * memory * dimensions * np.add.outer(1 / independent, 1 / independent)
    # Each joins its nearest only, lest a group of which little is known bridge two regimes.
    np.fill_diagonal(lengths, np.inf)
    nearest = lengths.argmin(axis=1)[:, None] == np.arange(count)
    return np.asarray(by_chance & (nearest | nearest.T))
