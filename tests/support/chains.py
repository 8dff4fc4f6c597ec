"""Markov chains whose dynamics are known."""

import numpy as np
from deeptime.markov.msm import MarkovStateModel


def double_well():
    """A Metropolis walk over 30 places, with a barrier between 14 and 15."""
    energy = 2.5 * (np.linspace(-1.4, 1.4, 30) ** 2 - 1) ** 2
    neighbours = np.eye(30, k=1) + np.eye(30, k=-1)
    matrix = neighbours * np.minimum(np.exp(energy[:, None] - energy), 1) / 2
    return MarkovStateModel(matrix + np.diag(1 - matrix.sum(axis=1)))
