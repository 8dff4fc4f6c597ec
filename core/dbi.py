"""The Davies-Bouldin index, in the form that sums of squares give.

    DBI = mean over k of max over j != k of (S_k + S_j) / |c_k - c_j|

S_k is the root mean square distance of regime k's rows from their centroid c_k. Gu Feiyang and others, CAAI
Transactions on Intelligent Systems 11(3), 2016.
"""

import math

from bsimon.core.arrays import Floats
from bsimon.core.jit import kernel
from bsimon.core.simd import WIDTH, fma, largest, less, load, maximum, splat, where


@kernel
def dbi(centroids: Floats, radii: Floats, count: int) -> float:
    """The index of the first `count` regimes; NaN unless two of them lie apart.

    `centroids` is (d, padded K) and `radii` (padded K,), NaN from `count` to the end of its vector. As in
    scikit-learn, two regimes with the same centroid are not compared.
    """
    total, apart = 0.0, False
    for k in range(count):
        worst = splat(-1.0)
        for j in range(0, count, WIDTH):
            distance = splat(0.0)
            for feature in range(len(centroids)):
                gap = load(centroids, (feature, j)) - centroids[feature, k]
                distance = fma(gap, gap, distance)
            reach = load(radii, j) + radii[k]
            worst = maximum(where(less(0.0, distance), reach * reach / distance, -1.0), worst)
        squared = largest(worst)
        if squared >= 0:
            total += math.sqrt(squared)
            apart = True
    return total / count if apart else math.nan
