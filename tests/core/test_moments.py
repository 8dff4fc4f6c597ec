import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from bsimon.core.moments import add_rows, merge, scatter
from bsimon.core.simd import pad
from bsimon.core.stacks import Pool


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(1, 20), st.integers(1, 80), st.integers(0, 2**32))
def test_merging_parts_in_any_order_gives_the_moments_of_the_whole(columns, count, seed):
    random = np.random.default_rng(seed)
    rows = random.normal(100, 1, (count, columns))
    pool = Pool(columns)
    pool.provide(5)
    moments = pool.moments
    add_rows(moments, np.arange(1, 5), random.integers(0, 4, count), pad(rows), 0, count, np.zeros(4, int))
    for part in random.permutation(np.arange(1, 5)):
        merge(moments, 5, 5, part)

    centred = rows - rows.mean(axis=0)
    matrix = [[scatter(moments, 5, i, j) for j in range(columns)] for i in range(columns)]
    assert moments.counts[5] == count
    np.testing.assert_allclose(moments.values[5, :columns], rows.mean(axis=0), rtol=1e-14)
    np.testing.assert_allclose(matrix, centred.T @ centred, atol=1e-11)
