"""The adjusted Rand index between two labellings: 1 if they agree, and 0 on average by chance.

    ARI = (B - E) / ((U + V) / 2 - E)        E = U V / (n (n - 1) / 2)

U, V and B count the pairs of rows that share a label in the first, in the second and in both. Hubert and
Arabie, Journal of Classification 2, 1985.
"""

import math

from bsimon.core.arrays import Ints
from bsimon.core.nmi import group_sizes


def ari(first: Ints, second: Ints) -> float:
    """Of two labellings (n,) of at least one row, none negative.

    >>> import numpy as np
    >>> round(ari(np.array([0, 0, 1, 1]), np.array([1, 1, 0, 2])), 4)
    0.5714
    """
    one, other, both = (int(sizes @ (sizes - 1)) // 2 for sizes in group_sizes(first, second))
    if one == other == both:
        return 1.0
    pairs = math.comb(len(first), 2)
    return 2 * (both * pairs - one * other) / ((one + other) * pairs - 2 * one * other)
